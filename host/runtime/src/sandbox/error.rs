//! Converts the errors of Wasmtime, the matcher and guests into the runtime's errors.

use anyhow::anyhow;
use varco_matcher::FindError;
use wasmtime::{Trap, WasmBacktrace};

use crate::failure::{Failure, FailureKind};

/// The error that a policy's `configure` returned.
#[derive(Debug, thiserror::Error)]
#[error("invalid settings: {message}")]
pub struct InvalidSettings {
    /// By convention, it begins with the setting's path, as in `rules[0].when: `.
    pub message: String,
    /// The JSON Schema from the policy's `describe`.
    pub schema: String,
}

/// Returns a function that prefixes a Wasmtime error and its causes with `context`.
pub fn add_context(context: &str) -> impl Fn(wasmtime::Error) -> anyhow::Error {
    move |error| anyhow!("{context}: {error:#}")
}

/// Includes the guest's output, which is safe to show because a load passes it no user content.
pub fn convert_load_failure(failure: Failure) -> anyhow::Error {
    if failure.output.is_empty() {
        anyhow!("initialization failed: {failure}")
    } else {
        anyhow!("initialization failed: {failure}\n{}", failure.output)
    }
}

impl From<FindError> for Failure {
    fn from(error: FindError) -> Self {
        let kind = match error {
            FindError::TooManyMatches => FailureKind::TooLarge,
            FindError::GaveUp => FailureKind::Trap,
        };
        kind.with_detail(error.to_string())
    }
}

impl From<wasmtime::Error> for Failure {
    fn from(error: wasmtime::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        let mut failure = classify_trap(&error);
        // The backtrace of a stripped component has only offsets, and is omitted.
        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>()
            && backtrace.frames().iter().any(|frame| frame.func_name().is_some())
        {
            failure.output = backtrace.to_string();
        }
        failure
    }
}

fn classify_trap(error: &wasmtime::Error) -> Failure {
    let cause = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => {
            FailureKind::Stack.with_detail("the policy overflowed its stack")
        }
        Some(Trap::UnreachableCodeReached) => FailureKind::Trap.with_detail("the policy panicked"),
        Some(Trap::MemoryOutOfBounds) => FailureKind::Trap
            .with_detail("the policy overflowed its stack, or accessed memory out of bounds"),
        // Wasmtime does not export this error's type, so only its text identifies it.
        _ if cause.contains("fuel allocated for hostcalls") => FailureKind::InvalidVerdict
            .with_detail("the policy passed more data to the host than its transfer limit"),
        _ => FailureKind::Trap.with_detail(format!("the sandbox stopped the policy: {cause}")),
    }
}
