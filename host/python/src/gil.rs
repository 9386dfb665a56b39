//! Releases the GIL around work that may take only microseconds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pyo3::Python;

/// Longer than the Python code between two checks of a loop, and shorter than a thread's wake-up.
const MAX_SPIN_TIME: Duration = Duration::from_micros(5);

/// Whether a thread has returned from [`run_detached`] since one last entered it, and so probably
/// holds the GIL. It is only a hint.
static IS_GIL_CLAIMED: AtomicBool = AtomicBool::new(false);

/// Runs `work` without the GIL.
///
/// A thread that finds the GIL locked sleeps, and waking it takes longer than a short check. So
/// this first spins briefly, in case the holder is about to start a check of its own.
pub fn run_detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| {
        IS_GIL_CLAIMED.store(false, Ordering::Relaxed);
        let result = work();
        if !try_claim_gil() {
            let deadline = Instant::now() + MAX_SPIN_TIME;
            while !try_claim_gil() && Instant::now() < deadline {
                std::hint::spin_loop();
            }
        }
        result
    })
}

fn try_claim_gil() -> bool {
    !IS_GIL_CLAIMED.load(Ordering::Relaxed) && !IS_GIL_CLAIMED.swap(true, Ordering::Relaxed)
}
