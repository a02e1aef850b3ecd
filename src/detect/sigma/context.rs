//! What the reading of one Sigma document draws on and adds to.

use crate::detect::falco::FalcoDefinitions;
use crate::detect::problems::RulePlace;
use crate::diagnostic::Diagnostic;
use crate::field::Field;
use crate::select::condition::Tests;

pub struct SigmaContext<'c> {
    pub file: &'c RulePlace,
    pub tests: &'c mut Tests,
    pub problems: Vec<Diagnostic>,
    /// Its lists are the values of Sigma's placeholders.
    pub falco: &'c FalcoDefinitions,
}

impl SigmaContext<'_> {
    /// Sigma's fields are free, as log shippers add their own. So an unknown one is only a warning.
    pub fn field(&mut self, name: &str, place: &RulePlace) -> Result<Field, String> {
        let (field, why_never) = Field::named_leniently(name, &mut self.tests.paths)?;
        self.problems.extend(why_never.map(|cause| place.warning(cause)));
        Ok(field)
    }
}
