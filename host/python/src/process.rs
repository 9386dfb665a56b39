//! The Tokio runtime of this process, and the state that a forked child must not use.
//!
//! A child has none of its parent's threads, and inherits its locks, SQLite's lock table and the
//! state of random number generators. So it never runs this copy of the library:
//! `varco/_library.py` loads another copy, which has its own statics.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::errors::ClosedError;
use crate::logging::install_subscriber;

/// The workers drive timers, I/O and background jobs. Checks run on Python's threads.
const WORKER_COUNT: usize = 2;

static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
static IS_INHERITED: AtomicBool = AtomicBool::new(false);

/// Returns whether this process or an ancestor has started the runtime.
#[pyfunction]
pub fn is_started() -> bool {
    RUNTIME.get().is_some()
}

/// Returns whether this process was forked after the runtime started.
#[pyfunction]
pub fn is_inherited() -> bool {
    IS_INHERITED.load(Ordering::Relaxed)
}

/// Returns the runtime, which starts on first use.
pub fn get_runtime() -> PyResult<&'static Runtime> {
    reject_inherited_state()?;
    let result = RUNTIME.get_or_init(start_runtime).as_ref();
    result.map_err(|error| PyOSError::new_err(format!("cannot start Varco's threads: {error}")))
}

fn reject_inherited_state() -> PyResult<()> {
    if is_inherited() {
        let message = "the interaction belongs to the parent process; begin another after a fork";
        return Err(ClosedError::new_err(message));
    }
    Ok(())
}

fn start_runtime() -> std::io::Result<Runtime> {
    register_fork_handler()?;
    install_subscriber();
    Builder::new_multi_thread()
        .worker_threads(WORKER_COUNT)
        .thread_name("varco")
        .enable_all()
        .build()
}

#[expect(unsafe_code, reason = "`os.register_at_fork` misses a fork by C code, as in uWSGI")]
fn register_fork_handler() -> std::io::Result<()> {
    extern "C" fn mark_inherited() {
        IS_INHERITED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler is async-signal-safe, and Python never unloads an extension module.
    match unsafe { libc::pthread_atfork(None, None, Some(mark_inherited)) } {
        0 => Ok(()),
        code => Err(std::io::Error::from_raw_os_error(code)),
    }
}

/// A value that only the process that created it may use or drop.
pub struct ProcessLocal<T>(Option<T>);

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> PyResult<&T> {
        reject_inherited_state()?;
        self.0.as_ref().ok_or_else(|| ClosedError::new_err("the value was dropped"))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        if is_inherited() {
            // A destructor could submit an audit record twice, or close the parent's connections.
            std::mem::forget(value);
        } else if let Some(Ok(runtime)) = RUNTIME.get() {
            // Destructors spawn tasks.
            let _context = runtime.enter();
            drop(value);
        }
    }
}
