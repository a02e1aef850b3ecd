//! A load generator for `serve`, which writes Parquet with syncing on.
//!
//! ```text
//! cargo bench --bench webhook [-- OPTIONS]
//! ```
//!
//! The events are those of `--log`, or else the sample's, cut down to the `Metadata` level. Each is
//! sent with a new `auditID`. The dataset goes below Cargo's target folder, since the temporary
//! folder may be in memory. Peak memory is read from `/proc`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use parquet::file::reader::{FileReader, SerializedFileReader};

const PROGRAM: &str = env!("CARGO_BIN_EXE_audit-proc");
const BATCH_EVENTS: usize = 400;
const LARGE_BODY: usize = 10_000_000;
const ID_KEY: &[u8] = br#""auditID":""#;

#[derive(Parser)]
struct Options {
    /// How long the sustained load lasts; the light load lasts half as long
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Events a second of the sustained load
    #[arg(long, default_value_t = 150_000)]
    rate: u64,
    /// The most batches in flight; the API server itself has no limit
    #[arg(long, default_value_t = 32)]
    connections: usize,
    /// How many 10 MB bodies are sent at once
    #[arg(long, default_value_t = 200)]
    senders: usize,
    /// An audit log to take the events from
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/audit.log"))]
    log: PathBuf,
    /// Is passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

/// A request's body, and where its audit IDs are.
#[derive(Default)]
struct Body {
    bytes: Vec<u8>,
    ids: Vec<usize>,
}

impl Body {
    fn new<'a>(items: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        let mut bytes = br#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":["#.to_vec();
        let mut ids = Vec::new();
        for item in items {
            ids.extend(
                memchr::memmem::find(item, ID_KEY).map(|at| bytes.len() + at + ID_KEY.len()),
            );
            bytes.extend_from_slice(item);
            bytes.push(b',');
        }
        bytes.pop();
        bytes.extend_from_slice(b"]}\n");
        Self { bytes, ids }
    }

    /// Reuses the buffers, since the sender's time is taken from the server's.
    fn copy_from(&mut self, other: &Self) {
        self.bytes.clone_from(&other.bytes);
        self.ids.clone_from(&other.ids);
    }

    fn renew_ids(&mut self, random: &mut fastrand::Rng) {
        for &at in &self.ids {
            let mut bits = random.u128(..);
            for digit in self.bytes[at..at + 36].iter_mut().filter(|digit| **digit != b'-') {
                *digit = b"0123456789abcdef"[bits as usize & 15];
                bits >>= 4;
            }
        }
    }
}

/// The log's events that have a UUID, as a server sends them at the `Metadata` level.
fn items(options: &Options) -> Result<Vec<Vec<u8>>> {
    let mut filter = Command::new(PROGRAM);
    let output =
        filter.args(["filter", "--policy", "builtin:metadata"]).arg(&options.log).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let has_uuid = regex::bytes::Regex::new(r#"^"level":"\w+","auditID":"[0-9a-f-]{36}""#)?;
    let items = output.stdout.split(|&byte| byte == b'\n').filter_map(|line| {
        let rest = line.strip_prefix(br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#)?;
        has_uuid.is_match(rest).then(|| [b"{", rest].concat())
    });
    Some(items.collect::<Vec<_>>())
        .filter(|items| !items.is_empty())
        .context("no events in the log")
}

struct Server {
    child: Child,
    folder: tempfile::TempDir,
    address: String,
    metrics: String,
}

impl Server {
    fn start() -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut serve = Command::new(PROGRAM);
        serve.args(["serve", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "-o"]);
        let mut child = serve.arg(folder.path()).stderr(Stdio::piped()).spawn()?;
        let mut messages = BufReader::new(child.stderr.take().context("no stderr")?).lines();
        let mut next_address = || {
            let mut lines = messages.by_ref().map_while(Result::ok);
            lines
                .find_map(|line| Some(line.split_once("http://")?.1.to_owned()))
                .context("it did not start")
        };
        let (metrics, address) = (next_address()?, next_address()?);
        std::thread::spawn(move || {
            let is_trouble = |line: &String| line.contains("warning:") || line.contains("error:");
            messages.map_while(Result::ok).filter(is_trouble).for_each(|line| eprintln!("{line}"));
        });
        Ok(Self { child, folder, address, metrics })
    }

    fn megabytes(&self, metric: &str) -> Result<f64> {
        let (mut stream, mut text) = (TcpStream::connect(&self.metrics)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n")?;
        stream.read_to_string(&mut text)?;
        let prefix = format!("audit_proc_{metric} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(value.context("a metric is missing")?.parse::<f64>()? / 1e6)
    }

    /// Waits until all is converted, checks the number of rows, and prints the peak memory.
    fn finish(mut self, events: usize) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.megabytes("spool_unread_bytes")? > 0.0 {
            ensure!(Instant::now() < deadline, "the spool does not drain");
            sleep(Duration::from_millis(100));
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        let peak = status.ok().and_then(|status| {
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
        });
        Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status()?;
        ensure!(self.child.wait()?.success(), "the server failed");

        let mut rows = 0;
        for entry in walkdir::WalkDir::new(self.folder.path()) {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "parquet") {
                let file = SerializedFileReader::new(std::fs::File::open(path)?)?;
                rows += file.metadata().file_metadata().num_rows() as usize;
            }
        }
        ensure!(rows == events, "{events} events were acknowledged, but {rows} are stored");
        let peak = peak.map_or("unknown".into(), |kib| format!("{:.0} MB", kib * 1024.0 / 1e6));
        println!("  peak memory {peak}; all {events} events are in the dataset");
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

struct Client {
    address: String,
    stream: Option<BufReader<TcpStream>>,
    refusals: usize,
}

impl Client {
    fn new(server: &Server) -> Self {
        Self { address: server.address.clone(), stream: None, refusals: 0 }
    }

    /// Sends the body, which is `parts` in a row, until it is acknowledged.
    fn store(&mut self, parts: &[&[u8]]) -> Result<()> {
        for _ in 0..55 {
            if self.post(parts).unwrap_or(false) {
                return Ok(());
            }
            (self.stream, self.refusals) = (None, self.refusals + 1);
            sleep(Duration::from_secs(3));
        }
        bail!("a batch was refused as often as the API server would send it")
    }

    fn post(&mut self, parts: &[&[u8]]) -> Result<bool> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(BufReader::new(TcpStream::connect(&self.address)?)),
        };
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let head = format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\n");
        let socket = stream.get_mut();
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        [head.as_bytes()].iter().chain(parts).try_for_each(|part| socket.write_all(part))?;
        let mut reply = String::new();
        while !reply.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut reply)? > 0, "the connection was closed");
        }
        Ok(reply.starts_with("HTTP/1.1 200"))
    }
}

/// Runs `work` for each index below `count`, all at once.
fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a sender panicked")).collect()
    })
}

/// Sends batches on a fixed schedule. A batch's time counts from when it was due.
fn paced(bodies: &[Body], rate: u64, connections: usize, length: Duration) -> Result<()> {
    println!("{rate} events/s for {length:?}, in batches of {BATCH_EVENTS}:");
    let server = Server::start()?;
    let (started, next) = (Instant::now(), AtomicU64::new(0));
    let send = |index| {
        let (mut client, mut times) = (Client::new(&server), Vec::new());
        let (mut body, mut random) = (Body::default(), fastrand::Rng::with_seed(index as u64));
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let due = Duration::from_secs(number * BATCH_EVENTS as u64).div_f64(rate as f64);
            if due.max(started.elapsed()) >= length {
                return Ok((times, client.refusals));
            }
            body.copy_from(&bodies[number as usize % bodies.len()]);
            body.renew_ids(&mut random);
            sleep(due.saturating_sub(started.elapsed()));
            client.store(&[&body.bytes])?;
            times.push(started.elapsed() - due);
        }
    };
    let (sent, spool) = scope(|scope| {
        let watcher = scope.spawn(|| watch_spool(&server, started, length));
        (at_once(connections, send), watcher.join().expect("the watcher panicked"))
    });
    let elapsed = started.elapsed().as_secs_f64();
    let (times, refusals): (Vec<_>, Vec<usize>) = sent?.into_iter().unzip();
    let mut times = times.concat();
    times.sort();
    let events = times.len() * BATCH_EVENTS;
    let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    let (median, high, most) = (percentile(50), percentile(99), percentile(100));
    let refusals: usize = refusals.iter().sum();
    println!("  {:.0} events/s acknowledged, {refusals} refusals", events as f64 / elapsed);
    println!("  acknowledged in {median:.1?} (median), {high:.1?} (99%), {most:.1?} (most)");
    let (size, unread): (Vec<_>, Vec<_>) = spool?.into_iter().unzip();
    println!(
        "  most in each sixth of the run, MB: spool {size:.0?}, not yet converted {unread:.0?}"
    );
    server.finish(events)
}

/// The largest size and backlog of the spool in each sixth of the run.
fn watch_spool(server: &Server, started: Instant, length: Duration) -> Result<Vec<(f64, f64)>> {
    let peaks = (1..=6).map(|sixth| {
        let (mut size, mut unread) = (0f64, 0f64);
        while started.elapsed() < length * sixth / 6 {
            size = size.max(server.megabytes("spool_bytes")?);
            unread = unread.max(server.megabytes("spool_unread_bytes")?);
            sleep(Duration::from_millis(100));
        }
        Ok((size, unread))
    });
    peaks.collect()
}

fn crowd(items: &[Vec<u8>], senders: usize) -> Result<()> {
    println!("{senders} senders of {} MB at once:", LARGE_BODY / 1_000_000);
    let mut size = 0;
    let mut body = Body::new(items.iter().cycle().take_while(|item| {
        size += item.len() + 1;
        size <= LARGE_BODY
    }));
    body.renew_ids(&mut fastrand::Rng::with_seed(0));
    let (server, started) = (Server::start()?, Instant::now());
    let refusals = at_once(senders, |index| {
        // One ID of its own makes it another batch, without another copy of the body.
        let (before, after) = (&body.bytes[..body.ids[0]], &body.bytes[body.ids[0] + 8..]);
        let mut client = Client::new(&server);
        client.store(&[before, format!("{index:08x}").as_bytes(), after]).map(|()| client.refusals)
    })?;
    let refusals: usize = refusals.iter().sum();
    println!("  all acknowledged after {:.1?}, {refusals} refusals", started.elapsed());
    server.finish(senders * body.ids.len())
}

fn main() -> Result<()> {
    // Cargo hands every benchmark the arguments that were meant for any of them.
    let Ok(options @ Options { bench: true, .. }) = Options::try_parse() else {
        println!("webhook: skipped; the top of benches/webhook.rs says how to run it");
        return Ok(());
    };
    let items = items(&options)?;
    let body =
        |number| Body::new(items.iter().cycle().skip(number * BATCH_EVENTS).take(BATCH_EVENTS));
    let bodies: Vec<_> = (0..items.len().div_ceil(BATCH_EVENTS).min(200)).map(body).collect();
    let length = Duration::from_secs(options.seconds);
    paced(&bodies, options.rate, options.connections, length)?;
    paced(&bodies, 4000, options.connections, length / 2)?;
    crowd(&items, options.senders)
}
