//! Converts a decision to the arguments of `varco.Decision`.

use std::collections::{BTreeMap, HashMap};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use serde_json::{Value, json};
use varco::audit::find_finding_text;
use varco::{Content, Decision, Outcome, Report, ReportedFinding, Ruling};

use crate::conversion::Json;

/// The outcome, the content if it passed, and the report unless it is empty.
pub type DecisionFields = (&'static str, Option<DecisionContent>, Option<Json>);

#[derive(IntoPyObject)]
pub enum DecisionContent {
    /// The caller's own `str`, which saves decoding a copy of it.
    Unchanged(PyBackedStr),
    Converted(Json),
}

/// Converts to a `varco.Decision`.
pub struct DecisionObject(pub DecisionFields);

impl<'py> IntoPyObject<'py> for DecisionObject {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static DECISION_TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        DECISION_TYPE.import(py, "varco.decision", "Decision")?.call1(self.0)
    }
}

/// Converts the decision on the text `original`.
pub fn convert_text_decision(
    decision: Decision<Option<Content>>,
    original: PyBackedStr,
) -> PyResult<DecisionFields> {
    let report = convert_report(&decision, || original.as_str().into())?;
    let content = extract_content(decision.ruling).map(|content| match content {
        Content::Text(text) if text == *original => DecisionContent::Unchanged(original),
        content => DecisionContent::Converted(Json(content.into_value())),
    });
    Ok((decision.report.outcome.name(), content, report))
}

/// Converts the decision on the content `original`.
pub fn convert_decision(
    decision: Decision<Option<Content>>,
    original: Value,
) -> PyResult<DecisionFields> {
    let report = convert_report(&decision, || original)?;
    let content = extract_content(decision.ruling)
        .map(|content| DecisionContent::Converted(Json(content.into_value())));
    Ok((decision.report.outcome.name(), content, report))
}

fn extract_content(ruling: Ruling<Option<Content>>) -> Option<Content> {
    ruling.into_result().ok().flatten()
}

fn convert_report(
    decision: &Decision<Option<Content>>,
    get_original: impl FnOnce() -> Value,
) -> PyResult<Option<Json>> {
    if decision.approval.is_none() && is_empty_report(&decision.report) {
        return Ok(None);
    }
    let mut report = decision.report.clone();
    let shadow_findings = report.shadow.iter_mut().flat_map(|result| &mut result.findings);
    convert_offsets(report.findings.iter_mut().chain(shadow_findings).collect(), &get_original());
    let mut json = Json::from_serializable(&report)?;
    if let Value::Object(fields) = &mut json.0 {
        fields.insert("approval_id".into(), json!(decision.approval));
        fields.insert("edited".into(), report.edited.into());
    }
    Ok(Some(json))
}

fn is_empty_report(report: &Report) -> bool {
    report.outcome == Outcome::Allow
        && !report.edited
        && report.labels.is_empty()
        && report.findings.is_empty()
        && report.verdicts.is_empty()
        && report.shadow.is_empty()
        && report.errors.is_empty()
}

/// Converts the byte offsets of `findings` to code points. A finding whose path does not identify
/// a text of `original` loses its offsets.
fn convert_offsets(findings: Vec<&mut ReportedFinding>, original: &Value) {
    let mut findings_by_text: HashMap<_, Vec<_>> = HashMap::new();
    for finding in findings {
        findings_by_text.entry((finding.path.clone(), finding.in_key)).or_default().push(finding);
    }
    for findings in findings_by_text.into_values() {
        let text = findings.first().and_then(|finding| find_finding_text(original, finding));
        let offsets = findings.iter().flat_map(|finding| [finding.start, finding.end]).flatten();
        let indices = text.map(|text| map_offsets(&text, offsets)).unwrap_or_default();
        for finding in findings {
            finding.start = finding.start.and_then(|offset| *indices.get(&offset)?);
            finding.end = finding.end.and_then(|offset| *indices.get(&offset)?);
        }
    }
}

/// Maps each of `byte_offsets` to its code point index, in one pass over `text`.
fn map_offsets(
    text: &str,
    byte_offsets: impl Iterator<Item = usize>,
) -> BTreeMap<usize, Option<usize>> {
    let mut indices: BTreeMap<_, _> = byte_offsets.map(|offset| (offset, None)).collect();
    let mut previous_offset = 0;
    let mut character_count = 0;
    for (&offset, index) in &mut indices {
        if let Some(segment) = text.get(previous_offset..offset) {
            character_count += segment.chars().count();
            previous_offset = offset;
            *index = Some(character_count);
        }
    }
    indices
}
