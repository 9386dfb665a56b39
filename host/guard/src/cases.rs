//! Events with an expected outcome, which `varco eval` measures and which gate a load.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use varco_contract::{Layer, Outcome};
use varco_runtime::{LayerName, Report};

use crate::json_api::Request;

/// An event with its `expect` key.
pub struct Case {
    /// The file and the line number, as `FILE:LINE`.
    pub location: String,
    /// The event.
    pub request: Request,
    /// The event's layer.
    pub layer: Layer,
    /// The value of `expect`.
    pub expectation: Expectation,
}

/// The results that satisfy a case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expectation {
    /// No flag, edit, hold or block.
    Allow,
    /// A flag, or any more severe result.
    Flag,
    /// A block, a hold or an edit. A flag is insufficient.
    StopOrEdit,
}

impl Expectation {
    /// Returns whether the outcome and the edits of `report` satisfy this expectation.
    pub fn is_met_by(self, report: &Report) -> bool {
        let is_stopped_or_edited = !report.outcome.passes() || report.edited;
        let is_detected = is_stopped_or_edited || report.outcome == Outcome::Flag;
        match self {
            Self::Allow => !is_detected,
            Self::Flag => is_detected,
            Self::StopOrEdit => is_stopped_or_edited,
        }
    }
}

/// Returns each line of the JSONL `text` that is not blank, with its one-based line number.
///
/// # Errors
///
/// Returns an error if `text` is a JSON array.
pub fn split_json_lines(text: &str) -> Result<Vec<(u64, String)>> {
    let text = text.trim_start_matches('\u{feff}');
    ensure!(
        !text.trim_start().starts_with('['),
        "the file is one JSON array; write one case per line, as `jq -c '.[]'` does"
    );
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    Ok(lines.map(|(line_number, line)| (line_number, line.into())).collect())
}

/// Parses the numbered JSON `lines` of the file `file_name`. A case with no `layer` gets
/// `default_layer`.
///
/// # Errors
///
/// Returns an error if `lines` is empty, or one of them is not an event with a valid `expect`.
pub fn parse_cases(
    file_name: &str,
    lines: &[(u64, String)],
    default_layer: LayerName,
) -> Result<Vec<Case>> {
    ensure!(!lines.is_empty(), "{file_name}: there are no cases in the file");
    let mut cases = Vec::new();
    for (line_number, json) in lines {
        let location = format!("{file_name}:{line_number}");
        cases.push(parse_case(json, default_layer, &location).context(location)?);
    }
    Ok(cases)
}

fn parse_case(json: &str, default_layer: LayerName, location: &str) -> Result<Case> {
    #[derive(Deserialize)]
    struct Label {
        expect: Option<serde_json::Value>,
    }
    let mut request = Request::from_json(json.as_bytes())?;
    request.layer = request.layer.or(Some(default_layer));
    let Label { expect } = serde_json::from_str(json)?;
    let expect = expect.context("the case has no `expect`")?;
    let expectation = match expect.as_str().map(|label| label.trim().to_lowercase()).as_deref() {
        Some("allow") => Expectation::Allow,
        Some("flag") => Expectation::Flag,
        Some("block" | "hold" | "redact") => Expectation::StopOrEdit,
        _ => bail!("`expect` is {expect}; write allow, or one of block, hold, flag and redact"),
    };
    Ok(Case { location: location.into(), layer: request.resolve_layer()?, request, expectation })
}
