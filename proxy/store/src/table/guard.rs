//! Keeps a panic in the Parquet library from ending the process.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// The decoder trusts some lengths that a damaged file gets wrong. Such a panic is no bug of ours,
/// so it is not printed.
pub(super) fn guarded<T>(step: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |it| {
            if !IS_GUARDED.get() {
                usual(it);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(step));
    IS_GUARDED.set(was_guarded);
    result.unwrap_or_else(|_| Err(io::Error::other("damaged Parquet data")))
}
