use super::Done;

#[derive(clap::Args)]
pub struct Report {}

impl Report {
    pub fn run(self) -> anyhow::Result<Done> {
        todo!()
    }
}
