//! `audit-proc serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Result;

use super::streaming::{self, StreamingArgs};
use super::units;
use crate::dataset::manifest::WriterCommand;
use crate::run;
use crate::serve::{AccessConfig, ServerConfig, TlsFiles, kubeconfig};
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

/// Be kube-apiserver's audit webhook backend
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc serve --policy builtin:default
  audit-proc serve --listen 0.0.0.0:9880 --output /var/lib/audit \\
      --tls-cert server.crt --tls-key server.key --client-ca ca.crt --client-name kube-apiserver
  audit-proc serve --config outputs.yaml --state-dir /var/lib/audit-proc
  audit-proc serve --print-kubeconfig https://audit.example.com:9880 > webhook.yaml")]
pub struct ServeArgs {
    /// Where to take requests; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9880", value_parser = address)]
    listen: SocketAddr,
    /// Refuse a larger request, whose events are then lost
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = units::size)]
    max_body: u64,
    /// Answer 503 while this much waits on disk to be committed
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = units::size)]
    max_spool: u64,
    /// Print the file for --audit-webhook-config-file, for a server reached at URL, and exit
    #[arg(long, value_name = "URL")]
    print_kubeconfig: Option<String>,
    /// Where that file tells the API server to find ca.crt, client.crt, client.key or token
    #[arg(long, value_name = "DIR", default_value = "/etc/kubernetes/audit")]
    #[arg(requires = "print_kubeconfig")]
    kubeconfig_dir: PathBuf,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    streaming: StreamingArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Who may write (files are read again when they change)")]
struct AccessArgs {
    /// Serve HTTPS with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate issued by one of these CAs (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    /// Require it to have one of these as its common name, or as a DNS or URI name
    #[arg(long, value_name = "NAME", requires = "client_ca", value_delimiter = ',')]
    client_name: Vec<String>,
    /// Require a bearer token that is a line of this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Allow no authentication beyond loopback, or a token without TLS
    #[arg(long)]
    insecure: bool,
}

impl AccessArgs {
    fn resolve(self) -> AccessConfig {
        let Self { tls_cert, tls_key, client_ca, client_name, token_file, insecure } = self;
        let pair = tls_cert.zip(tls_key);
        let tls = pair.map(|(certificate, key)| TlsFiles { certificate, key, client_ca });
        let client_names = client_name.iter().map(|name| name.trim().to_owned()).collect();
        AccessConfig { tls, client_names, token_file, insecure }
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    Ok(first.ok_or("expected an address and a port, such as 127.0.0.1:9880 or [::]:9880")?)
}

impl ServeArgs {
    pub fn run(self) -> Result<Done> {
        let Self { listen, max_body, max_spool, .. } = self;
        let access = self.access.resolve();
        if let Some(url) = &self.print_kubeconfig {
            write_stdout(kubeconfig(url, &self.kubeconfig_dir, &access)?.as_bytes())?;
            return Ok(Done::Clean);
        }

        let gate = access.into_gate(listen)?;
        let config = self.streaming.config()?;
        if self.streaming.check {
            return streaming::check(&config, WriterCommand::Serve);
        }
        run::serve::run(&config, ServerConfig { listen, gate, max_body }, max_spool)
    }
}
