//! Credentials that a program or a file gives, and that are fetched again when they get old.

use std::fmt;
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use object_store::{CredentialProvider, Error};
use tokio::sync::Mutex;

/// Gives credentials, and the time for which they may be used. It may block.
type FetchCredentials<T> = dyn Fn() -> Result<(T, Duration)> + Send + Sync;

pub struct RenewedCredentials<T> {
    fetch: Arc<FetchCredentials<T>>,
    /// The lock is held during a fetch, so that many requests start one program.
    held: Mutex<Option<(Arc<T>, Instant)>>,
}

impl<T> RenewedCredentials<T> {
    pub fn new(fetch: impl Fn() -> Result<(T, Duration)> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { fetch: Arc::new(fetch), held: Mutex::default() })
    }
}

impl<T> fmt::Debug for RenewedCredentials<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("RenewedCredentials")
    }
}

impl<T: Send + Sync + 'static> CredentialProvider for RenewedCredentials<T> {
    type Credential = T;

    fn get_credential<'provider: 'call, 'call>(
        &'provider self,
    ) -> Pin<Box<dyn Future<Output = Result<Arc<T>, Error>> + Send + 'call>> {
        Box::pin(async move {
            let mut held = self.held.lock().await;
            if let Some((credentials, _)) = held.as_ref().filter(|it| Instant::now() < it.1) {
                return Ok(credentials.clone());
            }
            let fetch = self.fetch.clone();
            let (credentials, lifetime) =
                tokio::task::spawn_blocking(move || fetch()).await?.map_err(|error| {
                    Error::Generic { store: "credentials", source: format!("{error:#}").into() }
                })?;
            Ok(held.insert((Arc::new(credentials), Instant::now() + lifetime)).0.clone())
        })
    }
}

/// Runs a program that prints credentials. An error quotes only its stderr, which holds none.
pub fn output_of(name: &str, command: &mut Command) -> Result<Vec<u8>> {
    // Stdin may be the audit log that is being read.
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said = Vec::from_iter(said.split_whitespace().take(100)).join(" ");
    ensure!(output.status.success(), "{name} failed ({}): {said}", output.status);
    Ok(output.stdout)
}
