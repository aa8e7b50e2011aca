//! Keeps signals from ending the process while it has a file half written.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

/// Whether a signal may take effect at once, and the last that has arrived.
static STATE: LazyLock<(Arc<AtomicBool>, Arc<AtomicUsize>)> = LazyLock::new(|| {
    let (is_idle, arrived) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, arrived.clone(), signal as usize).ok();
        flag::register_conditional_default(signal, is_idle.clone()).ok();
    }
    // With a handler, a file that grows past its limit is an error like a full disk.
    flag::register(SIGXFSZ, Arc::default()).ok();
    (is_idle, arrived)
});

/// An interrupt during `work` takes effect when it is done.
pub fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let (is_idle, arrived) = &*STATE;
    is_idle.store(false, Ordering::SeqCst);
    let result = work();
    is_idle.store(true, Ordering::SeqCst);
    if let signal @ 1.. = arrived.load(Ordering::SeqCst) {
        low_level::emulate_default_handler(signal as i32).ok();
    }
    result
}
