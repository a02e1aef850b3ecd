//! The program's exit status.

/// The result of a command that did not fail: exit status 0 or 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Clean,
    /// Records were rejected, or a policy has findings.
    WithFindings,
}

pub const EXIT_FAILED: u8 = 2;
