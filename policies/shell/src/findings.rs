//! Collects the findings of one call, and builds its verdict.

use varco_sdk::text::head;
use varco_sdk::{Finding, Outcome, Response, Verdict};

use crate::settings::Settings;

const MAX_REASON_BYTES: usize = 2000;

/// What a built-in check stops.
#[derive(Clone, Copy)]
pub enum Violation {
    DeleteOutsideProject,
    ForcedPush,
    DeviceWrite,
    DownloadExecution,
    CredentialUpload,
}

pub struct Findings<'a> {
    settings: &'a Settings,
    verdict: Verdict,
    /// Whether [`Self::add_unresolved`] has no effect, for code that is checked again later.
    pub ignores_unresolved: bool,
}

impl<'a> Findings<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, verdict: Verdict::allow(), ignores_unresolved: false }
    }

    pub fn add_violation(&mut self, violation: Violation) {
        let (kind, detail) = match violation {
            Violation::DeleteOutsideProject => {
                ("delete", "a path to delete is outside the project")
            }
            Violation::ForcedPush => ("forced_push", "a forced push overwrites a remote's history"),
            Violation::DeviceWrite => ("device_write", "the target of a write is a device"),
            Violation::DownloadExecution => ("download_execution", "the code to run is downloaded"),
            Violation::CredentialUpload => {
                ("credential_upload", "an upload contains a credential file")
            }
        };
        self.add_finding(self.settings.action, kind, detail);
    }

    /// Reports that the effect of the command is not known. `detail` must not quote the command.
    pub fn add_unresolved(&mut self, detail: &str) {
        if !self.ignores_unresolved {
            self.add_finding(self.settings.unresolved, "unresolved", detail);
        }
    }

    pub fn add_finding(&mut self, action: Response, kind: &str, detail: &str) {
        let findings = &mut self.verdict.findings;
        if findings.iter().all(|finding| finding.detail.as_deref() != Some(detail)) {
            findings.push(Finding::new(kind).detail(detail));
            self.verdict.outcome = self.verdict.outcome.max(action.because("").outcome);
        }
    }

    pub fn into_verdict(self) -> Verdict {
        if self.verdict.outcome == Outcome::Allow {
            return self.verdict;
        }
        // An approval waives every finding, so the reason lists them all.
        let details = self.verdict.findings.iter().filter_map(|finding| finding.detail.as_deref());
        let reason = format!("the command is unsafe: {}", Vec::from_iter(details).join("; "));
        Verdict { reason: Some(head(&reason, MAX_REASON_BYTES).into()), ..self.verdict }
    }
}
