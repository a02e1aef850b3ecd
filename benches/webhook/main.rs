//! A load generator for `serve`, which writes Parquet with syncing on, and for HTTP outputs.
//!
//! ```text
//! cargo bench --bench webhook [-- OPTIONS]
//! cargo test --bench webhook -- --bench --program target/release/audit-proc [OPTIONS]
//! ```
//!
//! The second form builds nothing with optimisation. Its sender takes more of the machine, above
//! all over TLS, so each run says how much.
//!
//! The events are those of `--log`, or else the sample's, cut down to the `Metadata` level. Each is
//! sent with a new `auditID`. The dataset goes below Cargo's target folder, since the temporary
//! folder may be in memory. Peak memory and CPU time are read from `/proc`.

mod bodies;
mod client;
mod discard;
mod server;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;

use bodies::{BATCH_EVENTS, Body, Ids};
use client::{Client, Http2};
use discard::Discard;
use server::{Server, Setup, cpu_seconds, wait_until};

const LARGE_BODY: usize = 10_000_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Load {
    /// --rate events a second
    Sustained,
    /// 4,000 events a second
    Light,
    /// Many large bodies at once
    Crowd,
    /// As much as one output takes
    Most,
    /// The same over TLS and HTTP/2
    Tls,
    /// `most`, and then the same with builtin:security over HTTP as a second output
    Outputs,
    /// `filter --output URL`
    Filter,
}

#[derive(Parser)]
struct Options {
    /// The loads to run
    #[arg(long, value_delimiter = ',', default_value = "sustained,light,crowd,tls,outputs,filter")]
    only: Vec<Load>,
    /// The audit-proc to measure, such as an earlier release
    #[arg(long, default_value = env!("CARGO_BIN_EXE_audit-proc"))]
    program: PathBuf,
    /// How long the sustained load lasts; the others last half as long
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
    /// How many events `filter` sends
    #[arg(long, default_value_t = 1_200_000)]
    events: usize,
    /// An audit log to take the events from
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/audit.log"))]
    log: PathBuf,
    /// Is passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Bench {
    options: Options,
    items: Vec<Vec<u8>>,
    /// They are sent in turn.
    batches: Vec<Body>,
    ids: Ids,
}

/// Runs `work` for each index below `count`, all at once.
fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a sender panicked")).collect()
    })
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

impl Bench {
    /// Sends batches for `length`, and returns their number. With a `rate` they keep a schedule,
    /// and a batch's time counts from when it was due.
    fn send(&self, server: &Server, rate: Option<u64>, length: Duration) -> Result<usize> {
        let http2 = server.certificate.as_deref().map(Http2::trusting).transpose()?;
        let (started, next) = (Instant::now(), AtomicUsize::new(0));
        let cpu_before = cpu_seconds(std::process::id());
        let send = |_| {
            let mut client = Client::new(server, http2.as_ref());
            let (mut body, mut times) = (Body::default(), Vec::new());
            while started.elapsed() < length {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let first_event = number * BATCH_EVENTS;
                let due = match rate {
                    Some(rate) => Duration::from_secs_f64(first_event as f64 / rate as f64),
                    None => started.elapsed(),
                };
                if rate.is_some() && due >= length {
                    break;
                }
                body.renew(&self.batches[number % self.batches.len()], &self.ids, first_event);
                sleep(due.saturating_sub(started.elapsed()));
                client.store(&[&body.bytes])?;
                times.push(started.elapsed() - due);
            }
            Ok((times, client.refusals))
        };
        let (sent, spool) = scope(|scope| {
            let watcher = scope.spawn(|| watch_spool(server, started, length));
            (at_once(self.options.connections, send), watcher.join().expect("the watcher panicked"))
        });
        let elapsed = started.elapsed().as_secs_f64();
        let (times, refusals): (Vec<_>, Vec<usize>) = sent?.into_iter().unzip();
        let mut times = times.concat();
        times.sort();
        let events = (times.len() * BATCH_EVENTS) as f64;
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        let (median, high, most) = (percentile(50), percentile(99), percentile(100));
        let refusals: usize = refusals.iter().sum();
        println!("  {:.0} events/s acknowledged, {refusals} refusals", events / elapsed);
        println!("  acknowledged in {median:.1?} (median), {high:.1?} (99%), {most:.1?} (most)");
        let (size, unread): (Vec<_>, Vec<_>) = spool?.into_iter().unzip();
        println!(
            "  most in each sixth of the run, MB: spool {size:.0?}, not yet converted {unread:.0?}"
        );
        let cpu = cpu_seconds(std::process::id()) - cpu_before;
        println!("  the sender's CPU time for an event: {:.2} µs", cpu * 1e6 / events);
        Ok(times.len())
    }

    fn paced(&self, rate: u64, length: Duration) -> Result<()> {
        println!("{rate} events/s for {length:?}, in batches of {BATCH_EVENTS}:");
        let server = Server::start(&self.options.program, Setup::Plain)?;
        let batches = self.send(&server, Some(rate), length)?;
        server.finish(batches * BATCH_EVENTS)
    }

    /// Returns the events a second, until `wait_for_delivery` has returned for that many batches.
    fn flat_out(
        &self,
        title: &str,
        setup: Setup,
        wait_for_delivery: impl FnOnce(usize) -> Result<()>,
    ) -> Result<f64> {
        let length = Duration::from_secs(self.options.seconds) / 2;
        println!("{title}, as fast as it goes for {length:?}:");
        let (server, started) = (Server::start(&self.options.program, setup)?, Instant::now());
        let batches = self.send(&server, None, length)?;
        server.wait_until_converted()?;
        wait_for_delivery(batches)?;
        let rate = (batches * BATCH_EVENTS) as f64 / started.elapsed().as_secs_f64();
        println!("  {rate:.0} events/s until the last was converted and forwarded");
        server.finish(batches * BATCH_EVENTS)?;
        Ok(rate)
    }

    fn most(&self) -> Result<f64> {
        self.flat_out("One output", Setup::Plain, |_| Ok(()))
    }

    fn two_outputs(&self) -> Result<()> {
        let kept_bytes = self.batches.iter().map(|batch| self.bytes_kept_for_security(batch));
        let kept_bytes = kept_bytes.collect::<Result<Vec<u64>>>()?;
        let (alone, siem) = (self.most()?, Discard::start()?);
        let title = "A dataset, and builtin:security over HTTP";
        let rate = self.flat_out(title, Setup::TwoOutputs(&siem.url), |batches| {
            let wanted: u64 = kept_bytes.iter().cycle().take(batches).sum();
            wait_until("all is forwarded", || Ok(siem.bytes() >= wanted))?;
            ensure!(siem.bytes() == wanted, "{} bytes arrived, and not {wanted}", siem.bytes());
            Ok(())
        })?;
        let (share, megabytes) = (100.0 * rate / alone, siem.bytes() / 1_000_000);
        println!("  {share:.0}% of one output's rate; all {megabytes} MB were forwarded");
        Ok(())
    }

    fn bytes_kept_for_security(&self, batch: &Body) -> Result<u64> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&batch.bytes)?;
        let mut filter = Command::new(&self.options.program);
        let output =
            filter.args(["filter", "--policy=builtin:security"]).arg(file.path()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout.len() as u64)
    }

    fn crowd(&self) -> Result<()> {
        let senders = self.options.senders;
        println!("{senders} senders of {} MB at once:", LARGE_BODY / 1_000_000);
        let mut size = 0;
        let model = Body::event_list(self.items.iter().cycle().take_while(|item| {
            size += item.len() + 1;
            size <= LARGE_BODY
        }));
        let mut body = Body::default();
        body.renew(&model, &self.ids, 0);
        let server = Server::start(&self.options.program, Setup::Plain)?;
        let started = Instant::now();
        let refusals = at_once(senders, |index| {
            // One ID of its own makes it another batch, without another copy of the body.
            let (before, after) = (&body.bytes[..body.ids[0]], &body.bytes[body.ids[0] + 8..]);
            let mut client = Client::new(&server, None);
            client.store(&[before, format!("{index:08x}").as_bytes(), after])?;
            Ok(client.refusals)
        })?;
        let refusals: usize = refusals.iter().sum();
        println!("  all acknowledged after {:.1?}, {refusals} refusals", started.elapsed());
        server.finish(senders * body.ids.len())
    }

    fn filter(&self) -> Result<()> {
        let mut log = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let (model, mut lines) = (Body::log_lines(self.items.iter()), Body::default());
        let mut events = 0;
        while events < self.options.events {
            lines.renew(&model, &self.ids, events);
            log.write_all(&lines.bytes)?;
            events += lines.ids.len();
        }
        log.as_file().sync_all()?;
        let bytes = log.as_file().metadata()?.len();
        println!("filter --output URL, {events} events of {} bytes:", bytes / events as u64);
        for protocol in ["jsonl", "splunk", "otlp"] {
            let (receiver, started) = (Discard::start()?, Instant::now());
            let mut filter = Command::new(&self.options.program);
            filter.args(["filter", "--output", &receiver.url, "--protocol", protocol]);
            let output = filter.arg(log.path()).output()?;
            let rate = events as f64 / started.elapsed().as_secs_f64();
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            ensure!(receiver.bytes() >= bytes, "only {} bytes arrived", receiver.bytes());
            println!("  {protocol}, with gzip: {rate:.0} events/s");
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    // Cargo hands every benchmark the arguments that were meant for any of them.
    let Ok(mut options @ Options { bench: true, .. }) = Options::try_parse() else {
        println!("webhook: skipped; the top of benches/webhook/main.rs says how to run it");
        return Ok(());
    };
    options.program = options.program.canonicalize()?;
    let items = bodies::items(&options.program, &options.log)?;
    let batch = |number| {
        Body::event_list(items.iter().cycle().skip(number * BATCH_EVENTS).take(BATCH_EVENTS))
    };
    let batches = (0..items.len().div_ceil(BATCH_EVENTS).min(200)).map(batch).collect();
    let bench = Bench { options, items, batches, ids: Ids::new() };
    let length = Duration::from_secs(bench.options.seconds);
    for load in &bench.options.only {
        match load {
            Load::Sustained => bench.paced(bench.options.rate, length)?,
            Load::Light => bench.paced(4000, length / 2)?,
            Load::Crowd => bench.crowd()?,
            Load::Most => _ = bench.most()?,
            Load::Tls => _ = bench.flat_out("TLS and HTTP/2", Setup::Tls, |_| Ok(()))?,
            Load::Outputs => bench.two_outputs()?,
            Load::Filter => bench.filter()?,
        }
    }
    Ok(())
}
