use crate::select::Selectors;

#[derive(clap::Args)]
pub struct SelectorArgs {}

impl SelectorArgs {
    pub fn resolve(&self) -> anyhow::Result<Selectors> {
        Ok(Selectors::default())
    }
}
