//! The `serve` that is measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parquet::file::reader::{FileReader, SerializedFileReader};

#[derive(Clone, Copy)]
pub enum Setup<'a> {
    Plain,
    Tls,
    /// A dataset, and `builtin:security` to the receiver at this URL.
    TwoOutputs(&'a str),
}

pub struct Server {
    child: Child,
    folder: tempfile::TempDir,
    pub address: String,
    metrics: String,
    /// In PEM, if it speaks TLS.
    pub certificate: Option<String>,
}

impl Server {
    pub fn start(program: &Path, setup: Setup) -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut serve = Command::new(program);
        serve.current_dir(&folder).stderr(Stdio::piped());
        serve.args(["serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]);
        let mut certificate = None;
        match setup {
            Setup::Plain => serve.arg("--output=dataset"),
            Setup::Tls => {
                let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
                std::fs::write(folder.path().join("crt"), certificate.insert(made.cert.pem()))?;
                std::fs::write(folder.path().join("key"), made.signing_key.serialize_pem())?;
                serve.args(["--output=dataset", "--tls-cert=crt", "--tls-key=key"])
            }
            Setup::TwoOutputs(url) => {
                let outputs = serde_json::json!({"outputs": {
                    "archive": {"output": "dataset"},
                    "siem": {"output": url, "policy": "builtin:security"},
                }});
                std::fs::write(folder.path().join("outputs.yaml"), outputs.to_string())?;
                serve.args(["--config=outputs.yaml", "--state-dir=state"])
            }
        };
        let mut child = serve.spawn()?;
        let stderr = BufReader::new(child.stderr.take().context("no stderr")?);
        let mut messages = stderr.lines().map_while(Result::ok).inspect(|line| {
            if line.contains("warning:") || line.contains("error:") {
                eprintln!("{line}");
            }
        });
        let mut address_after = |words: &str| {
            let address =
                |line: String| Some(line.split_once(words)?.1.split_once("://")?.1.into());
            messages.find_map(address).context("it did not start")
        };
        let (metrics, address) = (address_after("metrics on ")?, address_after("listening on ")?);
        std::thread::spawn(move || messages.for_each(drop));
        Ok(Self { child, folder, address, metrics, certificate })
    }

    pub fn megabytes(&self, metric: &str) -> Result<f64> {
        let (mut stream, mut text) = (TcpStream::connect(&self.metrics)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n")?;
        stream.read_to_string(&mut text)?;
        let prefix = format!("audit_proc_{metric} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(value.context("a metric is missing")?.parse::<f64>()? / 1e6)
    }

    pub fn wait_until_converted(&self) -> Result<()> {
        wait_until("the spool is read", || Ok(self.megabytes("spool_unread_bytes")? == 0.0))
    }

    /// Stops the server, checks the number of rows, and prints its peak memory and CPU time.
    pub fn finish(mut self, events: usize) -> Result<()> {
        self.wait_until_converted()?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        let peak = status.ok().and_then(|status| {
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
        });
        let cpu = cpu_seconds(self.child.id());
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
        println!("  the server's CPU time for an event: {:.2} µs", cpu * 1e6 / events as f64);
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

/// A process's time in user and kernel mode, or NaN without `/proc`.
pub fn cpu_seconds(process: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let Some((_, fields)) = stat.rsplit_once(") ") else { return f64::NAN };
    let ticks = fields.split(' ').skip(11).take(2).map(|field| field.parse().unwrap_or(f64::NAN));
    ticks.sum::<f64>() / TICKS_PER_SECOND
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition()? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
