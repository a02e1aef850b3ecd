//! A receiver on loopback, whose answers a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use crate::support::{events, wait_until};

#[derive(Debug, Clone)]
pub struct Request {
    /// With the query.
    pub path: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    /// After decompression.
    pub body: Vec<u8>,
    pub arrived: Instant,
    /// `None` if it got no answer.
    pub status: Option<u16>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// The events of any protocol but OTLP, read strictly.
    pub fn events(&self) -> Vec<Value> {
        let mut found = Vec::new();
        for line in events(&self.body) {
            match (&line["items"], &line["event"]) {
                (Value::Array(items), _) => found.extend(items.clone()),
                (_, event @ Value::Object(_)) => found.push(event.clone()),
                _ if line.get("create").is_some() => {}
                _ => found.push(line),
            }
        }
        found
    }

    pub fn audit_ids(&self) -> Vec<String> {
        self.events().iter().map(|event| event["auditID"].as_str().unwrap().to_owned()).collect()
    }

    /// The `auditID`s of events made by `support::event`.
    pub fn numbers(&self) -> Vec<u64> {
        self.audit_ids().iter().map(|id| id.parse().unwrap()).collect()
    }
}

#[derive(Debug, Clone)]
pub enum Reply {
    Answer {
        status: u16,
        headers: String,
        body: Vec<u8>,
    },
    /// Says nothing until the receiver is given a new script, and then closes the connection.
    Hang,
    Disconnect,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::with_body(status, "")
    }

    pub fn with_body(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Answer { status, headers: String::new(), body: body.into() }
    }

    pub fn with_header(status: u16, header: &str) -> Self {
        Self::Answer { status, headers: format!("{header}\r\n"), body: Vec::new() }
    }
}

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

struct Shared {
    script: Script,
    /// Grows with each new script, and at the end.
    generation: u64,
    requests: Vec<Request>,
    has_ended: bool,
}

/// Stops listening when it is dropped.
pub struct Receiver {
    address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

impl Receiver {
    /// Accepts everything, with an empty 200.
    pub fn start() -> Self {
        Self::answering(|_| Reply::status(200))
    }

    pub fn answering(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script = Box::new(script);
        let shared = Shared { script, generation: 0, requests: Vec::new(), has_ended: false };
        let receiver =
            Self { address: listener.local_addr().unwrap(), shared: Arc::new(shared.into()) };
        let shared = receiver.shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.lock().unwrap().has_ended {
                    return;
                }
                let shared = shared.clone();
                std::thread::spawn(move || serve(stream, &shared));
            }
        });
        receiver
    }

    /// With no slash at its end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn answer(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        let mut shared = self.shared.lock().unwrap();
        shared.script = Box::new(script);
        shared.generation += 1;
    }

    pub fn accept(&self) {
        self.fail_with(200);
    }

    /// Answers every request with `status`, such as 503.
    pub fn fail_with(&self, status: u16) {
        self.answer(move |_| Reply::status(status));
    }

    pub fn hang(&self) {
        self.answer(|_| Reply::Hang);
    }

    /// All that have arrived whole, in order, whatever the answer.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().unwrap().requests.clone()
    }

    pub fn request_count(&self) -> usize {
        self.shared.lock().unwrap().requests.len()
    }

    /// Those that were answered with a 2xx.
    pub fn accepted(&self) -> Vec<Request> {
        let shared = self.shared.lock().unwrap();
        let is_accepted = |request: &&Request| matches!(request.status, Some(200..=299));
        shared.requests.iter().filter(is_accepted).cloned().collect()
    }

    /// Of the accepted requests, in order and with repeats.
    pub fn audit_ids(&self) -> Vec<String> {
        self.accepted().iter().flat_map(Request::audit_ids).collect()
    }

    /// Like [`Self::audit_ids`], for events made by `support::event`.
    pub fn numbers(&self) -> Vec<u64> {
        self.accepted().iter().flat_map(Request::numbers).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if let Ok(mut shared) = self.shared.lock() {
            shared.has_ended = true;
            shared.generation += 1;
        }
        // This wakes the thread that accepts.
        TcpStream::connect(self.address).ok();
    }
}

/// Returns once the connection has ended, in any way.
fn serve(stream: TcpStream, shared: &Mutex<Shared>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = read_request(&mut stream)?;
        let mut locked = shared.lock().unwrap();
        if locked.has_ended {
            return None;
        }
        let reply = (locked.script)(&request);
        if let Reply::Answer { status, .. } = reply {
            request.status = Some(status);
        }
        locked.requests.push(request);
        let generation = locked.generation;
        drop(locked);
        match reply {
            Reply::Answer { status, headers, body } => {
                let length = body.len();
                let head =
                    format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n");
                stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok()?;
            }
            Reply::Hang => {
                wait_until("the hang ends", || shared.lock().unwrap().generation != generation);
                return None;
            }
            Reply::Disconnect => return None,
        }
    }
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let mut headers = Vec::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(':')?;
        headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
    }
    let mut request =
        Request { path, headers, body: Vec::new(), arrived: Instant::now(), status: None };
    let mut body = vec![0; request.header("content-length")?.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    if request.header("content-encoding") == Some("gzip") {
        flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut request.body).unwrap();
    } else {
        request.body = body;
    }
    Some(request)
}
