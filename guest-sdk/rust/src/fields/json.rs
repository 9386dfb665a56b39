//! Finds fields in a sequence of JSON tokens. It builds no tree, and recovers from invalid input.

use super::Relation;
use super::cells::{Header, is_header_text};
use super::collector::{Collector, Pair, Role};
use super::lines::Slice;

/// The nesting limit of `serde_json`. Deeper input restarts the parser.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    OpenObject,
    /// `[`, or the `(` of a tuple.
    OpenArray,
    /// The `(` after a name.
    OpenCall,
    Close,
    Colon,
    Comma,
    /// A string or a number.
    Scalar(Slice<'a>),
    /// An unquoted key, a keyword or a variable. It is never a field's value.
    Word(Slice<'a>),
    Invalid,
}

impl Token<'_> {
    pub fn can_precede_value(self) -> bool {
        matches!(
            self,
            Self::OpenObject | Self::OpenArray | Self::OpenCall | Self::Colon | Self::Comma
        )
    }
}

#[derive(Clone, Copy)]
struct Key<'a> {
    name: Slice<'a>,
    is_quoted: bool,
}

/// An open object, array or argument list.
#[derive(Default)]
struct Container<'a> {
    is_array: bool,
    /// The label that applies to the container's scalars.
    label: Option<(Slice<'a>, Relation)>,
    /// The role of the nearest ancestor key.
    role: Role,
    item_index: usize,
    pair: Pair<'a>,
    /// The scalars of an array inside an array, each with its item index.
    row: Vec<(usize, Slice<'a>)>,
    header: Header<'a>,
    /// Cells whose header is under a sibling key, which may come later.
    pending_cells: Vec<(usize, Slice<'a>)>,
}

#[derive(Default)]
pub struct Parser<'a> {
    stack: Vec<Container<'a>>,
    /// The last scalar or word, which the next token identifies as a key or a value.
    operand: Option<Key<'a>>,
    key: Option<Key<'a>>,
}

impl<'a> Parser<'a> {
    pub fn push_token(&mut self, token: Token<'a>, collector: &mut Collector<'a>) {
        let operand = self.operand.take();
        if matches!(token, Token::Colon) {
            self.key = operand;
            return;
        }
        if let Some(operand) = operand {
            let key = self.key.take();
            if operand.is_quoted {
                self.add_scalar(key, operand.name, collector);
            } else if matches!(token, Token::Word(_)) {
                // Two consecutive words are prose or a statement.
                self.close_all(collector);
            }
        }
        match token {
            Token::Scalar(name) => self.operand = Some(Key { name, is_quoted: true }),
            Token::Word(name) => self.operand = Some(Key { name, is_quoted: false }),
            Token::OpenObject => self.open_container(false, collector),
            Token::OpenArray => self.open_container(true, collector),
            Token::OpenCall => self.push_container(Container::default(), collector),
            Token::Close => self.close_container(collector),
            Token::Invalid => self.close_all(collector),
            Token::Comma | Token::Colon => {
                self.key = None;
                if let Some(container) = self.stack.last_mut() {
                    container.item_index += 1;
                }
            }
        }
    }

    fn add_scalar(
        &mut self,
        key: Option<Key<'a>>,
        value: Slice<'a>,
        collector: &mut Collector<'a>,
    ) {
        if let Some(key) = key
            && key.is_quoted
            && collector.is_label(key.name)
        {
            collector.add_field(key.name, value, Relation::Direct);
        }
        let Some((container, ancestors)) = self.stack.split_last_mut() else { return };
        if let Some((label, relation)) = container.label {
            collector.add_field(label, value, relation);
        }
        if let Some(key) = key {
            collector.extend_pair(&mut container.pair, Role::from_key(key.name.text), value);
        } else if container.is_array {
            if ancestors.last().is_some_and(|parent| parent.is_array) {
                container.row.push((container.item_index, value));
            } else if container.role == Role::Columns {
                container.header.add_column(container.item_index, value, collector);
            } else if container.role == Role::Value {
                container.pair.values.push(value);
            }
        }
    }

    fn open_container(&mut self, is_array: bool, collector: &mut Collector<'a>) {
        let mut container = Container { is_array, ..Container::default() };
        let parent = self.stack.last();
        if let Some(key) = self.key.take() {
            container.role = Role::from_key(key.name.text);
            if collector.is_label(key.name) {
                container.label =
                    Some((key.name, if is_array { Relation::Item } else { Relation::Parent }));
            }
        } else if let Some(parent) = parent.filter(|parent| parent.is_array) {
            container.role = parent.role;
            container.label = parent.label.map(|(label, _)| (label, Relation::Parent));
        }
        self.push_container(container, collector);
    }

    fn push_container(&mut self, container: Container<'a>, collector: &mut Collector<'a>) {
        if self.stack.len() >= MAX_DEPTH {
            self.close_all(collector);
        }
        self.stack.push(container);
    }

    fn close_all(&mut self, collector: &mut Collector<'a>) {
        self.key = None;
        while !self.stack.is_empty() {
            self.close_container(collector);
        }
    }

    fn close_container(&mut self, collector: &mut Collector<'a>) {
        self.key = None;
        let Some(mut closed) = self.stack.pop() else { return };
        if !closed.is_array {
            collector.add_pair(&closed.pair);
            for &(column_index, cell) in &closed.pending_cells {
                closed.header.add_cell(column_index, cell, collector);
            }
        }
        let Some(parent) = self.stack.last_mut() else { return };
        match (closed.is_array, parent.is_array) {
            (true, true) => parent.add_row(closed.row, collector),
            (true, false) => {
                parent.pair.values.append(&mut closed.pair.values);
                parent.pending_cells.append(&mut closed.pending_cells);
                if closed.role == Role::Columns {
                    parent.header = closed.header;
                }
            }
            // A column defined by an object, as in
            // `"columns": [{"name": "phone", "type": "text"}]`.
            (false, true) if parent.role == Role::Columns => {
                if let Some(&name) = closed.pair.names.first() {
                    parent.header.add_column(parent.item_index, name, collector);
                }
            }
            (false, _) => {}
        }
    }
}

impl<'a> Container<'a> {
    /// Reads an array inside this array as a header, a data row, or a name and a value.
    fn add_row(&mut self, mut row: Vec<(usize, Slice<'a>)>, collector: &mut Collector<'a>) {
        if self.item_index == 0 && row.iter().all(|(_, cell)| is_header_text(cell.text)) {
            for &(column_index, cell) in &row {
                self.header.add_column(column_index, cell, collector);
            }
            if !self.header.is_empty() {
                return;
            }
        }
        if let [(0, name), (1, value)] = *row.as_slice()
            && collector.is_label(name)
        {
            collector.add_field(name, value, Relation::Pair);
            return;
        }
        for &(column_index, cell) in &row {
            self.header.add_cell(column_index, cell, collector);
        }
        if self.header.is_empty() && matches!(self.role, Role::Rows | Role::Value) {
            self.pending_cells.append(&mut row);
        }
    }
}
