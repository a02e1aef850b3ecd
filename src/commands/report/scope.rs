//! What a report is of.

/// As the user gave them, so that a reader knows what the report cannot show.
#[derive(Debug, Default)]
pub struct ReportScope {
    /// `-` is stdin.
    pub inputs: Vec<String>,
    /// The files and objects that the inputs stood for.
    pub files: usize,
    /// Each as it would be typed, as in `--user alice`. `--policy` and `--redact` are among them.
    pub selectors: Vec<String>,
}
