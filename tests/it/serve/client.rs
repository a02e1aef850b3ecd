//! An HTTP client that can stop at any byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "no {text:?} in {:?}", self.body);
        self
    }
}

pub fn connect(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    // Only keeps a broken test from hanging.
    stream.set_read_timeout(Some(Duration::from_secs(120)))?;
    Ok(stream)
}

/// Each of `more_headers` ends in `\r\n`.
pub fn head(length: usize, more_headers: &str) -> String {
    format!(
        "POST /any/path?timeout=30s HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n{more_headers}\r\n"
    )
}

pub fn post(address: &str, body: &[u8]) -> io::Result<Reply> {
    exchange(&mut connect(address)?, &head(body.len(), ""), body)
}

/// Announces `body`, and sends its first `sent` bytes.
pub fn begin_post(address: &str, body: &[u8], sent: usize) -> TcpStream {
    let mut stream = connect(address).unwrap();
    stream.write_all(&[head(body.len(), "").as_bytes(), &body[..sent]].concat()).unwrap();
    stream
}

/// Announces a body of no bytes over HTTP/2, and never ends it.
pub fn begin_empty_http2_post(address: &str) -> TcpStream {
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let no_settings = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let headers_of_stream_1 = [0, 0, 6, 1, 4, 0, 0, 0, 1];
    // POST, http, / and `content-length: 0`, from HPACK's static table.
    let fields = [0x83, 0x86, 0x84, 0x5c, 1, b'0'];
    let mut stream = connect(address).unwrap();
    stream
        .write_all(&[&preface[..], &no_settings, &headers_of_stream_1, &fields].concat())
        .unwrap();
    stream
}

pub fn exchange(stream: &mut (impl Read + Write), head: &str, body: &[u8]) -> io::Result<Reply> {
    stream.write_all(head.as_bytes())?;
    stream.write_all(body)?;
    reply(stream)
}

pub fn reply(stream: &mut impl Read) -> io::Result<Reply> {
    let (mut stream, mut headers) = (BufReader::new(stream), String::new());
    while !headers.ends_with("\r\n\r\n") {
        if stream.read_line(&mut headers)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    headers.make_ascii_lowercase();
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = String::new();
    stream.take(length.unwrap().parse().unwrap()).read_to_string(&mut body)?;
    Ok(Reply { status: headers[9..12].parse().unwrap(), headers, body })
}
