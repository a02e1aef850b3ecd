//! What a report is of.

/// The inputs and selectors as the user gave them, so that a reader knows what the report cannot
/// show.
#[derive(Debug, Default)]
pub struct ReportScope {
    /// The inputs' names, where `-` is stdin.
    pub inputs: Vec<String>,
    /// The number of files and objects that the inputs stood for.
    pub files: usize,
    /// Each selector as it would be typed, as in `--user alice`. `--policy` and `--redact` are
    /// among them.
    pub selectors: Vec<String>,
}
