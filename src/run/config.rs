//! What `tail` and `serve` are asked to do, from flags or from a file.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::destination::{DatasetConfig, Destination};
use super::processing::Processing;
use crate::dataset::manifest::{Command, SigningKey};
use crate::detect::RuleConfig;
use crate::input::spool::WhenBehind;
use crate::output::Style;
use crate::output::alerts::{AlertFormat, Detection};
use crate::output::http::{HttpConfig, Receiver};
use crate::pipeline::RouteConfig;

pub struct LiveConfig {
    /// Either one without a name, or any number with names.
    pub outputs: Vec<OutputConfig>,
    /// Applies to all outputs.
    pub processing: Processing,
    pub state_dir: Option<PathBuf>,
    pub metrics_listen: Option<SocketAddr>,
    /// The named output that a position passes to or from, when `--config` comes or goes.
    pub take_over: Option<String>,
    /// Committed files, and datasets with such files, that the user has given up.
    pub abandon: Vec<String>,
}

pub struct OutputConfig {
    pub name: Option<String>,
    pub destination: Destination,
    /// Narrows what [`LiveConfig::processing`] keeps.
    pub processing: Processing,
    pub when_behind: Option<WhenBehind>,
    /// With this, it gets alerts in the place of events.
    pub detect: Option<(RuleConfig, AlertFormat)>,
    pub style: Style,
    pub http: HttpConfig,
    pub dataset: DatasetConfig,
    pub flush_interval: Duration,
    pub manifest_interval: Duration,
    pub max_unpublished: u64,
}

impl LiveConfig {
    pub fn has_names(&self) -> bool {
        self.outputs.iter().any(|output| output.name.is_some())
    }

    /// The output that metrics without an `output` label describe: the first dataset, if any.
    pub fn main_output(&self) -> usize {
        self.outputs.iter().position(|output| output.destination.is_dataset()).unwrap_or(0)
    }

    /// Whether `output` gets events without their credentials. Its own word counts, unless the
    /// command line asks for redaction.
    pub fn redacts_for(&self, output: &OutputConfig) -> bool {
        let common = &self.processing.route;
        common.asks_for_redaction() || output.processing.route.redact.unwrap_or(common.redacts())
    }

    /// What is done to events before they part for the outputs.
    pub(super) fn common_processing(&self, command: Command) -> Processing {
        let redacts = match command {
            // The spool holds no credential that none of the outputs gets.
            Command::Serve => self.outputs.iter().all(|output| self.redacts_for(output)),
            // Selectors and rules see an event as it came, so redaction is an output's last step.
            _ => !self.has_names() && self.outputs[0].detect.is_none(),
        };
        if redacts && self.redacts_for(&self.outputs[0]) {
            let route = RouteConfig { redact: Some(true), ..self.processing.route.clone() };
            Processing { route, ..self.processing.clone() }
        } else {
            self.processing.without_redaction()
        }
    }

    /// What is left for `output` to do after [`Self::common_processing`].
    pub(super) fn own_route(&self, output: &OutputConfig, command: Command) -> RouteConfig {
        let mut route = output.processing.route.clone();
        let is_redacted = self.common_processing(command).route.redacts();
        if !is_redacted {
            route.redact_patterns.extend_from_slice(&self.processing.route.redact_patterns);
        }
        let has_more_to_remove = !is_redacted || !route.redact_patterns.is_empty();
        // An alert is redacted when it is raised.
        if has_more_to_remove && self.redacts_for(output) && output.detect.is_none() {
            RouteConfig { redact: Some(true), ..route }
        } else {
            route.without_redaction()
        }
    }

    /// Reads every file that a start would read, but opens no state and no connection.
    pub fn check(&self) -> Result<()> {
        self.processing.processor()?;
        for output in &self.outputs {
            output.check_destination()?;
            output.processing.processor()?;
            output.detection(&self.processing)?;
        }
        Ok(())
    }
}

impl OutputConfig {
    /// Its name in metrics and messages.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    pub fn when_behind(&self) -> WhenBehind {
        let default =
            if self.destination.is_dataset() { WhenBehind::Block } else { WhenBehind::Skip };
        self.when_behind.unwrap_or(default)
    }

    /// Loads its rules, if it detects. `common` is what applies to all outputs.
    pub fn detection(&self, common: &Processing) -> Result<Option<Arc<Detection>>> {
        let patterns = [common, &self.processing].map(|it| &it.route.redact_patterns[..]).concat();
        let load = |(rules, format): &(RuleConfig, AlertFormat)| {
            Detection::load(rules, &patterns, *format)
        };
        self.detect.as_ref().map(load).transpose()
    }

    pub fn signing_key(&self) -> Result<Option<SigningKey>> {
        self.dataset.sign_key.as_deref().map(SigningKey::load).transpose()
    }

    pub fn check_destination(&self) -> Result<()> {
        match &self.destination {
            Destination::Stdout | Destination::Folder(_) => {}
            Destination::S3(url) => crate::storage::s3::Bucket::new(url).map(drop)?,
            Destination::Http(url) => Receiver::open(url, &self.http).map(drop)?,
            Destination::File(path) => {
                bail!(
                    "{} would be one file, which only `convert` writes; name a folder",
                    path.display()
                )
            }
        }
        let is_dataset = self.destination.is_dataset();
        ensure!(
            !is_dataset || self.when_behind() == WhenBehind::Block,
            "a dataset gets every event, so when-behind cannot be skip"
        );
        ensure!(
            !is_dataset || self.detect.is_none(),
            "a dataset holds events, so detect needs stdout or a URL; for both, use --config"
        );
        ensure!(
            self.signing_key()?.is_none() || is_dataset,
            "sign-key signs a dataset's manifest, and this output is no dataset"
        );
        Ok(())
    }
}
