//! Strips HTML tags and comments, so that they cannot split a word or a phrase. The text inside
//! tags and comments is scored in the source text.

use std::ops::Range;

use crate::quotation::CONTEXT_ELEMENTS;

/// The elements that separate words. Any other element is inline, as it is in a browser.
const BLOCK_ELEMENTS: [&str; 18] = [
    "br", "dd", "div", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "option", "p", "pre",
    "td", "th", "tr",
];

/// The common inline elements, whose tags are markup even if they are never closed.
const INLINE_ELEMENTS: [&str; 10] =
    ["a", "b", "em", "font", "i", "img", "span", "strong", "u", "wbr"];

/// A text without its tags and comments.
#[derive(Default)]
pub struct RenderedText {
    pub text: String,
    /// For each removal, the offset after it in `text` and in the source. Sorted.
    offsets: Vec<(usize, usize)>,
}

impl RenderedText {
    /// Strips the markup of `source`. Returns `None` if there is none, or only possible type
    /// parameters such as `Vec<u8>`.
    pub fn render(source: &str) -> Option<Self> {
        if !find_markup(source).any(|span| is_html(source, &span)) {
            return None;
        }
        let mut rendered = Self::default();
        let mut copied_end = 0;
        for span in find_markup(source) {
            let name = get_element_name(source.get(span.clone())?);
            if CONTEXT_ELEMENTS.contains(&name) {
                continue;
            }
            rendered.text.push_str(source.get(copied_end..span.start)?);
            if is_listed(&BLOCK_ELEMENTS, name) {
                rendered.text.push('\n');
            }
            rendered.offsets.push((rendered.text.len(), span.end));
            copied_end = span.end;
        }
        rendered.text.push_str(source.get(copied_end..)?);
        (copied_end > 0).then_some(rendered)
    }

    /// Maps the non-empty `span` of the rendered text to the source.
    pub fn get_source_span(&self, span: &Range<usize>) -> Range<usize> {
        self.get_source_offset(span.start)..self.get_source_offset(span.end.saturating_sub(1)) + 1
    }

    fn get_source_offset(&self, offset: usize) -> usize {
        let count = self.offsets.partition_point(|&(rendered, _)| rendered <= offset);
        let removal = count.checked_sub(1).and_then(|index| self.offsets.get(index));
        removal.map_or(offset, |(rendered, source)| source + offset - rendered)
    }
}

/// Returns the length of the tag at byte offset `start` of `text`, if it is an inline tag without
/// attributes and next to a space. Such a tag does not interrupt a sentence.
pub fn measure_formatting_tag(text: &str, start: usize) -> Option<usize> {
    let (before, tag) = text.split_at_checked(start)?;
    let name = tag.strip_prefix("</").or_else(|| tag.strip_prefix('<'))?;
    let mut elements = INLINE_ELEMENTS.iter();
    let after = elements.find_map(|element| name.strip_prefix(element)?.strip_prefix('>'))?;
    (before.ends_with(' ') || after.starts_with(' ')).then_some(tag.len() - after.len())
}

fn is_listed(elements: &[&str], name: &str) -> bool {
    elements.iter().any(|element| element.eq_ignore_ascii_case(name))
}

/// Whether the markup at `span` is a known tag, closes an element, is a comment, or directly
/// precedes a letter.
fn is_html(source: &str, span: &Range<usize>) -> bool {
    let markup = source.get(span.clone()).unwrap_or_default();
    let name = get_element_name(markup);
    markup.starts_with("</")
        || markup.starts_with("<!")
        || markup.ends_with("/>")
        || is_listed(&INLINE_ELEMENTS, name)
        || is_listed(&BLOCK_ELEMENTS, name)
        || source.get(span.end..).is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

fn get_element_name(tag: &str) -> &str {
    let tag = tag.trim_start_matches(['<', '/']);
    tag.split([' ', '\t', '\r', '\n', '/', '>']).next().unwrap_or_default()
}

/// Returns the spans of the tags and comments of `source`, in linear time.
fn find_markup(source: &str) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    let mut has_comment_end = true;
    std::iter::from_fn(move || {
        loop {
            let start = offset + source.get(offset..)?.find('<')?;
            let rest = source.get(start..)?;
            let length = if has_comment_end && rest.starts_with("<!--") {
                let end = rest.find("-->");
                has_comment_end = end.is_some();
                end.map(|index| index + "-->".len())
            } else {
                measure_tag(rest.as_bytes())
            };
            offset = start + length.unwrap_or(1);
            if length.is_some() {
                return Some(start..offset);
            }
        }
    })
}

/// Returns the length of the tag that `bytes` starts with. The search ends at the next `<`.
fn measure_tag(bytes: &[u8]) -> Option<usize> {
    let ([b'<', b'/', first, ..] | [b'<', first, ..]) = bytes else { return None };
    if !first.is_ascii_alphabetic() {
        return None;
    }
    let mut open_quote = None;
    for (index, &byte) in bytes.iter().enumerate().skip(1) {
        match (byte, open_quote) {
            (b'<', _) => return None,
            (b'>', None) => return Some(index + 1),
            (b'"' | b'\'', None) => open_quote = Some(byte),
            _ if open_quote == Some(byte) => open_quote = None,
            _ => {}
        }
    }
    None
}
