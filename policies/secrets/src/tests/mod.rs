//! In the texts of these tests, `⟦` and `⟧` enclose what must be replaced.

mod assignments;
mod commands;
mod encodings;
mod false_positives;
mod fields;
mod headers;
mod prefixed_keys;
mod private_keys;
mod properties;
mod settings;
mod urls;

use varco_sdk::testing::{Loaded, load};
use varco_sdk::{Event, Value, json};

use crate::POLICY;

const BASE62: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// A seeded generator, so that no test has a literal that a secret scanner would report.
struct Generator(u64);

impl Generator {
    fn generate_index(&mut self, length: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % length
    }

    fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.generate_index(items.len())]
    }

    fn generate_text(&mut self, alphabet: &str, length: usize) -> String {
        (0..length).map(|_| char::from(self.choose(alphabet.as_bytes()))).collect()
    }
}

fn generate_key(prefix: &str, length: usize) -> String {
    prefix.to_owned() + &Generator(length as u64).generate_text(BASE62, length)
}

fn load_default() -> Loaded {
    load(POLICY, json!({})).unwrap()
}

/// Asserts that exactly the enclosed parts of each text are replaced, and that the result has no
/// further finding.
#[track_caller]
fn assert_redactions(marked_texts: &[impl AsRef<str>]) {
    let policy = load_default();
    let mut failures = Vec::new();
    for marked in marked_texts.iter().map(AsRef::as_ref) {
        let parts = marked.split(['⟦', '⟧']).enumerate();
        let expected: String =
            parts.map(|(index, part)| if index % 2 == 0 { part } else { "[SECRET]" }).collect();
        let actual = policy.edit(&marked.replace(['⟦', '⟧'], "")).unwrap();
        if actual != expected || policy.edit(&actual).unwrap() != actual {
            failures.push(format!("{marked:?} became {actual:?}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// The texts that are replaced in a tool's structured `result`.
fn find_in_result(result: Value) -> Vec<String> {
    let event = Event::tool_result("read", json!({}), result);
    let edits = load_default().check(&event).unwrap().edits;
    edits.iter().map(|edit| event.at(edit.span).unwrap().into()).collect()
}

fn find_kinds(policy: &Loaded, text: &str) -> Vec<String> {
    let findings = policy.check(&Event::input(text)).unwrap().findings;
    findings.into_iter().map(|finding| finding.kind).collect()
}
