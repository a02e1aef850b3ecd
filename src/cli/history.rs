//! `audit-proc history`.

use crate::run::Done;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct History {}

impl History {
    pub fn run(self) -> anyhow::Result<Done> {
        anyhow::bail!("`history` is not built yet")
    }
}
