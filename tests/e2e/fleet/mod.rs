//! The case gate, required policies, and the status of the nodes on one store.

mod case_gate;
mod required;
mod status;
