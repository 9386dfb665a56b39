//! The `varco` crate as a library.

mod features;
mod guard;
mod logging;
mod python;
