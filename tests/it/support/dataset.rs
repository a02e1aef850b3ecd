//! Reads Parquet output with the parquet crate alone.

use std::path::{Path, PathBuf};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use parquet::schema::parser::parse_message_type;

/// Every file under `path` that has a `.parquet` name, in order.
pub fn parquet_files(path: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter().flatten();
    let paths = entries.map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "parquet")).collect()
}

/// One string column of a file or a dataset, with `""` for null.
pub fn column(path: &Path, name: &str) -> Vec<String> {
    let projection = format!("message arrow_schema {{ optional binary {name} (STRING); }}");
    let mut values = Vec::new();
    for file in parquet_files(path) {
        let reader = SerializedFileReader::new(std::fs::File::open(file).unwrap()).unwrap();
        let rows = reader.get_row_iter(Some(parse_message_type(&projection).unwrap())).unwrap();
        values.extend(rows.map(|row| row.unwrap().get_string(0).cloned().unwrap_or_default()));
    }
    values
}

/// The numbers of the numbered events in a file or a dataset, sorted.
pub fn numbers(path: &Path) -> Vec<u64> {
    let mut numbers: Vec<u64> =
        column(path, "audit_id").iter().map(|id| id.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}
