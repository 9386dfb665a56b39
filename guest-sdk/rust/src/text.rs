//! Decoding, word splitting and regex construction.

pub use varco_contract::{Decoded, INVISIBLE, head, tail};

pub use crate::decoded_event::Plain;
pub use crate::text_utils::{any_of, around, class, runs, words};
