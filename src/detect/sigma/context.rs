//! What the reading of one Sigma document draws on and adds to.

use crate::detect::falco::Collection;
use crate::detect::problems::Place;
use crate::diagnostic::Diagnostic;
use crate::field::Field;
use crate::select::condition::Tests;

pub struct Context<'c> {
    pub file: Place,
    pub tests: &'c mut Tests,
    pub problems: &'c mut Vec<Diagnostic>,
    /// Its lists are the values of Sigma's placeholders.
    pub falco: &'c Collection,
}

impl Context<'_> {
    /// Sigma's fields are free, as log shippers add their own. So an unknown one is only a warning.
    pub fn field(&mut self, name: &str, place: &Place) -> Result<Field, String> {
        let (field, why_never) = Field::named_leniently(name, &mut self.tests.paths)?;
        self.problems.extend(why_never.map(|cause| place.warning(cause)));
        Ok(field)
    }
}
