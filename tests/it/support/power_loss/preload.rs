//! A library for `LD_PRELOAD`, and no module of the tests: they compile it with `rustc`. Below
//! `POWER_LOSS_ROOT`, it replaces each sync with a snapshot, and makes calls fail on request.

mod journal;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
    safe fn _exit(status: c_int) -> !;
}

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

thread_local! {
    /// The library's own writes come back to it.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The syncs so far. The lock also keeps snapshots in order.
static SYNCS: Mutex<u64> = Mutex::new(0);

/// Returns what the call is to return, or `None` if it is to go to the C library.
fn intercept(call: &str, descriptor: c_int) -> Option<c_int> {
    if INSIDE.replace(true) {
        return None;
    }
    let result = handle(call, &PathBuf::from(format!("/proc/self/fd/{descriptor}")));
    INSIDE.set(false);
    result
}

fn handle(call: &str, link: &Path) -> Option<c_int> {
    let path = fs::read_link(link).ok()?;
    let path = path.strip_prefix(env::var_os("POWER_LOSS_ROOT")?).ok()?.to_string_lossy();
    let journal = PathBuf::from(env::var_os("POWER_LOSS_JOURNAL")?);
    if let Some(errno) = fault(&journal, call, &path) {
        // SAFETY: the C library gives each thread a valid place for its errno.
        unsafe { *__errno_location() = errno };
        return Some(if errno == 0 { 0 } else { -1 });
    }
    if call != "sync" {
        return None;
    }
    if fault(&journal, "slow", &path).is_some() {
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    let mut syncs = SYNCS.lock().unwrap();
    *syncs += 1;
    if env::var("POWER_LOSS_AT_SYNC") == Ok(syncs.to_string()) {
        _exit(99);
    }
    journal::record(&journal, link).unwrap();
    Some(0)
}

fn fault(journal: &Path, call: &str, path: &str) -> Option<c_int> {
    let fault = fs::read_to_string(journal.join(journal::FAULT_FILE)).ok()?;
    let (errno, part) = fault.strip_prefix(call)?.trim_start().split_once(' ')?;
    errno.parse().ok().filter(|_| path.contains(part))
}

macro_rules! wrap {
    ($call:literal, $name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(descriptor: c_int, $($argument: $kind),*) -> $result {
            if let Some(result) = intercept($call, descriptor) {
                return result as $result;
            }
            // SAFETY: the next function of this name is the C library's, with this signature.
            unsafe {
                let next = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                let next: extern "C" fn(c_int, $($kind),*) -> $result = std::mem::transmute(next);
                next(descriptor, $($argument),*)
            }
        }
    };
}

wrap!("sync", fsync() -> c_int);
wrap!("sync", fdatasync() -> c_int);
wrap!("write", write(bytes: *const c_void, length: usize) -> isize);
wrap!("write", writev(parts: *const c_void, count: c_int) -> isize);
wrap!("write", pwrite64(bytes: *const c_void, length: usize, offset: i64) -> isize);
