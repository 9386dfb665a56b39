//! The errors of a policy check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::StoreError;

/// An error that prevented a verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{detail}")]
pub struct Failure {
    /// The machine-readable category.
    pub kind: FailureKind,
    /// The cause, for the operator.
    pub detail: String,
    /// The policy's output, with any panic message and backtrace. It may quote the event, so it is
    /// not serialized, and is logged at debug level only.
    #[serde(skip)]
    pub output: String,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The policy exceeded its CPU time limit.
    Timeout,
    /// The policy exceeded its memory limit.
    Memory,
    /// The policy overflowed its stack.
    Stack,
    /// The policy panicked, or attempted an operation that the sandbox forbids.
    Trap,
    /// The policy's verdict was too large or malformed.
    InvalidVerdict,
    /// The edits did not converge. Blocks regardless of `on_error`.
    Unsettled,
    /// A fact source or a model failed or timed out.
    Dependency,
    /// The store is unavailable, full or unusable.
    Store,
    /// A model call would exceed a budget. Blocks regardless of `on_error`.
    Budget,
    /// An approval cannot be created or consumed.
    Approval,
    /// The policy returned an error.
    Reported,
    /// The host is at capacity, as when no instance slot is free. Blocks regardless of `on_error`.
    Overload,
    /// The event exceeds a size or nesting limit. Blocks regardless of `on_error`.
    TooLarge,
    /// The content is in a format that no policy can read.
    Unreadable,
    /// A tool call contains a placeholder that cannot be restored for that tool.
    Placeholder,
}

impl FailureKind {
    /// Creates a failure of this kind, with `detail` as its cause.
    pub fn with_detail(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into(), output: String::new() }
    }

    /// Whether a retry of the same event might succeed.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Store | Self::Overload | Self::Dependency | Self::Budget)
    }

    /// Whether the failure overrides `on_error = "allow"`, because a caller can trigger it at will.
    pub(crate) fn always_blocks(self) -> bool {
        matches!(self, Self::Overload | Self::TooLarge | Self::Unsettled | Self::Budget)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            // Callers can fill a store, so a full store must not bypass a policy that fails open.
            StoreError::Full(_) => FailureKind::Overload,
            _ => FailureKind::Store,
        };
        kind.with_detail(error.to_string())
    }
}
