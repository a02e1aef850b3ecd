//! A receiver that only counts what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

pub struct Discard {
    pub url: String,
    bytes: Arc<AtomicU64>,
}

impl Discard {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let discard =
            Self { url: format!("http://{}", listener.local_addr()?), bytes: Arc::default() };
        let bytes = discard.bytes.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let bytes = bytes.clone();
                std::thread::spawn(move || answer_all(stream, &bytes));
            }
        });
        Ok(discard)
    }

    /// Of all requests so far, before compression.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

fn answer_all(stream: TcpStream, bytes: &AtomicU64) -> Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut head)? > 0, "the connection was closed");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.context("no length")?.parse()?];
        stream.read_exact(&mut body)?;
        // A gzip stream ends with the length of its content.
        let content = u32::from_le_bytes(*body.last_chunk().context("no body")?);
        bytes.fetch_add(content.into(), Ordering::Relaxed);
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
    }
}
