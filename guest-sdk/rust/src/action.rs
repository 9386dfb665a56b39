//! Predefined types for an `action` setting.

use crate::{Edit, Finding, Outcome, Pattern, Streaming, Verdict, settings};

/// The action for an event that violates a rule.
#[settings]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Response {
    /// Block the event.
    #[default]
    Block,
    /// Hold the event for approval.
    Hold,
    /// Allow the event, and flag it for review.
    Flag,
}

impl Response {
    /// Returns a verdict with this outcome and `reason`.
    pub fn because(self, reason: impl Into<String>) -> Verdict {
        let outcome = match self {
            Self::Block => Outcome::Block,
            Self::Hold => Outcome::Hold,
            Self::Flag => Outcome::Flag,
        };
        Verdict::new(outcome, reason)
    }

    /// Returns a verdict with this outcome and `findings`, or [`Verdict::allow`] if `findings` is
    /// empty. The reason lists the findings' kinds.
    ///
    /// ```
    /// use varco_sdk::{Finding, Outcome, Response, Verdict};
    ///
    /// let verdict = Response::Hold.on(vec![Finding::new("iban")]);
    /// assert_eq!(verdict.outcome, Outcome::Hold);
    /// assert_eq!(verdict.reason.as_deref(), Some("found iban"));
    /// assert_eq!(Response::Hold.on(Vec::new()), Verdict::allow());
    /// ```
    pub fn on(self, findings: Vec<Finding>) -> Verdict {
        match summarize_findings(&findings) {
            Some(reason) => Verdict { findings, ..self.because(reason) },
            None => Verdict::allow(),
        }
    }
}

/// The action for text that a policy detects.
#[settings]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Replace the text, and allow the event.
    Redact,
    /// Allow the event, and flag it for review.
    Flag,
    /// Block the event.
    Block,
}

impl Action {
    /// Returns the streaming configuration for this action, from the regexes in `reach` and the
    /// prefix of each `replacement`. [`Action::Flag`] buffers no text.
    pub fn streaming(
        self,
        reach: impl IntoIterator<Item = String>,
        replacement: &str,
    ) -> Streaming {
        let mut streaming = Streaming::default();
        if self != Self::Flag {
            streaming.reach.extend(reach.into_iter().map(Pattern::Regex));
        }
        if self == Self::Redact {
            streaming.replacements.push(replacement.into());
        }
        streaming
    }

    /// Returns the verdict for `detections`, which are pairs of a finding and its replacement. Only
    /// [`Action::Redact`] uses the replacements.
    ///
    /// ```
    /// use varco_sdk::{Action, Finding};
    ///
    /// let verdict = Action::Redact.on([(Finding::new("pin").at(4..8), "[PIN]")]);
    /// assert_eq!(verdict.edits[0].replacement, "[PIN]");
    /// ```
    pub fn on(self, detections: impl IntoIterator<Item = (Finding, impl Into<String>)>) -> Verdict {
        let (findings, replacements): (Vec<_>, Vec<_>) = detections.into_iter().unzip();
        match self {
            Self::Flag => Response::Flag.on(findings),
            Self::Block => Response::Block.on(findings),
            Self::Redact => {
                let mut edits = Vec::new();
                for (finding, replacement) in findings.iter().zip(replacements) {
                    if let Some(span) = finding.span {
                        edits.push(Edit { span, replacement: replacement.into() });
                    }
                }
                Verdict {
                    edits,
                    reason: summarize_findings(&findings),
                    findings,
                    ..Verdict::allow()
                }
            }
        }
    }
}

fn summarize_findings(findings: &[Finding]) -> Option<String> {
    let mut kinds = Vec::new();
    for finding in findings {
        if !kinds.contains(&finding.kind.as_str()) {
            kinds.push(&finding.kind);
        }
    }
    (!kinds.is_empty()).then(|| format!("found {}", kinds.join(", ")))
}
