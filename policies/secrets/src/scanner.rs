//! The state of one pass over an event's decoded texts.

use std::collections::BTreeMap;
use std::ops::Range;

use varco_sdk::Span;
use varco_sdk::text::{Plain, tail};

use crate::names::{NameClass, Names};

/// The maximum lookbehind. A stream's window has 512 bytes before a match, part of which the name
/// itself may occupy.
pub const LOOKBEHIND_BYTES: usize = 400;
/// The maximum number of rejected values that may enclose a match that is still scanned. This
/// bounds the number of reads of each byte.
const MAX_NESTING: usize = 3;

/// A secret, in decoded offsets.
pub struct Secret {
    pub kind: &'static str,
    pub span: Span,
}

/// Reads the decoded texts, and collects the secrets in them.
pub struct Scanner<'a> {
    pub plain: &'a Plain<'a>,
    /// The `min_length` setting.
    pub min_length: usize,
    /// Whether a label was read that may be structural.
    pub may_have_fields: bool,
    text_index: usize,
    text: &'a str,
    /// The end offsets of the values that were read for earlier matches in this text.
    scanned_ends: Vec<usize>,
    /// The offset before which matches are skipped.
    consumed_end: usize,
    /// The end offset of the last label.
    label_end: usize,
    label_classes: BTreeMap<&'a str, Option<NameClass>>,
    secrets: Vec<Secret>,
}

impl<'a> Scanner<'a> {
    /// Starts at the first text of `plain`.
    pub fn new(plain: &'a Plain<'a>, min_length: usize) -> Self {
        let text = plain.text(0);
        Self {
            plain,
            min_length,
            may_have_fields: false,
            text_index: 0,
            text,
            scanned_ends: Vec::new(),
            consumed_end: 0,
            label_end: 0,
            label_classes: BTreeMap::new(),
            secrets: Vec::new(),
        }
    }

    /// Makes offsets refer to the text at `text_index`.
    pub fn select_text(&mut self, text_index: usize) {
        if text_index != self.text_index {
            self.text_index = text_index;
            self.text = self.plain.text(text_index);
            self.scanned_ends.clear();
            self.consumed_end = 0;
            self.label_end = 0;
        }
    }

    /// The index of the selected text.
    pub fn get_text_index(&self) -> usize {
        self.text_index
    }

    /// The selected text in `range`.
    pub fn get_text(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }

    /// Up to [`LOOKBEHIND_BYTES`] of the text before `offset`.
    pub fn get_before(&self, offset: usize) -> &'a str {
        tail(self.get_text(0..offset), LOOKBEHIND_BYTES)
    }

    /// The text from `offset` on.
    pub fn get_after(&self, offset: usize) -> &'a str {
        self.text.get(offset..).unwrap_or_default()
    }

    /// The offset of `suffix`, which is a slice that runs to the end of the text.
    pub fn get_offset(&self, suffix: &str) -> usize {
        self.text.len().saturating_sub(suffix.len())
    }

    /// The source text of the character at `offset`, such as `%20` for a space.
    pub fn get_source(&self, offset: usize) -> &'a str {
        let length = self.get_after(offset).chars().next().map_or(0, char::len_utf8);
        self.plain.source(Span { text: self.text_index, start: offset, end: offset + length })
    }

    /// Records that a value was read up to `end`.
    pub fn mark_scanned(&mut self, end: usize) {
        self.scanned_ends.push(end);
    }

    /// Whether `offset` is inside more than [`MAX_NESTING`] values that were already read.
    pub fn is_nested_too_deeply(&mut self, offset: usize) -> bool {
        self.scanned_ends.retain(|&end| end > offset);
        self.scanned_ends.len() > MAX_NESTING
    }

    /// Records that matches before `end` are to be skipped.
    pub fn mark_consumed(&mut self, end: usize) {
        self.consumed_end = self.consumed_end.max(end);
    }

    /// The offset before which matches are skipped.
    pub fn get_consumed_end(&self) -> usize {
        self.consumed_end
    }

    /// Records that a label ends at `end`.
    pub fn mark_label(&mut self, end: usize) {
        self.label_end = end;
    }

    /// Whether `offset` is in a label that was already read, as `key` is in `secret_key`.
    pub fn is_in_last_label(&self, offset: usize) -> bool {
        offset < self.label_end
    }

    /// The class of `label`, cached because logs and tables repeat their labels.
    pub fn classify_label(&mut self, names: &Names, label: &'a str) -> Option<NameClass> {
        *self.label_classes.entry(label).or_insert_with(|| names.classify(label))
    }

    /// Whether `value` satisfies the `min_length` setting.
    pub fn is_long_enough(&self, value: &str) -> bool {
        value.chars().take(self.min_length).count() == self.min_length
    }

    /// Records a secret in `range` of the text at `text_index`.
    pub fn report_in_text(&mut self, kind: &'static str, text_index: usize, range: Range<usize>) {
        self.secrets.push(Secret { kind, span: Span { text: text_index, ..range.into() } });
    }

    /// Records a secret in `range` of the selected text.
    pub fn report(&mut self, kind: &'static str, range: Range<usize>) {
        self.report_in_text(kind, self.text_index, range);
    }

    /// The secrets, in the order of their reports. They may overlap.
    pub fn into_secrets(self) -> Vec<Secret> {
        self.secrets
    }
}
