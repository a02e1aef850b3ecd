use super::Done;

#[derive(clap::Args)]
pub struct Serve {}

impl Serve {
    pub fn run(self) -> anyhow::Result<Done> {
        todo!()
    }
}
