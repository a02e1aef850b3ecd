//! A disk that can lose power, fill up or fail. A killed process proves nothing about syncs, since
//! the kernel keeps what it wrote. Here a preloaded library notes what the real program syncs, and
//! all else can then be thrown away.
//!
//! ```text
//! let disk = Disk::new(&folder.path(""));
//! let running = Running::start(disk.attach(&mut folder.command(&[...])));
//! running.kill();
//! disk.lose_power(Loss::NamesAndData);
//! ```

mod journal;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// What a power loss takes of all that was not synced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// All that POSIX allows: each folder has the entries, and each file the content, of its own
    /// last sync.
    NamesAndData,
    /// Every new name, rename and removal has reached the disk, but no content has.
    Data,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// Writes fail with `ENOSPC`.
    Full,
    /// Syncs fail with `EIO`.
    SyncFails,
    /// Syncs succeed and do nothing, as if the program lacked them. A test must then fail.
    SyncIgnored,
    /// Syncs take so long that those of other threads overtake them.
    SyncSlow,
}

pub struct Disk {
    root: PathBuf,
    journal: tempfile::TempDir,
}

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/support/power_loss/preload.rs");
    let build = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=debuginfo", "--out-dir"]);
    assert!(rustc.arg(build.path()).arg(source).status().unwrap().success());
    // By a rename, as another run of the tests may have the old one loaded.
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libpower_loss.so");
    fs::rename(build.path().join("libpreload.so"), &library).unwrap();
    library
});

impl Disk {
    /// `root` is a folder in the temporary folder's file system. What it holds now is safe.
    pub fn new(root: &Path) -> Self {
        let disk =
            Self { root: root.canonicalize().unwrap(), journal: tempfile::tempdir().unwrap() };
        disk.sync_everything();
        disk
    }

    pub fn attach<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command
            .env("LD_PRELOAD", &*LIBRARY)
            .env("POWER_LOSS_ROOT", &self.root)
            .env("POWER_LOSS_JOURNAL", self.journal.path())
    }

    /// The program ends with status 99 in place of its sync number `count`, counted from 1.
    pub fn attach_until_sync<'c>(&self, command: &'c mut Command, count: u64) -> &'c mut Command {
        self.attach(command).env("POWER_LOSS_AT_SYNC", count.to_string())
    }

    /// Syncs a file or folder on behalf of the test.
    pub fn sync(&self, path: &Path) {
        journal::record(self.journal.path(), path).unwrap();
    }

    fn sync_everything(&self) {
        for entry in walkdir::WalkDir::new(&self.root) {
            self.sync(entry.unwrap().path());
        }
    }

    /// From now on the fault strikes every path below the root that has `part` in it.
    pub fn inject(&self, fault: Fault, part: &str) {
        let call = match fault {
            Fault::Full => "write 28",
            Fault::SyncFails => "sync 5",
            Fault::SyncIgnored => "sync 0",
            Fault::SyncSlow => "slow 0",
        };
        let next = self.journal.path().join("next-fault");
        fs::write(&next, format!("{call} {part}")).unwrap();
        fs::rename(next, self.journal.path().join(journal::FAULT_FILE)).unwrap();
    }

    pub fn heal(&self) {
        fs::remove_file(self.journal.path().join(journal::FAULT_FILE)).unwrap();
    }

    /// Leaves the tree as the next boot would find it, with no fault. The program must have ended.
    pub fn lose_power(&self, loss: Loss) {
        let mut survivors = Vec::new();
        let root = journal::snapshot_name(&self.root.metadata().unwrap());
        self.collect(&self.root, &root, loss, &mut survivors);
        clear(&self.root);
        clear(self.journal.path());
        for (path, content) in survivors {
            content.map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        self.sync_everything();
    }

    /// Adds what survives in a folder: each path, with its content unless it is a folder.
    fn collect(&self, folder: &Path, snapshot: &str, loss: Loss, into: &mut Vec<Survivor>) {
        for (snapshot, path) in self.entries(folder, snapshot, loss) {
            if snapshot.starts_with("folder") {
                into.push((path.clone(), None));
                self.collect(&path, &snapshot, loss, into);
            } else {
                into.push((path, Some(self.synced(&snapshot))));
            }
        }
    }

    fn entries(&self, folder: &Path, snapshot: &str, loss: Loss) -> Vec<(String, PathBuf)> {
        if loss == Loss::Data {
            let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let named = |path: PathBuf| (journal::snapshot_name(&path.metadata().unwrap()), path);
            return entries.map(named).collect();
        }
        let lines = String::from_utf8(self.synced(snapshot)).unwrap();
        let entries = lines.lines().map(|line| line.split_once(' ').unwrap());
        entries.map(|(snapshot, name)| (snapshot.to_owned(), folder.join(name))).collect()
    }

    /// What was never synced is empty.
    fn synced(&self, snapshot: &str) -> Vec<u8> {
        fs::read(self.journal.path().join(snapshot)).unwrap_or_default()
    }
}

type Survivor = (PathBuf, Option<Vec<u8>>);

fn clear(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }
}

#[test]
fn only_what_the_program_synced_survives() {
    use super::{Folder, dataset, numbered, run_command};

    let survivor = |loss, ignored| {
        let folder = Folder::new();
        folder.write("in.log", numbered(0..3));
        let disk = Disk::new(&folder.path(""));
        disk.inject(Fault::SyncIgnored, ignored);
        let mut convert = folder.command(&["convert", "in.log", "--output", "out/a.parquet"]);
        run_command(disk.attach(&mut convert), b"").exits(0);
        assert_eq!(dataset::numbers(&folder.path("out")), [0, 1, 2]);
        disk.lose_power(loss);
        fs::read(folder.path("out/a.parquet")).ok().map(|bytes| bytes.ends_with(b"PAR1"))
    };
    assert_eq!(survivor(Loss::NamesAndData, "nothing"), Some(true));
    assert_eq!(survivor(Loss::NamesAndData, ".part"), Some(false));
    assert_eq!(survivor(Loss::NamesAndData, "out"), None);
    assert_eq!(survivor(Loss::Data, "out"), Some(false));
}
