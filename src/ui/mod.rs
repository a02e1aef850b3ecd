//! `ui`: a server on loopback, and the page that it embeds. `docs/ui.md` is the manual.
//!
//! ```text
//! page/ (ES modules) -> server (guards) -> api/ (one file for each command) -> archive -> pipeline
//! ```
//!
//! Every figure comes from the code of a command, and each answer names that command.

mod api;
mod archive;
mod assets;
mod command_line;
mod desktop;
mod gaps;
mod server;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use self::api::Api;
use self::archive::Archive;
use self::server::Server;
use crate::detect::RuleConfig;
use crate::run::Processing;
use crate::sys::exit::Done;
use crate::sys::signals::{self, Stop};
use crate::sys::stdout::write_stdout;

pub struct UiConfig {
    pub inputs: Vec<PathBuf>,
    /// Its selectors are the scope, which the page can only narrow.
    pub processing: Processing,
    pub rules: RuleConfig,
    pub baseline: Vec<PathBuf>,
    pub port: Option<u16>,
    pub opens_browser: bool,
}

/// Serves until a signal comes.
pub fn run(config: UiConfig) -> Result<Done> {
    // A closed terminal ends it too, so that the converted logs do not stay behind.
    let (stop, mut folder) = (Stop::default(), tempfile::Builder::new());
    let stopper = stop.clone();
    signals::listen(move |_| stopper.set())?;
    folder.prefix("audit-proc-ui-").permissions(Permissions::from_mode(0o700));
    let folder = folder.tempdir().context("cannot make a temporary folder; set TMPDIR")?;

    let archive = Archive::open(&config.inputs, &config.processing, folder.path())?;
    let api = Api::new(archive.clone(), config.rules, config.baseline)?;
    let server = Server::start(config.port, Arc::new(api))?;
    write_stdout(format!("{}\n", server.address()).as_bytes())?;
    tracing::info!("open that address in a browser; Ctrl-C ends this");
    if config.opens_browser {
        desktop::open(server.address(), folder.path());
    }

    while !stop.wait(std::time::Duration::MAX) {}
    server.stop();
    let done = archive.close();
    folder.close().context("cannot remove the temporary folder")?;
    done
}
