//! Turns a panic of the parquet crate into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};

/// The parquet crate may panic at damage that no checksum has caught, in a file that has none.
/// That is bad input like any other, so the panic's own message is not printed.
pub fn panic_as_error<T, E: Into<anyhow::Error>>(
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                print(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    decoded.map_err(|_| anyhow!("the decoder gave up"))?.map_err(Into::into)
}
