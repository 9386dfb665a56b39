//! The state that all scanners share: the label predicate and the fields found so far.

use super::lines::Slice;
use super::{Field, Relation};
use crate::text::Plain;

const MAX_LABEL_BYTES: usize = 64;
const CACHE_SIZE: usize = 64;
/// The maximum number of labels in one name/value pair, which bounds the fields per value.
const MAX_PAIR_NAMES: usize = 3;

/// The role of a key, element or attribute in a name/value pair or a table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// The content is a label.
    Name,
    /// The content is the labelled value.
    Value,
    /// The content is a list of column headers.
    Columns,
    /// The content is a list of rows.
    Rows,
    #[default]
    Other,
}

pub const NAME_KEYS: [&str; 15] = [
    "name",
    "key",
    "id",
    "type",
    "label",
    "field",
    "property",
    "itemprop",
    "system",
    "header",
    "variable",
    "attribute",
    "parameterkey",
    "optionname",
    "autocomplete",
];
pub const VALUE_KEYS: [&str; 6] =
    ["value", "values", "val", "content", "parametervalue", "stringvalue"];
const COLUMNS_KEYS: [&str; 6] =
    ["columns", "cols", "headers", "fields", "column_names", "columnnames"];
pub const ROWS_KEYS: [&str; 4] = ["rows", "data", "records", "results"];

impl Role {
    pub fn from_key(key: &str) -> Self {
        let is_in = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
        if is_in(&NAME_KEYS) {
            Self::Name
        } else if is_in(&VALUE_KEYS) {
            Self::Value
        } else if is_in(&COLUMNS_KEYS) {
            Self::Columns
        } else if is_in(&ROWS_KEYS) {
            Self::Rows
        } else {
            Self::Other
        }
    }
}

/// The names and values of one object or element, which may come in either order.
#[derive(Default)]
pub struct Pair<'a> {
    pub names: Vec<Slice<'a>>,
    pub values: Vec<Slice<'a>>,
}

pub struct Collector<'a> {
    pub plain: &'a Plain<'a>,
    predicate: &'a mut dyn FnMut(&str) -> bool,
    /// A direct-mapped cache of `predicate`: a large document repeats a few labels.
    cache: [(&'a str, bool); CACHE_SIZE],
    fields: Vec<Field>,
}

impl<'a> Collector<'a> {
    pub fn new(plain: &'a Plain<'a>, predicate: &'a mut dyn FnMut(&str) -> bool) -> Self {
        Self { plain, predicate, cache: [("", false); CACHE_SIZE], fields: Vec::new() }
    }

    pub fn is_label(&mut self, label: Slice<'a>) -> bool {
        let label = label.text;
        if label.is_empty() || label.len() > MAX_LABEL_BYTES {
            return false;
        }
        let hash = label
            .bytes()
            .fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let Some(entry) = self.cache.get_mut(hash % CACHE_SIZE) else { return false };
        if entry.0 != label {
            *entry = (label, !label.contains('\n') && (self.predicate)(label));
        }
        entry.1
    }

    /// Adds a field whose `label` has passed [`Self::is_label`].
    pub fn add_field(&mut self, label: Slice, value: Slice, relation: Relation) {
        let value = value.trim();
        if !value.text.is_empty() {
            self.fields.push(Field { label: label.to_span(), value: value.to_span(), relation });
        }
    }

    /// Records `content` in `pair` if `role` makes it a value, or a name that is a label.
    pub fn extend_pair(&mut self, pair: &mut Pair<'a>, role: Role, content: Slice<'a>) {
        if role == Role::Value {
            pair.values.push(content);
        } else if role == Role::Name && pair.names.len() < MAX_PAIR_NAMES && self.is_label(content)
        {
            pair.names.push(content);
        }
    }

    pub fn add_pair(&mut self, pair: &Pair) {
        for &name in &pair.names {
            for &value in &pair.values {
                self.add_field(name, value, Relation::Pair);
            }
        }
    }

    /// The length, before decoding, of the one-byte character at `offset`: 1 for `"`, 2 for `\"`.
    pub fn get_source_width(&self, text: Slice, offset: usize) -> usize {
        let source = self.plain.original(text.slice(offset..offset + 1).to_span());
        source.end - source.start
    }

    /// The number of backslashes before the quote at `offset` in the source, unless the quote is
    /// written in another encoding.
    pub fn count_quote_backslashes(&self, text: Slice, offset: usize) -> Option<usize> {
        let backslashes = self
            .plain
            .source(text.slice(offset..offset + 1).to_span())
            .strip_suffix(['"', '\''])?;
        backslashes.bytes().all(|byte| byte == b'\\').then_some(backslashes.len())
    }

    pub fn into_sorted_fields(mut self) -> Vec<Field> {
        self.fields.sort_by_key(|field| (field.value, field.label, field.relation));
        self.fields.dedup_by_key(|field| (field.value, field.label));
        self.fields
    }
}
