//! The arguments and results of the host's clock, counter and model capabilities.

use std::time::Duration;

use serde::Serialize;

/// A day of the Gregorian calendar. Dates are ordered chronologically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are self-explanatory")]
pub struct Date {
    pub year: i16,
    pub month: u8,
    pub day: u8,
}

/// The caller field that a counter is keyed by. Every scope is also keyed by tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the caller's field of that name")]
pub enum Scope {
    User,
    Key,
    Agent,
    Tenant,
}

/// A calendar period, in the operator's time zone. A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the names are self-explanatory")]
pub enum Period {
    Day,
    Week,
    Month,
    Year,
}

/// How long an amount stays in a counter's total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Window {
    /// For this many seconds.
    Seconds(u32),
    /// Until the end of the current period.
    Calendar(Period),
}

/// An amount to add to a counter, if the total stays within a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The counter's name, unique within the policy.
    pub name: String,
    /// The caller field that the counter is keyed by.
    pub scope: Scope,
    /// How long `amount` stays in the total.
    pub window: Window,
    /// The amount to add to the total.
    pub amount: u64,
    /// The maximum total, inclusive.
    pub limit: u64,
    /// A lower bound on the total, from an external source that may lag. If it is set, the whole
    /// total is kept until the window of its latest claim ends.
    pub floor: Option<u64>,
}

/// The error for a claim that would exceed its `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    /// The time until the same claim would succeed, or `None` if it never would.
    pub retry_after: Option<Duration>,
}

/// A question for one of the operator's models.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// The model's name, or `None` for the default model.
    pub model: Option<String>,
    /// The system prompt.
    pub instructions: String,
    /// The user's message.
    pub text: String,
    /// A JSON Schema for the answer, which a model may ignore.
    pub schema: String,
    /// The timeout for the model's answer.
    pub wait: Duration,
}
