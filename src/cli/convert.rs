use super::Done;

#[derive(clap::Args)]
pub struct Convert {}

impl Convert {
    pub fn run(self) -> anyhow::Result<Done> {
        todo!()
    }
}
