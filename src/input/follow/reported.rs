//! Keeps a file that is passed over from being reported twice.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::input::local_file::FileStamp;
use crate::sys::guard::lock;

/// Whether this file has not been reported yet, going by its inode and size, which a rename leaves
/// alone. The answer holds for the whole process, as each output follows the logs on its own, and
/// opens them again after a failure.
pub fn is_first_report(file: &FileStamp) -> bool {
    static REPORTED: Mutex<BTreeSet<((u64, u64), u64)>> = Mutex::new(BTreeSet::new());
    // Only messages depend on the set, so it stays usable after a panic.
    lock(&REPORTED).insert((file.identity(), file.size))
}
