//! The guests that the end-to-end tests load from files.

/// Each guest's name and component.
pub static POLICIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/policies.rs"));
