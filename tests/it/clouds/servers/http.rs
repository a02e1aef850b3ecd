//! As much of an HTTP server as the stand-ins need, on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use percent_encoding::percent_decode_str;

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn with_time(self, name: &'static str, millis: i64) -> Self {
        let printer = jiff::fmt::rfc2822::DateTimePrinter::new();
        self.with(name, printer.timestamp_to_rfc9110_string(&super::timestamp(millis)).unwrap())
    }
}

pub trait Service: Send + 'static {
    /// `None` closes the connection without an answer.
    fn answer(&mut self, request: &Request) -> Option<Answer>;
}

pub struct Server<S> {
    pub address: SocketAddr,
    service: Arc<Mutex<S>>,
}

impl<S: Service> Server<S> {
    pub fn start(service: S) -> Self {
        Self::with_latency(service, Duration::ZERO)
    }

    pub fn with_latency(service: S, latency: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, service) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(service)));
        let shared = Arc::downgrade(&service);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(service) = shared.upgrade() else { return };
                std::thread::spawn(move || converse(&stream, &service, latency));
            }
        });
        Self { address, service }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn lock(&self) -> MutexGuard<'_, S> {
        self.service.lock().unwrap()
    }
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn converse(
    mut stream: &TcpStream,
    service: &Mutex<impl Service>,
    latency: Duration,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let request = read_request(&mut reader)?;
        let Answer { status, headers, body } = service.lock().unwrap().answer(&request)?;
        std::thread::sleep(latency);
        let headers =
            String::from_iter(headers.iter().map(|(name, it)| format!("{name}: {it}\r\n")));
        let head =
            format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        stream.write_all(head.as_bytes()).ok()?;
        if request.method != "HEAD" {
            stream.write_all(&body).ok()?;
        }
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next()?;
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |it| it.parse()).ok()?];
    reader.read_exact(&mut body).ok()?;
    let (method, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let query = pairs.map(|(name, it)| (name.into(), decoded(&it.replace('+', " ")))).collect();
    Some(Request { method: method.into(), path: decoded(path), query, headers, body })
}
