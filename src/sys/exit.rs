//! The program's exit status.

/// How a command ended that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Clean,
    /// Records were rejected, or a policy has findings.
    WithFindings,
}

pub const EXIT_FAILED: u8 = 2;
