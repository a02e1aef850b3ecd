//! Where a dataset is kept. Keys are paths within it, with `/` between their parts.

mod local;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use local::LocalStore;

/// The folder for files that are not published yet. Engines skip names that start with `_`.
pub const STAGING: &str = "_staging";

/// Nothing here overwrites, and every change can be repeated after a crash or a lost reply.
pub trait Store: Send + Sync {
    /// The folder or URL, for messages.
    fn name(&self) -> String;

    /// The dataset's own [`STAGING`] folder, if it is on a file system.
    fn local_staging(&self) -> Result<Option<PathBuf>>;

    /// Makes a local file the object `key`, unless that exists, and removes the local file.
    fn move_in(&self, file: &Path, key: &str) -> Result<()>;
}
