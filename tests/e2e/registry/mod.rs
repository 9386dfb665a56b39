//! Policies and bundles in OCI registries, with Debian's `docker-registry` and with `oras`.

mod authentication;
mod bundles;
mod faults;
mod fleet;
mod manual;
pub mod node;
mod policies;
mod restrictions;
pub mod support;
