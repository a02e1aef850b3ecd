//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connections::{Activity, Connections};
use super::request::{Handler, Peer};
use super::tls;
use crate::sys::signals::Stop;

const TICK: Duration = Duration::from_millis(50);

/// How long requests in flight get to finish after a stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a connection that is being closed gets to deliver its last answer.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// The most that the HTTP layer holds of one request that we are not reading.
const BUFFER_BYTES: u32 = 128 << 10;
const STREAM_WINDOW: u32 = 256 << 10;
const MAX_STREAMS: u32 = 250;

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener = socket.and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    });
    listener.with_context(|| format!("cannot listen on {address}"))
}

/// Serves until `stop` is set and the requests in flight have been answered.
pub async fn serve(listener: TcpListener, handler: Arc<Handler>, cap: usize, stop: &Stop) {
    let (stopping, is_stopping) = watch::channel(false);
    let (mut connections, mut tick) = (Connections::default(), interval(TICK));
    let counters = &handler.counters;
    while !stop.is_set() {
        tokio::select! {
            accepted = listener.accept(), if !connections.is_closing_one() => match accepted {
                Ok((socket, address)) => {
                    if connections.len() >= cap {
                        let message = format_args!("at {cap} connections; closing the least used");
                        counters.log.warn("cap", message);
                        connections.close_least_useful();
                    }
                    let activity = Activity::new();
                    let peer = Peer { address, names: Vec::new(), activity: activity.clone() };
                    let served = connection(socket, peer, handler.clone(), is_stopping.clone());
                    connections.add(activity, served);
                }
                Err(error) => {
                    counters.log.warn("accept", format_args!("cannot accept: {error}"));
                    sleep(TICK).await;
                }
            },
            Some(()) = connections.ended() => {}
            _ = tick.tick() => {}
        }
        counters.connections.set(connections.len() as i64);
    }

    drop(listener);
    tracing::info!("stopping: answering the requests in flight");
    stopping.send_replace(true);
    let all_ended = async { while connections.ended().await.is_some() {} };
    if timeout(STOP_TIMEOUT, all_ended).await.is_err() {
        tracing::warn!("cut off requests that were still in flight after {STOP_TIMEOUT:?}");
    }
}

async fn connection(
    socket: TcpStream,
    mut peer: Peer,
    handler: Arc<Handler>,
    mut is_stopping: watch::Receiver<bool>,
) {
    socket.set_nodelay(true).ok();
    let Some(config) = handler.gate.tls() else {
        return speak_http(socket, peer, handler, is_stopping).await;
    };
    let handshake = tokio::select! {
        done = timeout(peer.activity.time_left(), TlsAcceptor::from(config).accept(socket)) => done,
        _ = is_stopping.changed() => return,
    };
    match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(stream) => {
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            peer.names = certificate.map(tls::names).unwrap_or_default();
            speak_http(stream, peer, handler, is_stopping).await;
        }
        // A connection that closes without a handshake is a TCP health check, and is not logged.
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
        Err(error) => {
            handler.counters.failed_handshakes.inc();
            let cause = tls::handshake_failure(&error);
            let message = format_args!("TLS handshake with {} failed: {cause}", peer.address);
            handler.counters.log.warn("handshake", message);
        }
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    handler: Arc<Handler>,
    mut is_stopping: watch::Receiver<bool>,
) {
    let (activity, peer) = (peer.activity.clone(), Arc::new(peer));
    let service = service_fn(move |request| {
        let (handler, peer) = (handler.clone(), peer.clone());
        async move { Ok::<_, Infallible>(handler.answer(request, &peer).await) }
    });
    let protocols = protocols();
    let mut connection = pin!(protocols.serve_connection(TokioIo::new(stream), service));
    let timed_out = async {
        while !activity.time_left().is_zero() {
            sleep(activity.time_left()).await;
        }
    };
    tokio::select! {
        _ = &mut connection => return,
        () = timed_out => {}
        _ = is_stopping.changed() => {}
    }

    connection.as_mut().graceful_shutdown();
    while timeout(CLOSE_TIMEOUT, &mut connection).await.is_err()
        && activity.idle_for() < CLOSE_TIMEOUT
    {}
}

fn protocols() -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    // A sender may shut its half of the connection once the body is out, and still read.
    builder.http1().half_close(true).max_buf_size(BUFFER_BYTES as usize);
    // With a window for every stream, requests that wait cannot starve those that would finish.
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW)
        .max_frame_size(BUFFER_BYTES / 2);
    builder
}
