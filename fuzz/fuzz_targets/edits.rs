//! Edits in the chain: how they are merged, fitted to the encoding, applied and mapped back.
#![no_main]

use std::ops::Range;
use std::sync::{LazyLock, RwLock};

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use varco::{Caller, Event, Finding, Guard, Layer, Ruling, Span, Verdict};
use varco_contract::can_start_escape;
use varco_fuzz::{block_on, load_guard, split_control_bytes};

/// The rounds of edits that the chain allows a policy.
const MAX_EDIT_ROUNDS: usize = 8;
const REPLACEMENTS: [&str; 8] = ["", "█", "<x>", "[X]", "7", "\"", "a\\", "\t"];

/// A policy that replaces each occurrence of its two patterns, overlapping ones included.
#[derive(Clone, Debug)]
struct Rule {
    patterns: [String; 2],
    replacement: &'static str,
}

/// The rules of the current input, one for each policy.
static RULES: RwLock<Vec<Rule>> = RwLock::new(Vec::new());
static GUARD: LazyLock<Guard> = LazyLock::new(|| {
    let mut builder = Guard::builder();
    for (index, name) in ["first", "second"].into_iter().enumerate() {
        builder = builder.closure(name, [Layer::Input, Layer::ToolResult], move |event| {
            Ok(RULES.read().unwrap()[index].check_event(event))
        });
    }
    load_guard(builder, "")
});

impl Rule {
    /// The patterns are the substrings of `text` that `selectors` locate.
    fn from_selectors(text: &str, selectors: &[u8]) -> Self {
        let select_pattern = |position: u8, length: u8| {
            let start = text.floor_char_boundary(usize::from(position) * text.len() / 256);
            text[start..].chars().take(1 + usize::from(length % 6)).collect()
        };
        Self {
            patterns: [0, 2].map(|index| select_pattern(selectors[index], selectors[index + 1])),
            replacement: REPLACEMENTS[usize::from(selectors[4]) % REPLACEMENTS.len()],
        }
    }

    fn find_matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        for (start, _) in text.char_indices() {
            let patterns =
                self.patterns.iter().filter(|pattern| text[start..].starts_with(*pattern));
            matches.extend(patterns.map(|pattern| start..start + pattern.len()));
        }
        matches
    }

    fn check_event(&self, event: &Event) -> Verdict {
        let mut verdict = Verdict::allow();
        for (index, text) in event.texts.iter().enumerate() {
            for Range { start, end } in self.find_matches(&text.value).into_iter().rev() {
                let span = Span { text: index, start, end };
                verdict =
                    verdict.replace(span, self.replacement).finding(Finding::new("x").at(span));
            }
        }
        verdict
    }

    /// The chain skips an edit that lies inside a copy of its replacement.
    fn matches_own_replacement(&self) -> bool {
        !self.find_matches(self.replacement).is_empty()
    }

    fn assert_no_match(&self, text: &str) {
        let is_clean = self.matches_own_replacement() || self.find_matches(text).is_empty();
        assert!(is_clean, "{self:?} matches {text:?}");
    }
}

fuzz_target!(init: LazyLock::force(&GUARD), |data: &[u8]| {
    let Some((control_bytes, text)) = split_control_bytes(data) else { return };
    if text.is_empty() {
        return;
    }
    let rules: Vec<_> =
        control_bytes.chunks(6).map(|selectors| Rule::from_selectors(text, selectors)).collect();
    RULES.write().unwrap().clone_from(&rules);
    let edited = block_on(check_text(text, &rules));
    if let Ok(document @ (Value::Object(_) | Value::Array(_))) = text.parse() {
        assert_json_stays_valid(text, edited, &rules);
        block_on(check_document(document, &rules));
    }
});

/// Returns the edited text, or `None` if the edits do not settle.
async fn check_text(text: &str, rules: &[Rule]) -> Option<String> {
    let decision = GUARD.begin(Caller::user("u-1")).input(text).await;
    let findings = decision.report.findings.iter();
    let mut spans: Vec<_> = findings.filter_map(|found| Some(found.start?..found.end?)).collect();
    for span in &spans {
        assert!(text.get(span.clone()).is_some(), "{span:?} is not a span of {text:?}");
    }
    let edited = decision.ruling.into_result().ok();
    for rule in rules {
        rule.assert_no_match(edited.as_deref().unwrap_or_default());
    }
    // Elsewhere, edits are widened or skipped, which the reference does not model.
    let is_plain = |text: &str| !text.contains(|c| can_start_escape(c) || "\"'[{".contains(c));
    if is_plain(text)
        && rules.iter().all(|rule| is_plain(rule.replacement) && !rule.matches_own_replacement())
    {
        let (expected, expected_spans) = apply_reference_chain(text, rules);
        assert_eq!(edited, expected, "{rules:?} on {text:?}");
        // A report keeps a limited number of findings.
        if spans.len() < 50 && edited.is_some() {
            spans.dedup();
            for span in expected_spans {
                assert!(spans.contains(&span), "{rules:?} on {text:?}: no {span:?} in {spans:?}");
            }
        }
    }
    edited
}

/// Applies `rules` a byte at a time. Returns the result, and the original span of each match that
/// includes no replaced byte.
fn apply_reference_chain(text: &str, rules: &[Rule]) -> (Option<String>, Vec<Range<usize>>) {
    let mut text = text.to_owned();
    let mut origins: Vec<_> = (0..text.len()).map(Some).collect();
    let mut spans = Vec::new();
    let mut round_counts = vec![0; rules.len()];
    while let Some(index) = rules.iter().position(|rule| !rule.find_matches(&text).is_empty()) {
        round_counts[index] += 1;
        if round_counts[index] > MAX_EDIT_ROUNDS {
            return (None, spans);
        }
        let mut is_matched = vec![false; text.len()];
        let mut continues_match = vec![false; text.len()];
        for range in rules[index].find_matches(&text) {
            is_matched[range.clone()].fill(true);
            continues_match[range.start + 1..range.end].fill(true);
            if let (Some(first), Some(last)) = (origins[range.start], origins[range.end - 1]) {
                spans.push(first..last + 1);
            }
        }
        let mut edited = Vec::new();
        for (offset, byte) in text.bytes().enumerate() {
            if !is_matched[offset] {
                edited.push((byte, origins[offset]));
            } else if !continues_match[offset] {
                edited.extend(rules[index].replacement.bytes().map(|byte| (byte, None)));
            }
        }
        let bytes;
        (bytes, origins) = edited.into_iter().unzip();
        text = String::from_utf8(bytes).unwrap();
    }
    (Some(text), spans)
}

/// Applies if the patterns can match only inside strings and numbers.
fn assert_json_stays_valid(text: &str, edited: Option<String>, rules: &[Rule]) {
    let is_content = |c: char| c.is_alphanumeric() && !"truefalsn".contains(c);
    let mut patterns = rules.iter().flat_map(|rule| &rule.patterns);
    if let Some(edited) = edited.filter(|_| patterns.all(|pattern| pattern.chars().all(is_content)))
    {
        assert!(edited.parse::<Value>().is_ok(), "{rules:?} on {text:?} gave {edited:?}");
    }
}

/// No match remains in a key or a value, and no value is lost, even if edited keys collide.
async fn check_document(document: Value, rules: &[Rule]) {
    let list_texts = |document| Event::tool_call("", document).texts;
    let mut interaction = GUARD.begin(Caller::user("u-1"));
    let decision = interaction.tool_result("read", Value::Null, document.clone()).await;
    let Ruling::Pass(edited) = decision.ruling else { return };
    let texts = list_texts(edited);
    assert_eq!(texts.len(), list_texts(document).len());
    for text in texts {
        for rule in rules {
            rule.assert_no_match(&text.value);
        }
    }
}
