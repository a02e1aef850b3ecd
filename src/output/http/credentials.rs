//! The files with an output's token, headers and certificates, and the client made from them.
//!
//! No message here quotes a file's content.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Identity, Url};

use super::config::{CredentialFiles, HttpConfig};

/// This limit is well above the size of a bundle of all public CAs.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, PartialEq)]
struct CredentialFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

type Contents = CredentialFiles<CredentialFile>;

pub struct Credentials {
    contents: Contents,
    pub client: Client,
    pub headers: HeaderMap,
    /// Why the files could not be used at the last look, so that it is logged once.
    last_error: Option<String>,
}

impl Credentials {
    pub fn load(url: &Url, config: &HttpConfig) -> Result<Self> {
        let files = &config.credentials;
        ensure!(
            files.certificate.is_some() == files.key.is_some(),
            "--output-cert and --output-key must be given together"
        );
        ensure!(
            url.scheme() == "https" || (files.ca.is_none() && files.certificate.is_none()),
            "--output-ca and --output-cert need an https:// URL"
        );
        Self::from_contents(Contents::read(files, None)?, url, config)
    }

    /// Takes over what has changed in the files. While they are unusable, as in the middle of a
    /// rotation, the old content stays in force.
    pub fn refresh(&mut self, url: &Url, config: &HttpConfig) {
        let error = self.reload(url, config).err().map(|error| format!("{error:#}"));
        if let Some(cause) = error.as_ref().filter(|_| error != self.last_error) {
            tracing::warn!("keeping the old credentials: {cause}");
        }
        self.last_error = error;
    }

    fn reload(&mut self, url: &Url, config: &HttpConfig) -> Result<()> {
        let contents = Contents::read(&config.credentials, Some(&self.contents))?;
        if contents != self.contents {
            *self = Self::from_contents(contents, url, config)?;
        }
        Ok(())
    }

    fn from_contents(contents: Contents, url: &Url, config: &HttpConfig) -> Result<Self> {
        let mut headers =
            contents.headers.as_ref().map(parse_headers).transpose()?.unwrap_or_default();
        if let Some(file) = &contents.token {
            let value = authorization(file, config.protocol.token_scheme())?;
            ensure!(
                headers.insert(header::AUTHORIZATION, value).is_none(),
                "--output-token-file and --output-header-file both set Authorization"
            );
        }
        let client = with_tls(builder(url, config), &contents, url)?.build();
        let client = client.context("cannot set up TLS; check --output-ca, -cert and -key")?;
        Ok(Self { contents, client, headers, last_error: None })
    }
}

impl Contents {
    fn read(files: &CredentialFiles, before: Option<&Self>) -> Result<Self> {
        let read = |path: &Option<PathBuf>, before: Option<&Option<_>>| match (path, before) {
            (None, _) => Ok(None),
            // A pipe, such as the shell's `<(...)`, can be read only once.
            (Some(path), Some(before)) if path.exists() && !path.is_file() => Ok(before.clone()),
            (Some(path), _) => read_file(path).map(Some),
        };
        Ok(Self {
            token: read(&files.token, before.map(|before| &before.token))?,
            headers: read(&files.headers, before.map(|before| &before.headers))?,
            ca: read(&files.ca, before.map(|before| &before.ca))?,
            certificate: read(&files.certificate, before.map(|before| &before.certificate))?,
            key: read(&files.key, before.map(|before| &before.key))?,
        })
    }
}

fn read_file(path: &Path) -> Result<CredentialFile> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let limit = MAX_FILE_BYTES >> 20;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{} is larger than {limit} MiB", path.display());
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    ensure!(!text.trim_ascii().is_empty(), "{} is empty", path.display());
    Ok(CredentialFile { path: path.to_owned(), bytes: text.to_vec() })
}

fn secret_value(bytes: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(bytes).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn authorization(file: &CredentialFile, scheme: &str) -> Result<HeaderValue> {
    let token = file.bytes.trim_ascii();
    let value = secret_value(&[scheme.as_bytes(), b" ", token].concat());
    let rule = "must hold one token and nothing else; --output-header-file takes whole headers";
    let value = value.filter(|_| token.iter().all(u8::is_ascii_graphic));
    value.with_context(|| format!("{} {rule}", file.path.display()))
}

fn parse_headers(file: &CredentialFile) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (index, line) in file.bytes.split(|&byte| byte == b'\n').enumerate() {
        let line = line.trim_ascii();
        if line.is_empty() || line.starts_with(b"#") {
            continue;
        }
        let place = format!("{}:{}", file.path.display(), index + 1);
        let Some((name, value)) = parse_header(line) else {
            bail!("{place}: expected a header, as in `Name: value`");
        };
        let describes_body =
            [header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::TRANSFER_ENCODING];
        ensure!(!describes_body.contains(&name), "{place}: {name} cannot be set");
        headers.try_append(name, value).with_context(|| format!("{place}: too many headers"))?;
    }
    Ok(headers)
}

fn parse_header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, rest) = line.split_at(memchr::memchr(b':', line)?);
    Some((HeaderName::from_bytes(name).ok()?, secret_value(rest[1..].trim_ascii())?))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn builder(url: &Url, config: &HttpConfig) -> ClientBuilder {
    crate::cloud::install_tls();
    let builder = Client::builder()
        .user_agent(concat!("audit-proc/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        // One request is in flight at a time, so HTTP/2 would gain nothing. And after a time limit,
        // HTTP/1 drops the connection, where HTTP/2 would go on using one that is dead.
        .http1_only()
        .timeout(config.timeout);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn with_tls(mut builder: ClientBuilder, contents: &Contents, url: &Url) -> Result<ClientBuilder> {
    if url.scheme() != "https" {
        // Plain HTTP must work on a system that has no CAs.
        return Ok(builder.tls_certs_only([]));
    }
    if let Some(CredentialFile { path, bytes }) = &contents.ca {
        let roots = Certificate::from_pem_bundle(bytes).unwrap_or_default();
        ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", path.display());
        builder = builder.tls_certs_only(roots);
    }
    if let (Some(certificate), Some(key)) = (&contents.certificate, &contents.key) {
        let mut pem = certificate.bytes.clone();
        if key.bytes != certificate.bytes {
            pem.push(b'\n');
            pem.extend_from_slice(&key.bytes);
        }
        let identity = Identity::from_pem(&pem).map_err(|_| {
            let (certificate, key) = (certificate.path.display(), key.path.display());
            anyhow!("{certificate} and {key} must hold a certificate and its key in PEM form")
        })?;
        builder = builder.identity(identity);
    }
    Ok(builder)
}
