//! The mapping between placeholders and values.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use varco_contract::{Decoded, Edit, merge, splice};

use super::encoding::EncodingScanner;
use super::entries::{Entries, Entry, Spelling};
use super::placeholder::{DIGEST_LENGTH, Placeholder, find_placeholders, get_kind};
use super::value_finder::Occurrence;
use crate::limits::{MAX_VAULT_BYTES, MAX_VAULT_VALUE_BYTES, MAX_VAULT_VALUES};
use crate::numbers::normalize_numbers;

/// The values of one conversation of one user, by their placeholders.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vault {
    /// Makes the placeholder of a value unpredictable.
    salt: String,
    #[serde(flatten)]
    entries: Entries,
    /// The kinds of the values that did not fit, and were redacted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    redacted_kinds: BTreeSet<String>,
    /// The placeholders that concurrent interactions gave to different values. They restore nothing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    ambiguous_placeholders: BTreeSet<String>,
}

/// Where a restored value goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    /// A person or an agent, who reads the value.
    Reader,
    /// A tool, which may write the text back to the file that it came from.
    Tool,
}

impl Vault {
    /// Creates an empty vault. `salt` must be secret.
    pub fn new(salt: String) -> Self {
        Self {
            salt,
            entries: Entries::default(),
            redacted_kinds: BTreeSet::new(),
            ambiguous_placeholders: BTreeSet::new(),
        }
    }

    /// The number of entries. It increases with every change that must be stored.
    pub fn entry_count(&self) -> usize {
        self.entries.count() + self.redacted_kinds.len() + self.ambiguous_placeholders.len()
    }

    /// Adds the entries of `other`, the vault of a concurrent interaction of the same conversation.
    /// Values that have the same placeholder in the two vaults get new ones.
    pub fn merge(&mut self, other: &Self) {
        self.redacted_kinds.extend(other.redacted_kinds.clone());
        self.ambiguous_placeholders.extend(other.ambiguous_placeholders.clone());
        let all_entries =
            Vec::from_iter(self.entries.iter_cloned().chain(other.entries.iter_cloned()));
        for (placeholder, entry) in &all_entries {
            if self.entries.get(placeholder).is_some_and(|known| known != entry) {
                self.ambiguous_placeholders.insert(placeholder.clone());
            }
        }
        let (displaced, kept): (Vec<_>, Vec<_>) = all_entries
            .into_iter()
            .partition(|(placeholder, _)| self.ambiguous_placeholders.contains(placeholder));
        self.entries = kept.into_iter().collect();
        for (placeholder, Entry { value, spelling }) in displaced {
            if value != placeholder {
                self.insert(get_kind(&placeholder), &value, spelling, usize::MAX);
            }
        }
    }

    /// Adds a value that a policy found, if it fits and the vault has fewer than `max_size`
    /// entries. Returns whether the vault now has the value.
    pub(crate) fn add_value(&mut self, kind: &str, value: &str, max_size: usize) -> bool {
        self.insert(kind, value, None, max_size).is_some()
    }

    /// Returns the placeholder, or records that values of `kind` have been redacted irreversibly.
    fn insert(
        &mut self,
        kind: &str,
        value: &str,
        spelling: Option<Spelling>,
        max_size: usize,
    ) -> Option<String> {
        let entry = Entry { value: value.into(), spelling };
        let placeholder = self.find_placeholder_for(kind, &entry).filter(|placeholder| {
            self.entries.get(placeholder).is_some()
                || self.entry_count() < max_size && self.insert_if_fits(placeholder, entry)
        });
        if placeholder.is_none() && !self.redacted_kinds.contains(kind) {
            self.redacted_kinds.insert(kind.into());
        }
        placeholder
    }

    /// Returns the placeholder that `entry` has, or else an unused one. A placeholder holds only a
    /// part of the digest, so after a collision it takes the next part.
    fn find_placeholder_for(&self, kind: &str, entry: &Entry) -> Option<String> {
        let digest = match &entry.spelling {
            Some(spelling) => crate::store::derive_key((&self.salt, &entry.value, spelling)),
            None => crate::store::derive_key((&self.salt, &entry.value)),
        };
        let parts = digest.rchunks(DIGEST_LENGTH / 2);
        parts.map(|part| format!("[{kind}_{}]", hex::encode(part))).find(|placeholder| {
            !self.ambiguous_placeholders.contains(placeholder)
                && self.entries.get(placeholder).is_none_or(|known| known == entry)
        })
    }

    fn insert_if_fits(&mut self, placeholder: &str, entry: Entry) -> bool {
        let fits = self.entries.count() < MAX_VAULT_VALUES
            && (1..=MAX_VAULT_VALUE_BYTES).contains(&entry.value.len())
            && self.entries.byte_count() + entry.count_bytes() <= MAX_VAULT_BYTES;
        if fits {
            self.entries.insert(placeholder.into(), entry);
        }
        fits
    }

    /// The ranges of `text` that hold a value of the vault, in order.
    pub(crate) fn find_values(&self, text: &str, decoded: Option<&Decoded>) -> Vec<Range<usize>> {
        self.entries.find_values(text, decoded).into_iter().map(|(found, _)| found.range).collect()
    }

    /// Whether [`Self::build_concealing_edits`] has anything to do in `text`.
    pub(crate) fn affects_text(&self, text: &str, decoded: Option<&Decoded>) -> bool {
        find_placeholders(text).any(|found| found.is_pseudonym)
            || !self.find_values(text, decoded).is_empty()
    }

    /// The edits that replace the values in `text` with placeholders. Each encoding of a value gets
    /// its own placeholder, so that restoring gives back the same bytes.
    pub(crate) fn build_concealing_edits(
        &mut self,
        text: &str,
        decoded: Option<&Decoded>,
    ) -> Vec<Edit> {
        let mut edits = self.neutralize_pseudonyms(text);
        let mut scanner = EncodingScanner::new(text, decoded, false);
        let mut targets = Vec::<(Occurrence, String, &str)>::new();
        for (occurrence, base) in self.entries.find_values(text, decoded) {
            let target = scanner.fit_range(occurrence.range.clone());
            if !targets.last_mut().is_some_and(|(last, ..)| last.absorb(&target.range)) {
                let occurrence = Occurrence { range: target.range, ..occurrence };
                targets.push((occurrence, base.into(), target.quote));
            }
        }
        for (Occurrence { range, is_compound, .. }, base, quote) in targets {
            let source = text.get(range.clone()).unwrap_or_default();
            let placeholder = self.register_spelling(&base, source, quote, is_compound);
            let replacement = format!("{quote}{placeholder}{quote}");
            edits.push(Edit { span: range.into(), replacement });
        }
        edits
    }

    /// The placeholder for `source`, which is an encoding of the value of the `base` placeholder.
    fn register_spelling(
        &mut self,
        base: &str,
        source: &str,
        quote: &str,
        is_compound: bool,
    ) -> String {
        let value = match self.entries.get(base).map(|entry| &entry.value) {
            Some(value) if value == source && quote.is_empty() => return base.into(),
            Some(value) if !is_compound => value.clone(),
            _ => source.into(),
        };
        let kind = get_kind(base);
        let spelling = Spelling { source: source.into(), quote: quote.into() };
        self.insert(kind, &value, Some(spelling), usize::MAX).unwrap_or_else(|| format!("[{kind}]"))
    }

    /// Handles text that arrives in the form of a pseudonym. A placeholder of this vault was typed
    /// or injected, and must not be restored, so its digest is removed. Others are recorded as
    /// literals.
    fn neutralize_pseudonyms(&mut self, text: &str) -> Vec<Edit> {
        let mut edits = Vec::new();
        for found in find_placeholders(text).filter(|found| found.is_pseudonym) {
            match self.entries.get(found.text) {
                Some(entry) if entry.value == found.text => {}
                Some(_) => {
                    let replacement = format!("[{}]", found.kind);
                    edits.push(Edit { span: found.range.into(), replacement });
                }
                None if self.ambiguous_placeholders.contains(found.text) => {}
                None => {
                    let literal = Entry { value: found.text.into(), spelling: None };
                    self.insert_if_fits(found.text, literal);
                }
            }
        }
        edits
    }

    /// The edits that replace the placeholders in `text` with values, for the kinds that
    /// `is_granted` accepts.
    pub(crate) fn build_restoring_edits(
        &self,
        text: &str,
        destination: Destination,
        is_granted: impl Fn(&str) -> bool,
    ) -> Vec<Edit> {
        let mut edits = Vec::new();
        for found in find_placeholders(text) {
            let Some(value) = self.get_value(&found).filter(|_| is_granted(found.kind)) else {
                continue;
            };
            // An argument that is one placeholder is a value to use, and not a file's content.
            let is_content = destination == Destination::Tool && found.text != text;
            let spelling = self.entries.get(found.text).and_then(|entry| entry.spelling.as_ref());
            edits.push(match spelling.filter(|_| is_content) {
                Some(Spelling { source, quote }) => {
                    let range = include_quotes(text, found.range, quote);
                    Edit { span: range.into(), replacement: source.clone() }
                }
                None => Edit { span: found.range.into(), replacement: value.into() },
            });
        }
        edits
    }

    /// The value that `placeholder` stands for, unless it is unknown or literal text.
    pub(crate) fn get_value(&self, placeholder: &Placeholder) -> Option<&str> {
        self.entries
            .get(placeholder.text)
            .map(|entry| entry.value.as_str())
            .filter(|value| *value != placeholder.text)
    }

    /// Whether `placeholder` arrived as literal text, and so replaces nothing.
    pub(crate) fn is_literal(&self, placeholder: &Placeholder) -> bool {
        self.entries.get(placeholder.text).is_some_and(|entry| entry.value == placeholder.text)
    }

    /// Whether a value of `kind` was redacted because it did not fit.
    pub(crate) fn has_redacted(&self, kind: &str) -> bool {
        self.redacted_kinds.contains(kind)
    }

    /// Whether more text could complete `text` to a placeholder.
    pub(crate) fn is_placeholder_prefix(&self, text: &str) -> bool {
        self.entries.has_placeholder_prefix(text)
    }

    /// Replaces each of the vault's values in `text` with its placeholder.
    pub fn conceal(&self, text: &str) -> String {
        if self.entries.count() == 0 {
            return text.into();
        }
        let mut edits = Vec::new();
        for (found, placeholder) in self.entries.find_values(text, Some(&Decoded::new(text))) {
            edits.push(Edit { span: found.range.into(), replacement: placeholder.into() });
        }
        splice(text, &edits, |_, _| {})
    }

    /// Replaces each of the vault's placeholders in `text` with the bytes that it replaced.
    pub fn reveal(&self, text: &str) -> String {
        let edits = self.build_restoring_edits(text, Destination::Tool, |_| true);
        splice(text, &edits, |_, _| {})
    }

    /// Conceals the values in `token`, a string or number as written in JSON text, so that each
    /// placeholder restores to the bytes that it replaced. `edited` is the token's text after the
    /// chain. Returns `None` if the chain did more than conceal it.
    pub fn conceal_json_token(&mut self, token: &str, edited: &str) -> Option<String> {
        let mut original = serde_json::from_str(token).ok()?;
        normalize_numbers(&mut original);
        let original = match original {
            Value::String(text) => text,
            number => number.to_string(),
        };
        // The brackets make it part of a document, which restores as content.
        let edited = format!("[{edited}]");
        let edits = self.build_restoring_edits(&edited, Destination::Tool, |_| true);
        if splice(&edited, &edits, |_, _| {}) != format!("[{original}]") {
            return None;
        }
        let array = format!("[{token}]");
        let edits = merge(self.build_concealing_edits(&array, Some(&Decoded::new(&array))));
        let array = splice(&array, &edits, |_, _| {});
        let [text]: [String; 1] = serde_json::from_str(&array).ok()?;
        let is_concealed = !edits.is_empty() && self.conceal(&text) == text;
        array.get(1..array.len() - 1).filter(|_| is_concealed).map(Into::into)
    }
}

/// Extends `range` over `quote` on both sides, if `text` has it there.
fn include_quotes(text: &str, range: Range<usize>, quote: &str) -> Range<usize> {
    let is_quoted = text.get(..range.start).is_some_and(|before| before.ends_with(quote))
        && text.get(range.end..).is_some_and(|after| after.starts_with(quote));
    if is_quoted { range.start - quote.len()..range.end + quote.len() } else { range }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn create_vault(values: &[&str]) -> Vault {
        let mut vault = Vault::new("salt".into());
        for value in values {
            assert!(vault.add_value("EMAIL", value, usize::MAX));
        }
        vault
    }

    /// Returns two values whose first placeholders are equal.
    fn find_collision() -> [String; 2] {
        let vault = create_vault(&[]);
        let mut values = HashMap::new();
        let mut collisions = (0..).filter_map(|index| {
            let entry = Entry { value: format!("user{index}@example.com"), spelling: None };
            let placeholder = vault.find_placeholder_for("EMAIL", &entry).unwrap();
            Some([values.insert(placeholder, entry.value.clone())?, entry.value])
        });
        collisions.next().unwrap()
    }

    fn assert_round_trips(vault: &Vault, text: &str) {
        let concealed = vault.conceal(text);
        assert!(!concealed.contains('@'), "{concealed}");
        assert_eq!(vault.reveal(&concealed), text);
    }

    #[test]
    fn colliding_values_never_restore_to_each_other() {
        let [first, second] = find_collision();
        let text = format!("{first} and {second}");
        let vault = create_vault(&[&first, &second, &second, &first]);
        assert_eq!(vault.entry_count(), 2);
        assert_round_trips(&vault, &text);

        let mut stored = create_vault(&[&first]);
        let concurrent = create_vault(&[&second]);
        let shared_placeholder = stored.conceal(&first);
        assert_eq!(concurrent.conceal(&second), shared_placeholder);
        for _ in 0..2 {
            stored.merge(&concurrent);
            stored = serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap();
            assert_eq!(stored.reveal(&shared_placeholder), shared_placeholder);
            assert_eq!(stored.entry_count(), 3);
            assert_round_trips(&stored, &text);
        }
    }
}
