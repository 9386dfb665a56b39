//! The per-event and per-text state that detectors read.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use varco_sdk::fields::{Field, Relation, find_fields};
use varco_sdk::text::{Plain, head, tail};
use varco_sdk::{Event, Layer, Span};

use crate::Detector;
use crate::kind::Kind;
use crate::label::{Label, ends_with_placeholder};
use crate::tokens::get_last_word;
use crate::vocabulary::{Meaning, Strength, can_label_field};

/// The maximum offset in a field's value at which the field's label applies.
const MAX_FIELD_OFFSET: usize = 48;
/// The maximum number of fields that are compared for one position.
const MAX_FIELDS_PER_VALUE: usize = 6;
/// The maximum number of bytes read from the token after a value. `patterns::NEXT_TOKEN` must match
/// at least as many.
const NEXT_TOKEN_BYTES: usize = 16;

/// A value in one of the decoded texts.
#[derive(Clone)]
pub struct Detection {
    pub kind: Kind,
    pub range: Range<usize>,
}

impl Detection {
    pub fn new(kind: Kind, range: Range<usize>) -> Self {
        Self { kind, range }
    }
}

/// The state shared by all texts of one event.
pub struct Document<'a> {
    pub detector: &'a Detector,
    pub event: &'a Event,
    pub plain: &'a Plain<'a>,
    /// Initialized lazily, because most events need no label lookup.
    fields: OnceCell<Vec<Field>>,
    field_labels: RefCell<BTreeMap<String, Label>>,
}

impl<'a> Document<'a> {
    pub fn new(detector: &'a Detector, event: &'a Event, plain: &'a Plain<'a>) -> Self {
        Self { detector, event, plain, fields: OnceCell::new(), field_labels: RefCell::default() }
    }

    /// Parses the label in `name`. The result is cached, because the cells of a column share it.
    fn read_field_label(&self, name: &str) -> Label {
        let mut cache = self.field_labels.borrow_mut();
        if let Some(&label) = cache.get(name) {
            return label;
        }
        let label = Label::from_name(name, &self.detector.vocabulary);
        cache.insert(name.to_owned(), label);
        label
    }

    fn is_field_label(&self, name: &str) -> bool {
        let label = Label::from_name(name, &self.detector.vocabulary);
        let is_reply = self.event.layer == Layer::Output;
        match label.meaning {
            _ if name
                .match_indices(']')
                .any(|(end, _)| ends_with_placeholder(head(name, end + 1))) =>
            {
                false
            }
            Some(Meaning::Personal(kind, strength)) => {
                // A streamed reply is buffered for at most two words after a label.
                let is_in_reach =
                    !is_reply || !label.has_following_word || name.matches(' ').count() <= 2;
                can_label_field(kind, strength) && label.distance <= 2 && is_in_reach
            }
            // These common words do not buffer a streamed reply, so they cannot label its fields.
            Some(_) => label.distance == 0 && !is_reply,
            None => false,
        }
    }

    /// Whether the key of `value` is a word such as `number`, so that the parent's label applies.
    fn has_linking_key(&self, value: Span) -> bool {
        let [mut before, ..] = self.plain.around(value);
        if before.is_empty() {
            before = self.plain.text(value.text.saturating_sub(1));
        }
        let key = get_last_word(tail(before, 32).trim_end_matches([' ', ':', '"', '\'', '>']));
        matches!(self.detector.vocabulary.match_suffix(&[key]), Some((Meaning::Linking, _)))
    }

    /// Returns the label and the value's start of the field that contains `position`. The
    /// precedence is: the value's own personal label, an unrelated label, a parent's label.
    fn find_field_label(&self, position: Span) -> Option<(Label, usize)> {
        let fields = self
            .fields
            .get_or_init(|| find_fields(self.event, self.plain, |name| self.is_field_label(name)));
        let end = fields.partition_point(|field| {
            (field.value.text, field.value.start) <= (position.text, position.start)
        });
        let mut best: Option<(u8, Label, usize)> = None;
        for field in fields.get(..end)?.iter().rev().take(MAX_FIELDS_PER_VALUE) {
            let value = field.value;
            if value.text != position.text
                || value.end <= position.start
                || position.start - value.start > MAX_FIELD_OFFSET
            {
                continue;
            }
            let [_, name, _] = self.plain.around(field.label);
            let mut label = self.read_field_label(name);
            let rank = match (label.meaning, field.relation) {
                (Some(Meaning::Personal(..)), Relation::Parent) if self.has_linking_key(value) => 1,
                (Some(Meaning::Personal(kind, _)), Relation::Parent) => {
                    label.meaning = Some(Meaning::Personal(kind, Strength::Ambiguous));
                    1
                }
                (Some(Meaning::Personal(..)), _) => 3,
                (_, Relation::Parent | Relation::Pair) => continue,
                _ => 2,
            };
            if best.is_none_or(|(best_rank, ..)| rank > best_rank) {
                best = Some((rank, label, value.start));
            }
        }
        best.map(|(_, label, start)| (label, start))
    }
}

/// One decoded text, and the scanner's state in it.
pub struct Context<'a> {
    pub document: &'a Document<'a>,
    pub text_index: usize,
    pub text: &'a str,
    /// The last detection before the current position.
    pub previous: Option<Detection>,
    /// The offset and result of the last [`Self::find_label`] call, which detectors repeat.
    cached_label: std::cell::Cell<Option<(usize, Label)>>,
}

impl<'a> Context<'a> {
    pub fn new(document: &'a Document<'a>, text_index: usize) -> Self {
        Self {
            document,
            text_index,
            text: document.plain.text(text_index),
            previous: None,
            cached_label: None.into(),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }

    pub fn slice_before(&self, offset: usize) -> &'a str {
        self.slice(0..offset)
    }

    pub fn slice_after(&self, offset: usize) -> &'a str {
        self.slice(offset..self.text.len())
    }

    pub fn to_span(&self, range: Range<usize>) -> Span {
        Span { text: self.text_index, ..range.into() }
    }

    pub fn is_enabled(&self, kind: Kind) -> bool {
        self.document.detector.kinds.contains(&kind)
    }

    /// The text from `offset` to the end of the next token on the line. A streamed reply guarantees
    /// no further lookahead.
    pub fn peek_next_token(&self, offset: usize) -> &'a str {
        let rest = head(self.slice_after(offset), 2 * NEXT_TOKEN_BYTES);
        let token = rest.trim_start_matches([' ', ',', '(', '-']);
        let token_length = head(token, NEXT_TOKEN_BYTES)
            .find(char::is_whitespace)
            .unwrap_or(token.len().min(NEXT_TOKEN_BYTES));
        head(rest, rest.len() - token.len() + token_length)
    }

    /// The previous detection, if only a list separator lies between it and `offset`.
    pub fn get_previous_item(&self, offset: usize) -> Option<&Detection> {
        let previous = self.previous.as_ref()?;
        let gap = self.text.get(previous.range.end..offset)?;
        (gap.len() <= 3 && gap.bytes().all(|byte| b" ,;/".contains(&byte))).then_some(previous)
    }

    /// The label of the value that starts at `offset`. A label inside a field's value, as in
    /// `"phone": "order 1234567"`, takes precedence over the field's label.
    pub fn find_label(&self, offset: usize) -> Label {
        if let Some((cached_offset, label)) = self.cached_label.get()
            && cached_offset == offset
        {
            return label;
        }
        let vocabulary = &self.document.detector.vocabulary;
        let label = match self.document.find_field_label(self.to_span(offset..offset)) {
            Some((field_label, value_start)) if value_start == offset => field_label,
            Some((field_label, value_start)) => {
                let prefix = self.slice(value_start..offset);
                let inner = Label::from_prose(prefix, vocabulary);
                if inner.meaning.is_some()
                    || prefix
                        .contains(|character: char| character.is_ascii_digit() || character == ']')
                {
                    inner
                } else {
                    Label { distance: field_label.distance + inner.distance, ..field_label }
                }
            }
            None => Label::from_prose(self.slice_before(offset), vocabulary),
        };
        self.cached_label.set(Some((offset, label)));
        label
    }

    /// The meaning of one word, such as the one after a number.
    pub fn look_up_word(&self, word: &str) -> Option<Meaning> {
        let (meaning, _) = self.document.detector.vocabulary.match_suffix(&[word])?;
        Some(meaning)
    }
}
