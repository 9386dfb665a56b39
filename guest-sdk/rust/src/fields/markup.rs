//! Finds fields in XML and HTML.

use super::Relation;
use super::cells::{Header, is_header_text};
use super::collector::{Collector, Pair, Role};
use super::lines::Slice;
use super::tags::{Tag, parse_tag};

/// The maximum nesting depth. Deeper nesting discards the outermost open element.
const MAX_DEPTH: usize = 32;
const MAX_COLUMN_SPAN: usize = 64;
const VOID_ELEMENTS: [&str; 6] = ["br", "hr", "img", "input", "meta", "wbr"];
/// Elements whose text labels the next sibling element.
const LABEL_ELEMENTS: [&str; 6] = ["dt", "key", "label", "b", "strong", "span"];
const CDATA_START: &str = "<![CDATA[";

/// The text inside an element and its descendants.
#[derive(Clone, Copy, Default)]
struct Content<'a> {
    first_text: Option<Slice<'a>>,
    has_more_text: bool,
}

struct Element<'a> {
    name: Slice<'a>,
    /// The labels in the element's `name`, `key` or `type` attribute.
    attribute_labels: Vec<Slice<'a>>,
    content: Content<'a>,
    has_children: bool,
    /// The `<name>` and `<value>` children.
    pair: Pair<'a>,
    /// The text of the previous sibling, if that labels this element.
    sibling_label: Option<Slice<'a>>,
    column_span: usize,
}

struct Cell<'a> {
    column_index: usize,
    text: Slice<'a>,
    is_heading: bool,
}

#[derive(Default)]
struct Scanner<'a> {
    stack: Vec<Element<'a>>,
    /// The text of the element that has just closed, if it labels the next one.
    sibling_label: Option<Slice<'a>>,
    header: Header<'a>,
    row: Vec<Cell<'a>>,
    row_index: usize,
    column_index: usize,
}

pub fn scan_markup<'a>(text: Slice<'a>, collector: &mut Collector<'a>) {
    let mut scanner = Scanner::default();
    let mut attributes = Vec::new();
    let mut text_start = 0;
    let mut offset = 0;
    while let Some(distance) = text.skip(offset).text.find('<') {
        let start = offset + distance;
        let rest = text.skip(start);
        offset = start + 1;
        if rest.text.starts_with(CDATA_START) {
            let end = rest.text.find("]]>").unwrap_or(rest.text.len());
            scanner.add_text(text.slice(text_start..start));
            scanner.add_text(rest.slice(CDATA_START.len()..end));
            offset = start + end + "]]>".len();
            text_start = offset;
        } else if let Some(tag) = parse_tag(limit_tag(rest, collector), &mut attributes) {
            scanner.add_text(text.slice(text_start..start));
            if tag.is_closing {
                scanner.close_element(tag.name.text, collector);
            } else {
                scanner.open_element(&tag, &attributes, collector);
            }
            offset = start + tag.length;
            text_start = offset;
        }
    }
    scanner.end_row(collector);
}

/// Truncates `text` at the next `<`, which keeps the scan linear. A tag may contain one `&lt;`.
fn limit_tag<'a>(text: Slice<'a>, collector: &Collector) -> Slice<'a> {
    let mut end = text.find_byte(1, |byte| byte == b'<');
    if !text.slice(0..end).text.contains('>')
        && end < text.text.len()
        && collector.get_source_width(text, end) > 1
    {
        end = text.find_byte(end + 1, |byte| byte == b'<');
    }
    text.slice(0..end)
}

fn is_listed(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

impl<'a> Content<'a> {
    fn append(&mut self, other: Content<'a>) {
        self.has_more_text |=
            other.has_more_text || self.first_text.is_some() && other.first_text.is_some();
        self.first_text = self.first_text.or(other.first_text);
    }
}

impl<'a> Scanner<'a> {
    fn add_text(&mut self, text: Slice<'a>) {
        let text = text.trim();
        if text.text.is_empty() || text.text == ":" {
            return;
        }
        self.sibling_label = None;
        if let Some(element) = self.stack.last_mut() {
            element.content.append(Content { first_text: Some(text), has_more_text: false });
        }
    }

    fn open_element(
        &mut self,
        tag: &Tag<'a>,
        attributes: &[(Slice<'a>, Slice<'a>)],
        collector: &mut Collector<'a>,
    ) {
        let name = tag.name;
        // HTML allows a cell's end tag to be omitted.
        if is_listed(name.text, &["td", "th", "tr"])
            && let Some(open) =
                self.stack.last().filter(|open| is_listed(open.name.text, &["td", "th"]))
        {
            self.close_element(open.name.text, collector);
        }
        self.update_table(name.text, collector);
        let mut pair = Pair::default();
        let mut column_span = 1;
        for &(attribute, value) in attributes {
            if collector.is_label(attribute) {
                collector.add_field(attribute, value, Relation::Direct);
            }
            collector.extend_pair(&mut pair, Role::from_key(attribute.text), value);
            if attribute.text.eq_ignore_ascii_case("colspan") {
                column_span = value.text.parse().unwrap_or(1).min(MAX_COLUMN_SPAN);
            }
        }
        collector.add_pair(&pair);
        let sibling_label = self.sibling_label.take();
        if let Some(&value) = pair.values.first() {
            if collector.is_label(name) {
                collector.add_field(name, value, Relation::Direct);
            }
            if let Some(label) = sibling_label {
                collector.add_field(label, value, Relation::Pair);
            }
        }
        if tag.is_self_closing || is_listed(name.text, &VOID_ELEMENTS) {
            return;
        }
        if self.stack.len() == MAX_DEPTH {
            self.stack.remove(0);
        }
        self.stack.push(Element {
            name,
            attribute_labels: pair.names,
            content: Content::default(),
            has_children: false,
            pair: Pair::default(),
            sibling_label,
            column_span,
        });
    }

    /// Closes the element `name` and adds its fields. Unclosed tags, as in `Vec<Password>`, add no
    /// content fields.
    fn close_element(&mut self, name: &str, collector: &mut Collector<'a>) {
        self.sibling_label = None;
        if let Some(depth) =
            self.stack.iter().rposition(|open| open.name.text.eq_ignore_ascii_case(name))
        {
            while self.stack.len() > depth
                && let Some(element) = self.stack.pop()
            {
                if self.stack.len() == depth || is_listed(element.name.text, &["td", "th"]) {
                    self.add_element(&element, collector);
                }
                if let Some(parent) = self.stack.last_mut() {
                    parent.content.append(element.content);
                    parent.has_children = true;
                }
            }
        }
        self.update_table(name, collector);
    }

    fn add_element(&mut self, element: &Element<'a>, collector: &mut Collector<'a>) {
        let name = element.name;
        collector.add_pair(&element.pair);
        if is_listed(name.text, &["td", "th"]) {
            if let Some(text) = element.content.first_text {
                let is_heading = name.text.eq_ignore_ascii_case("th");
                self.row.push(Cell { column_index: self.column_index, text, is_heading });
            }
            self.column_index += element.column_span;
        }
        let Content { first_text: Some(text), has_more_text: false } = element.content else {
            return;
        };
        if let Some(label) = element.sibling_label {
            collector.add_field(label, text, Relation::Pair);
        }
        if is_listed(name.text, &LABEL_ELEMENTS)
            && is_header_text(text.text.trim_end_matches(':'))
            && collector.is_label(text)
        {
            self.sibling_label = Some(text);
        }
        let role = Role::from_key(name.text);
        if let Some(parent) = self.stack.last_mut() {
            collector.extend_pair(&mut parent.pair, role, text);
        }
        if element.has_children {
            return;
        }
        if collector.is_label(name) {
            collector.add_field(name, text, Relation::Direct);
        }
        for &label in &element.attribute_labels {
            collector.add_field(label, text, Relation::Pair);
        }
        if let Some(parent) = self.stack.last() {
            let is_value = role == Role::Value;
            if collector.is_label(parent.name) {
                collector.add_field(
                    parent.name,
                    text,
                    if is_value { Relation::Direct } else { Relation::Parent },
                );
            }
            for &label in &parent.attribute_labels {
                collector.add_field(
                    label,
                    text,
                    if is_value { Relation::Pair } else { Relation::Parent },
                );
            }
        }
    }

    /// Ends the current row or table if `name` is that of a tag that delimits one.
    fn update_table(&mut self, name: &str, collector: &mut Collector<'a>) {
        if is_listed(name, &["tr", "table"]) {
            self.end_row(collector);
        }
        if name.eq_ignore_ascii_case("table") {
            self.header = Header::default();
            self.row_index = 0;
        }
    }

    fn end_row(&mut self, collector: &mut Collector<'a>) {
        self.column_index = 0;
        let Some(first) = self.row.first() else { return };
        let is_pair = self.row.len() == 2 && collector.is_label(first.text);
        let is_header = self.row.iter().all(|cell| cell.is_heading)
            || self.row_index == 0
                && !is_pair
                && self.row.iter().all(|cell| is_header_text(cell.text.text));
        if is_header {
            let mut header = Header::default();
            for cell in &self.row {
                header.add_column(cell.column_index, cell.text, collector);
            }
            // A single heading cell inside the table is the title of a group of rows.
            if self.row.len() > 1 || self.header.is_empty() {
                self.header = header;
            }
        } else {
            let mut label = None;
            for cell in &self.row {
                self.header.add_cell(cell.column_index, cell.text, collector);
                if let Some(label) = label.take() {
                    collector.add_field(label, cell.text, Relation::Pair);
                } else if is_header_text(cell.text.text.trim_end_matches(':'))
                    && collector.is_label(cell.text)
                {
                    label = Some(cell.text);
                }
            }
        }
        self.row_index += 1;
        self.row.clear();
    }
}
