use super::Done;

#[derive(clap::Args)]
pub struct Tail {}

impl Tail {
    pub fn run(self) -> anyhow::Result<Done> {
        todo!()
    }
}
