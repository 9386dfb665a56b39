//! Tests of `varco hook`. `agents` runs the real agents; the others play their part.

mod agents;
mod approvals;
mod claude_history;
mod conversation;
mod failures;
mod forks;
mod install;
mod protocol;
mod remote;
mod session;
