//! The events and verdicts of `wit/policy.wit` as plain Rust, shared by the host and the guest SDK
//! so that a policy reads the same in a `.wasm` file, in a unit test and as a closure.

mod capabilities;
mod decode;
mod edits;
mod event;
mod invisible;
mod json;
mod layer;
mod message;
mod pattern;
mod texts;
mod truncate;
mod verdict;
mod wit_conversions;

pub use capabilities::{Claim, Date, Excess, Period, Question, Scope, Window};
pub use decode::{
    Decoded, DecodedTexts, can_continue_escape, can_start_escape, list_folded_ranges,
};
pub use edits::{merge, splice};
pub use event::{Caller, Event, Facts, Labels, Tool};
pub use invisible::INVISIBLE;
pub use json::Json;
pub use layer::Layer;
pub use message::Message;
pub use pattern::{Match, Pattern, Streaming};
pub use texts::{Step, Text, TextKind, replace_texts, walk};
pub use truncate::{head, tail};
pub use verdict::{Decider, Edit, Finding, Outcome, Span, Verdict};
