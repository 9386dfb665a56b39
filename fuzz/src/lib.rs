//! What the fuzz targets share. `make fuzz` runs them.

mod guards;
mod json_mutator;
mod texts;

pub use guards::{block_on, load_guard, load_marker_guard};
pub use json_mutator::mutate_json_lines;
pub use texts::{BLOCKED_MARKER, REDACTED_MARKER, has_marker, split_control_bytes};
