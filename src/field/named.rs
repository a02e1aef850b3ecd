//! A field of `--columns` or `--by`, whose values make one cell of a table.

use std::sync::Arc;

use super::table::ValueType;
use super::{BodyPaths, Field, FieldReader, Parts};
use crate::event::Event;

#[derive(Debug, Clone)]
pub struct NamedField {
    name: String,
    field: Field,
    paths: Arc<BodyPaths>,
}

impl NamedField {
    pub fn parse(name: &str) -> Result<Self, String> {
        let (name, mut paths) = (name.trim(), BodyPaths::default());
        let field = Field::named(name, &mut paths).map_err(|error| error.cause)?;
        Ok(Self { name: name.to_owned(), field, paths: paths.into() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn parts(&self) -> Parts {
        self.field.parts()
    }

    pub fn kept_name(&self) -> Option<&'static str> {
        self.field.kept_name()
    }

    /// Whether it is `second`, `minute`, `hour` or `day`, by which rows are put in the order of time.
    pub fn is_period(&self) -> bool {
        self.field.value_type() == Some(ValueType::Time) && self.name != "time"
    }

    /// The text of the cell, which is empty where the event has no such value.
    pub fn text(&self, event: &Event, cluster: Option<&str>) -> String {
        let mut bytes = Vec::with_capacity(64);
        self.write(&mut bytes, event, cluster);
        String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
    }

    /// Appends the bytes of [`Self::text`], which need not be UTF-8 yet.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, event: &Event, cluster: Option<&str>) {
        FieldReader::new(event, cluster, &self.paths).write_cell(&self.field, out);
    }
}
