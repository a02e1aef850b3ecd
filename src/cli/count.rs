//! `audit-proc count`.

use crate::run::Done;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Count {}

impl Count {
    pub fn run(self) -> anyhow::Result<Done> {
        anyhow::bail!("`count` is not built yet")
    }
}
