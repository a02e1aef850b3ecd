//! The state that is shared while one Sigma document is read.

use crate::detect::falco::FalcoDefinitions;
use crate::detect::problems::RulePlace;
use crate::diagnostic::Diagnostic;
use crate::field::Field;
use crate::select::condition::Tests;

pub struct SigmaContext<'c> {
    pub file: &'c RulePlace,
    pub tests: &'c mut Tests,
    pub problems: Vec<Diagnostic>,
    /// Falco's lists supply the values of Sigma's placeholders.
    pub falco: &'c FalcoDefinitions,
}

impl SigmaContext<'_> {
    /// Looks up a field. An unknown name is only a warning, since log shippers add fields.
    pub fn field(&mut self, name: &str, place: &RulePlace) -> Result<Field, String> {
        let (field, why_never) = Field::named_leniently(name, &mut self.tests.paths)?;
        self.problems.extend(why_never.map(|cause| place.warning(cause)));
        Ok(field)
    }
}
