use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Labels, Message};

/// What happens to an event, from weakest to strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The event passes.
    #[default]
    Allow,
    /// The event passes, and operators are notified.
    Flag,
    /// The event waits for an approval.
    Hold,
    /// The event is blocked.
    Block,
}

impl Outcome {
    /// Whether the outcome is `Allow` or `Flag`.
    pub fn passes(self) -> bool {
        self <= Self::Flag
    }

    /// The outcome's name in a decision.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Flag => "flag",
            Self::Hold => "hold",
            Self::Block => "block",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Who must approve a held event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decider {
    /// An operator.
    #[default]
    Operator,
    /// The end user, by typing a code that the model never sees.
    User,
    /// The end user, and then an operator.
    Both,
}

/// A range of one of an event's texts, in UTF-8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// An index into the event's texts.
    pub text: usize,
    /// The start offset, inclusive.
    pub start: usize,
    /// The end offset, exclusive.
    pub end: usize,
}

/// A range of the first text, which is the message at the input and output layers.
impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { text: 0, start: range.start, end: range.end }
    }
}

/// One detection by a policy. It has a kind and a span, and never the matched text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// The category of the detection, such as `card`.
    pub kind: String,
    /// The matched range, or `None` for the whole event.
    pub span: Option<Span>,
    /// The policy's confidence score.
    pub score: Option<f64>,
    /// An explanation for the operator.
    pub detail: Option<String>,
    /// Whether the audit may keep the matched text, because it is not a sensitive value.
    pub quotable: bool,
}

impl Finding {
    /// A finding about the event as a whole.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    /// Sets the matched range.
    #[must_use]
    pub fn at(self, span: impl Into<Span>) -> Self {
        Self { span: Some(span.into()), ..self }
    }

    /// Sets the confidence score.
    #[must_use]
    pub fn score(self, score: f64) -> Self {
        Self { score: Some(score), ..self }
    }

    /// Marks the matched text as not sensitive, so that the audit may keep it.
    #[must_use]
    pub fn quotable(self) -> Self {
        Self { quotable: true, ..self }
    }

    /// Sets the explanation for the operator.
    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// A replacement for the host to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// The range to replace.
    pub span: Span,
    /// The new text.
    pub replacement: String,
}

/// The result of one policy for one event.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Verdict {
    /// The outcome that the policy requests.
    pub outcome: Outcome,
    /// Who must approve the event, if `outcome` is `Hold`.
    pub decider: Decider,
    /// The reason, for the operator. It never quotes the content.
    pub reason: Option<String>,
    /// The end user's message on a hold or block, unless the operator set a message.
    pub message: Message,
    /// How long until the same event might pass.
    pub retry_after: Option<Duration>,
    /// The policy's detections.
    pub findings: Vec<Finding>,
    /// Changes to the content.
    pub edits: Vec<Edit>,
    /// Labels for later policies.
    pub labels: Labels,
}

impl Verdict {
    /// Allows the event.
    pub fn allow() -> Self {
        Self::default()
    }

    /// Allows the event, and notifies operators with `reason`.
    pub fn flag(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Flag, reason)
    }

    /// Holds the event for an operator's approval.
    pub fn hold(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Hold, reason)
    }

    /// Holds the event for the end user's confirmation.
    pub fn confirm(reason: impl Into<String>) -> Self {
        Self { decider: Decider::User, ..Self::hold(reason) }
    }

    /// Blocks the event.
    pub fn block(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Block, reason)
    }

    /// Creates a verdict with any `outcome`, and a `reason` for the operator.
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: Some(reason.into()), ..Self::default() }
    }

    /// Sets the end user's message: a text, or pairs such as `[("en", "No."), ("it", "No.")]`.
    pub fn message(self, message: impl Into<Message>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Sets the message only if the outcome is `Block`, so that a hold keeps the host's default.
    pub fn message_if_blocked(self, message: impl Into<Message>) -> Self {
        if self.outcome == Outcome::Block { self.message(message) } else { self }
    }

    /// Adds a finding.
    pub fn finding(mut self, finding: Finding) -> Self {
        self.findings.push(finding);
        self
    }

    /// Adds an edit.
    pub fn replace(mut self, span: impl Into<Span>, replacement: impl Into<String>) -> Self {
        self.edits.push(Edit { span: span.into(), replacement: replacement.into() });
        self
    }

    /// Adds a label.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }
}
