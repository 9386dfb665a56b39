//! Finds multi-line YAML fields: `name:` with `value:`, and the values indented under a key.

use super::Relation;
use super::collector::{Collector, Pair, Role};
use super::lines::{Slice, measure_line_number};

const MAX_DEPTH: usize = 64;

struct Line<'a> {
    /// The column of the content. A list's `-` and a diff marker count as indentation.
    indent: usize,
    is_list_item: bool,
    key: Option<Slice<'a>>,
    value: Slice<'a>,
}

/// A mapping whose keys are at one indentation.
struct Mapping<'a> {
    indent: usize,
    pair: Pair<'a>,
    /// The last key, if its value is on the following lines.
    open_key: Option<Slice<'a>>,
    is_block_scalar: bool,
}

pub fn scan_yaml<'a>(text: Slice<'a>, collector: &mut Collector<'a>) {
    let mut stack: Vec<Mapping> = Vec::new();
    let mut rest = text;
    while !rest.text.is_empty() {
        let (line, following) = rest.split_first_line();
        rest = following;
        let Some(line) = parse_line(line.skip(measure_line_number(line))) else { continue };
        let is_finished = |mapping: &mut Mapping| {
            mapping.indent > line.indent
                || mapping.indent == line.indent && (line.is_list_item || line.key.is_none())
        };
        while let Some(mapping) = stack.pop_if(is_finished) {
            collector.add_pair(&mapping.pair);
        }
        if let Some(parent) = stack.iter_mut().rev().find(|mapping| mapping.indent < line.indent) {
            add_child(parent, &line, collector);
        }
        let Some(key) = line.key else { continue };
        if stack.len() < MAX_DEPTH
            && stack.last().is_none_or(|mapping| mapping.indent < line.indent)
        {
            stack.push(Mapping {
                indent: line.indent,
                pair: Pair::default(),
                open_key: None,
                is_block_scalar: false,
            });
        }
        if let Some(mapping) = stack.last_mut() {
            add_entry(mapping, key, line.value, collector);
        }
    }
    for mapping in stack {
        collector.add_pair(&mapping.pair);
    }
}

fn add_entry<'a>(
    mapping: &mut Mapping<'a>,
    key: Slice<'a>,
    value: Slice<'a>,
    collector: &mut Collector<'a>,
) {
    mapping.is_block_scalar = matches!(value.text, "|" | "|-" | "|+" | ">" | ">-" | ">+");
    mapping.open_key = (mapping.is_block_scalar || value.text.is_empty()).then_some(key);
    // A trailing comma or an opening bracket belongs to an object literal, not to YAML.
    if mapping.open_key.is_some() || value.text.ends_with([',', '{', '[', '(', ';']) {
        return;
    }
    let role = Role::from_key(key.text);
    // Without list markers, a second `value`, or a name after a complete pair, starts the next pair.
    let is_complete = !mapping.pair.names.is_empty() && !mapping.pair.values.is_empty();
    if role == Role::Value && !mapping.pair.values.is_empty() || role == Role::Name && is_complete {
        collector.add_pair(&std::mem::take(&mut mapping.pair));
    }
    collector.extend_pair(&mut mapping.pair, role, parse_scalar(value));
}

fn add_child<'a>(parent: &mut Mapping<'a>, line: &Line<'a>, collector: &mut Collector<'a>) {
    let Some(key) = parent.open_key else { return };
    let value = if parent.is_block_scalar { line.value } else { parse_scalar(line.value) };
    // Under a heading such as `To reset your password:`, a line with words is an instruction.
    if key.text.contains(' ') && value.text.contains(char::is_alphabetic) {
        return;
    }
    let relation = if line.key.is_some() {
        Relation::Parent
    } else if parent.is_block_scalar {
        Relation::Direct
    } else if line.is_list_item {
        Relation::Item
    } else if !value.text.contains(char::is_alphabetic) || !line.value.text.contains([' ', '(']) {
        Relation::Parent
    } else {
        // A statement under `else:`, or a parameter's description in a docstring.
        return;
    };
    if line.key.is_none() && Role::from_key(key.text) == Role::Value {
        parent.pair.values.push(value);
    }
    if collector.is_label(key) {
        collector.add_field(key, value, relation);
    }
}

/// Returns `None` for a blank line or a comment.
fn parse_line(line: Slice) -> Option<Line> {
    let has_diff_marker = matches!(
        line.text.as_bytes(),
        [b'+', b' ' | b'-' | b'A'..=b'z', ..]
            | [b'-', b' ', b' ', ..]
            | [b'-', b'-' | b'A'..=b'z', ..]
    );
    let mut indent = line.find_byte(has_diff_marker.into(), |byte| byte != b' ' && byte != b'\t');
    let is_list_item = line.skip(indent).text.starts_with("- ");
    if is_list_item {
        indent = line.find_byte(indent + 1, |byte| byte != b' ');
    }
    let content = line.skip(indent).trim();
    if content.get_byte(0)? == b'#' {
        return None;
    }
    let is_key_byte = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'_' | b'-' | b'.' | b'"' | b'\'' | b'*' | b' ' | 0x80..)
    };
    let key_end = content.find_byte(0, |byte| !is_key_byte(byte));
    // A key of several words is accepted only as a heading, with no value on its line.
    let is_key = match content.skip(key_end).text.as_bytes() {
        [b':'] => true,
        [b':', b' ' | b'\t', ..] => !content.slice(0..key_end).text.contains(' '),
        _ => false,
    };
    if key_end > 0 && is_key {
        let key = Some(content.slice(0..key_end).unquote());
        return Some(Line { indent, is_list_item, key, value: content.skip(key_end + 1).trim() });
    }
    Some(Line { indent, is_list_item, key: None, value: content })
}

/// Removes a trailing comment and the quotes.
fn parse_scalar(value: Slice) -> Slice {
    let quoted_length = match value.get_byte(0) {
        Some(quote @ (b'"' | b'\'')) => value.find_byte(1, |byte| byte == quote),
        _ => 0,
    };
    let comment =
        value.skip(quoted_length).text.as_bytes().windows(2).position(|pair| matches!(pair, b" #"));
    value.slice(0..comment.map_or(value.text.len(), |offset| quoted_length + offset)).unquote()
}
