//! The extension module `varco._native`. The Python files in `varco/` are its public API, and
//! `varco/_native.pyi` declares its types.
//!
//! A method that may wait returns an [`operation::Operation`], which the calling Python thread
//! polls with the GIL released. So one implementation serves the sync and the asyncio API, and a
//! check that does not wait never leaves its thread.

mod agent;
mod approvals;
mod callback;
mod conversion;
mod decision;
mod errors;
mod gil;
mod guard;
mod interaction;
mod logging;
mod operation;
mod process;
mod session;

/// The native part of the `varco` package.
#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::guard::load_guard;
    #[pymodule_export]
    use crate::logging::{receive_log_record, stop_logging};
    #[pymodule_export]
    use crate::operation::Notifier;
    #[pymodule_export]
    use crate::process::{is_inherited, is_started};
}
