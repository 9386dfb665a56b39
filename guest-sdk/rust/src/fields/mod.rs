//! Finds the values that a document's structure labels: by a column header, an element or attribute
//! name, a JSON key, or a name/value pair.
//!
//! `name = value` and `name: value` on one line, and labels in prose, are left to the policy.
//!
//! ```
//! use varco_sdk::{Event, fields::find_fields, text::Plain};
//!
//! let event = Event::input("name,phone\nAnn,2125550147");
//! let plain = Plain::of(&event);
//! let fields = find_fields(&event, &plain, |label| label == "phone");
//! assert_eq!(event.at(plain.original(fields[0].value)), Some("2125550147"));
//! ```

mod cells;
mod collector;
mod identifier;
mod json;
mod json_tokens;
mod lines;
mod markup;
mod reach;
mod sql;
mod table;
mod tags;
#[cfg(test)]
mod tests;
mod yaml;

pub use identifier::split_identifier;
pub use reach::build_stream_reach;

use crate::text::Plain;
use crate::{Event, Span, TextKind};
use collector::Collector;
use lines::Slice;

/// A label and a value that it applies to, in the decoded offsets of [`Plain`]. Both are trimmed,
/// unquoted and not empty. In a tool event they may be in different texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The label, at most 64 bytes long.
    pub label: Span,
    /// The value.
    pub value: Span,
    /// The structure that connects them.
    pub relation: Relation,
}

/// How a label is connected to its value, from the strongest evidence to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    /// The label is the value's key, element name or attribute name.
    Direct,
    /// The label is itself data: `{"name": LABEL, "value": VALUE}`, or the cell before the value.
    Pair,
    /// The label is the header of the value's column.
    Column,
    /// The label is the key of the list that contains the value.
    Item,
    /// The label names the enclosing object or element, as in `{LABEL: {"home": VALUE}}`. The value
    /// may be only a property of what the label names, such as its type.
    Parent,
}

/// Returns the fields whose label `is_label` accepts, sorted by value. A value may have several
/// labels. Runs in linear time. The results of `is_label` are cached, so it must be pure.
pub fn find_fields(
    event: &Event,
    plain: &Plain,
    mut is_label: impl FnMut(&str) -> bool,
) -> Vec<Field> {
    let mut collector = Collector::new(plain, &mut is_label);
    if let Some(tool) = &event.tool {
        let document = tool.result.as_ref().unwrap_or(&tool.arguments);
        json_tokens::scan_document(document.text(), &mut collector);
    }
    for (text_index, text) in event.texts.iter().enumerate() {
        if text.kind == TextKind::Prose {
            scan_text(Slice::new(text_index, plain.text(text_index)), &mut collector);
        }
    }
    collector.into_sorted_fields()
}

fn scan_text<'a>(text: Slice<'a>, collector: &mut Collector<'a>) {
    // Most strings of a JSON event are single values, which one pass rules out.
    let is_structural =
        |byte| matches!(byte, b'\n' | b'\t' | b'"' | b'\'' | b'<' | b'[' | b'|' | 0xE2);
    if !text.text.bytes().any(is_structural) {
        return;
    }
    markup::scan_markup(text, collector);
    sql::scan_sql(text, collector);
    // A multi-line string inside JSON is a document of its own, whose first and last lines do not
    // include the JSON around it.
    let mut boundaries = json_tokens::scan_text(text, collector);
    boundaries.push(text.text.len());
    let mut start = 0;
    for end in boundaries {
        let segment = text.slice(start..end);
        table::scan_tables(segment, collector);
        yaml::scan_yaml(segment, collector);
        start = end;
    }
}
