//! A text that shrinks in stages, with the state of each of its original bytes.

use std::borrow::Cow;
use std::ops::Range;

/// The edit applied to one byte. One `Mark` per byte bounds the memory, regardless of the number of
/// removals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Kept,
    Invisible,
    Marker,
    Html,
    Template,
    /// The first byte of a tag becomes one of these separators, in ascending order of precedence.
    Space,
    Tab,
    Newline,
}

impl Mark {
    /// The output byte for `original`, or `None` if the byte is removed.
    pub fn get_output(self, original: u8) -> Option<u8> {
        match self {
            Self::Kept => Some(original),
            Self::Space => Some(b' '),
            Self::Tab => Some(b'\t'),
            Self::Newline => Some(b'\n'),
            Self::Invisible | Self::Marker | Self::Html | Self::Template => None,
        }
    }

    /// The kind of finding that the byte belongs to.
    pub fn get_finding_kind(self) -> Option<&'static str> {
        match self {
            Self::Kept => None,
            Self::Invisible => Some("invisible"),
            Self::Marker => Some("marker"),
            Self::Template => Some("template"),
            Self::Html | Self::Space | Self::Tab | Self::Newline => Some("html"),
        }
    }
}

/// The marks of one stage. Nothing is allocated until the first mark is set.
pub struct Marks {
    values: Vec<Mark>,
    text_length: usize,
}

impl Marks {
    /// Marks `range`, which must consist of whole characters once the stage ends.
    pub fn set_range(&mut self, range: Range<usize>, mark: Mark) {
        self.values.resize(self.text_length, Mark::Kept);
        if let Some(values) = self.values.get_mut(range) {
            values.fill(mark);
        }
    }
}

pub struct Document<'a> {
    original: &'a str,
    current: Cow<'a, str>,
    /// One mark for each byte of `original`. Empty while the text is unchanged.
    marks: Vec<Mark>,
}

impl<'a> Document<'a> {
    pub fn new(original: &'a str) -> Self {
        Self { original, current: original.into(), marks: Vec::new() }
    }

    /// The text after all stages so far.
    pub fn get_text(&self) -> &str {
        &self.current
    }

    pub fn get_marks(&self) -> &[Mark] {
        &self.marks
    }

    /// Lets `stage` mark the current text, and applies its marks.
    pub fn apply_stage(&mut self, stage: impl FnOnce(&str, &mut Marks)) {
        let mut marks = Marks { values: Vec::new(), text_length: self.current.len() };
        stage(&self.current, &mut marks);
        if marks.values.is_empty() {
            return;
        }
        self.current = apply_marks(self.current.as_bytes(), &marks.values).into();
        if self.marks.is_empty() {
            self.marks = marks.values;
            return;
        }
        let surviving = self.marks.iter_mut().filter(|mark| mark.get_output(0).is_some());
        for (mark, new_mark) in surviving.zip(marks.values) {
            if new_mark != Mark::Kept {
                *mark = new_mark;
            }
        }
    }

    /// Returns `range` of the original text with the marks applied.
    pub fn render_range(&self, range: Range<usize>) -> String {
        let bytes = self.original.as_bytes().get(range.clone()).unwrap_or_default();
        apply_marks(bytes, self.marks.get(range).unwrap_or_default())
    }
}

fn apply_marks(bytes: &[u8], marks: &[Mark]) -> String {
    let mut output = Vec::new();
    for (&byte, mark) in bytes.iter().zip(marks) {
        if let Some(byte) = mark.get_output(byte) {
            output.push(byte);
        }
    }
    String::from_utf8(output)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
