//! Computes the JSON Pointer of each finding in a tool's arguments or result.

use std::collections::BTreeMap;

use varco_contract::{Event, Json, Step, TextKind, walk};

use super::report::Report;

/// A path is repeated in each finding under it, so a long path is truncated.
const MAX_PATH_BYTES: usize = 256;

/// Sets `path` and `in_key` of each finding. `json_template`, if set, gives the order of the
/// event's texts.
pub fn assign_finding_paths(event: &Event, json_template: Option<&Json>, report: &mut Report) {
    let Some(tool) = &event.tool else { return };
    let mut paths_by_text: BTreeMap<_, _> =
        report.iter_findings_mut().filter_map(|finding| Some((finding.text?, None))).collect();
    if paths_by_text.is_empty() {
        return;
    }
    let document = json_template.or(tool.result.as_ref()).unwrap_or(&tool.arguments);
    walk(document.value(), |index, steps, kind, _| {
        if paths_by_text.contains_key(&index) {
            let path = format_pointer(event, steps, |key| paths_by_text.contains_key(&key));
            paths_by_text.insert(index, Some((path, kind == TextKind::Key)));
        }
    });
    for finding in report.iter_findings_mut() {
        if let Some(Some((path, in_key))) = finding.text.and_then(|text| paths_by_text.get(&text)) {
            finding.path = Some(path.clone()).filter(|path| !path.is_empty());
            finding.in_key = *in_key;
        }
    }
}

/// Formats `steps` with `*` for each key that may be user data: a key with a finding, or one that
/// is not a field name, since the chain may have stopped before the policy that would detect it.
fn format_pointer(event: &Event, steps: &[Step], has_finding: impl Fn(usize) -> bool) -> String {
    let mut path = String::new();
    for step in steps {
        path.push('/');
        // The template has the keys as they were before any edit.
        let step = match *step {
            Step::Key(key, index) => {
                Step::Key(event.texts.get(index).map_or(key, |text| &text.value), index)
            }
            array_index => array_index,
        };
        match step {
            Step::Key(key, _) if path.len() + key.len() > MAX_PATH_BYTES => return path + "…",
            Step::Key(key, index) if has_finding(index) || !is_field_name(key) => path.push('*'),
            Step::Key(key, _) => path += key,
            Step::Index(index) => path += &index.to_string(),
        }
    }
    path
}

fn is_field_name(key: &str) -> bool {
    key.len() <= 32
        && key
            .chars()
            .all(|character| character.is_alphanumeric() || character == '_' || character == '-')
        && key.chars().filter(|character| character.is_numeric()).count() <= 3
}
