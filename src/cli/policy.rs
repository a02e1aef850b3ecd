use super::Done;

#[derive(clap::Args)]
pub struct Policy {}

impl Policy {
    pub fn run(self) -> anyhow::Result<Done> {
        todo!()
    }
}
