//! The commands of the `varco` binary.

mod authoring;
mod check;
mod demo;
mod eval;
mod explain;
mod jsonl;
mod policy_cases;
mod reproducible_build;
mod validate;
