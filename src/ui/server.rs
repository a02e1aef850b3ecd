//! HTTP on loopback, and the guards in front of the events.
//!
//! Other users of the machine, and every site that the browser has open, can reach this port. So a
//! request needs a local `Host`, against DNS rebinding, and all but the page's own files need the
//! token. That comes in a header, since a cookie would go to the machine's other ports too.

use std::convert::Infallible;
use std::io::{self, Seek};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::stream::try_unfold;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::api::{Answer, Api};
use super::assets;
use crate::sys::random::random_id;
use crate::sys::signals::Stop;

/// The port stays the same from one start to the next, so that bookmarks last.
const USUAL_PORT: u16 = 7683;

const BYTES_PER_FRAME: usize = 256 << 10;

const GUARD_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub struct Server {
    runtime: Runtime,
    address: String,
}

impl Server {
    pub fn start(port: Option<u16>, api: Arc<Api>) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        let bind = |port| {
            let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
            listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))
        };
        let listener = port.map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), bind)?;
        let token = random_id()? + &random_id()?;
        // A browser sends the fragment to no server.
        let address = format!("http://{}/#token={token}", listener.local_addr()?);
        runtime.spawn(accept(listener, Arc::new(Routes { token, api })));
        Ok(Self { runtime, address })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Does not wait for the queries that are running.
    pub fn stop(self) {
        self.runtime.shutdown_background();
    }
}

async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        socket.set_nodelay(true).ok();
        let routes = routes.clone();
        let service = service_fn(move |request| {
            let routes = routes.clone();
            async move {
                let mut reply = routes.reply(request).await;
                for (name, value) in GUARD_HEADERS {
                    reply.headers_mut().insert(name, HeaderValue::from_static(value));
                }
                Ok::<_, Infallible>(reply)
            }
        });
        // With a timer, hyper closes a connection that sends no request.
        let mut http = http1::Builder::new();
        tokio::spawn(http.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

struct Routes {
    token: String,
    api: Arc<Api>,
}

impl Routes {
    async fn reply(&self, request: Request<Incoming>) -> Reply {
        let value_of = |name| request.headers().get(name).and_then(|it| it.to_str().ok());
        if !value_of(header::HOST).is_some_and(is_local) {
            return refusal(StatusCode::FORBIDDEN, "the host must be 127.0.0.1 or localhost");
        }
        if request.method() != Method::GET {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "this server only reads");
        }
        let Some(route) = request.uri().path().strip_prefix("/api/").map(str::to_owned) else {
            return match assets::find(request.uri().path()) {
                Some((media_type, content)) => whole(media_type, content),
                None => refusal(StatusCode::NOT_FOUND, "there is no such page"),
            };
        };
        let token = value_of(header::AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
        if !bool::from(token.unwrap_or_default().as_bytes().ct_eq(self.token.as_bytes())) {
            let advice = "open the address that `audit-proc ui` has printed, with its token";
            return refusal(StatusCode::UNAUTHORIZED, advice);
        }

        // When the page gives a request up, hyper drops this future, and that cancels the query.
        let (api, stop) = (self.api.clone(), Stop::default());
        let _cancel = stop.set_on_drop();
        let query = request.uri().query().unwrap_or_default().to_owned();
        let answer = tokio::task::spawn_blocking(move || api.answer(&route, &query, &stop)).await;
        let reply = answer.map_err(Into::into).and_then(|answer| match answer? {
            Answer::Json(json) => Ok(whole("application/json", json)),
            Answer::Download { file, partial } => download(file, &partial),
        });
        reply.unwrap_or_else(|error| refusal(StatusCode::BAD_REQUEST, &format!("{error:#}")))
    }
}

/// Any port will do, so that `ssh -L` works.
fn is_local(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    ["127.0.0.1", "localhost", "[::1]"].contains(&with_port.map_or(host, |(name, _)| name))
}

fn whole(media_type: &'static str, content: impl Into<Bytes>) -> Reply {
    let body = Full::new(content.into()).map_err(|never| match never {});
    let mut reply = Response::new(body.boxed_unsync());
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}

fn refusal(status: StatusCode, cause: &str) -> Reply {
    let mut reply = whole("text/plain; charset=utf-8", cause.to_owned());
    *reply.status_mut() = status;
    reply
}

/// The length is declared, so that the browser saves no file that was cut short.
fn download(mut file: std::fs::File, partial: &[String]) -> Result<Reply> {
    file.rewind()?;
    let reply = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header(header::CONTENT_LENGTH, file.metadata()?.len())
        .header(
            "x-partial",
            utf8_percent_encode(&partial.join("\n"), NON_ALPHANUMERIC).to_string(),
        );
    let frames = try_unfold(tokio::fs::File::from_std(file), |mut file| async move {
        let mut buffer = Vec::with_capacity(BYTES_PER_FRAME);
        let length = file.read_buf(&mut buffer).await?;
        Ok((length > 0).then(|| (Frame::data(Bytes::from(buffer)), file)))
    });
    Ok(reply.body(StreamBody::new(frames).boxed_unsync())?)
}
