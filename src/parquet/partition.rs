//! The columns that an engine has moved out of a file, into folders such as `verb=get/`.

use percent_encoding::percent_decode_str;

use super::schema::COLUMNS;

/// How Hive, Spark and DuckDB name the folder of a null. DuckDB once used the second.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// The value that every row has, for each column that a path names.
#[derive(Debug, Default, Clone)]
pub struct PartitionValues(Vec<(usize, Option<Vec<u8>>)>);

impl PartitionValues {
    /// The innermost folder counts. A list or a map has no text that could be read back.
    pub fn of_path(path: &str) -> Self {
        let of_folder = |folder: &str| {
            let (name, value) = folder.split_once('=')?;
            let column = COLUMNS.iter().position(|it| it.name == name && !it.shape.is_nested())?;
            Some((column, (!NULLS.contains(&value)).then(|| percent_decode_str(value).collect())))
        };
        Self(path.rsplit('/').skip(1).filter_map(of_folder).collect())
    }

    /// `None` if the path does not name the column, and `Some(None)` if its value is null.
    pub(super) fn get(&self, column: usize) -> Option<Option<&[u8]>> {
        self.0.iter().find(|(named, _)| *named == column).map(|(_, value)| value.as_deref())
    }
}
