//! Arithmetic on counts that several commands share.

/// Formats `part` as a share of `whole`, as in `12.5%`.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Implements `+=` for a struct by adding each field. It does not compile if a field is left out.
macro_rules! add_by_field {
    ($name:ident { $($field:ident),+ }) => {
        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, Self { $($field),+ }: Self) {
                $(self.$field += $field;)+
            }
        }
    };
}
pub(super) use add_by_field;
