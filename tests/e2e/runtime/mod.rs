//! Loading, sandboxing and evaluating policies.

mod baseline_compiler;
mod chain;
mod code_cache;
mod edits;
mod facts;
mod inference;
mod loading;
mod process_start;
mod reload;
mod sandbox;
mod snapshots;
mod streaming;
mod trust;
mod wit_contract;
