//! Sends batches as an API server does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::runtime::Runtime;

use crate::server::Server;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// HTTP/2 over TLS. All senders share its one connection, as those of an API server do.
pub struct Http2 {
    runtime: Runtime,
    client: reqwest::Client,
}

impl Http2 {
    pub fn trusting(certificate: &str) -> Result<Self> {
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let roots = reqwest::Certificate::from_pem_bundle(certificate.as_bytes())?;
        let builder = reqwest::Client::builder().tls_certs_only(roots).no_proxy();
        let client = builder.http2_prior_knowledge().timeout(TIME_LIMIT).build()?;
        Ok(Self { runtime, client })
    }

    fn post(&self, address: &str, parts: &[&[u8]]) -> Result<bool> {
        let request = self.client.post(format!("https://{address}")).body(parts.concat());
        Ok(self.runtime.block_on(async { request.send().await })?.status().is_success())
    }
}

pub struct Client<'a> {
    address: &'a str,
    http2: Option<&'a Http2>,
    /// The connection for plain HTTP/1.1.
    stream: Option<BufReader<TcpStream>>,
    pub refusals: usize,
}

impl<'a> Client<'a> {
    pub fn new(server: &'a Server, http2: Option<&'a Http2>) -> Self {
        Self { address: &server.address, http2, stream: None, refusals: 0 }
    }

    /// Sends the body, which is `parts` in a row, until it is acknowledged.
    pub fn store(&mut self, parts: &[&[u8]]) -> Result<()> {
        for _ in 0..55 {
            let posted = match self.http2 {
                Some(http2) => http2.post(self.address, parts),
                None => self.post(parts),
            };
            if posted.unwrap_or(false) {
                return Ok(());
            }
            self.stream = None;
            self.refusals += 1;
            std::thread::sleep(Duration::from_secs(3));
        }
        bail!("a batch was refused as often as the API server would send it")
    }

    fn post(&mut self, parts: &[&[u8]]) -> Result<bool> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(BufReader::new(TcpStream::connect(self.address)?)),
        };
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let head = format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\n");
        let socket = stream.get_mut();
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIME_LIMIT))?;
        [head.as_bytes()].iter().chain(parts).try_for_each(|part| socket.write_all(part))?;
        let mut reply = String::new();
        while !reply.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut reply)? > 0, "the connection was closed");
        }
        Ok(reply.starts_with("HTTP/1.1 200"))
    }
}
