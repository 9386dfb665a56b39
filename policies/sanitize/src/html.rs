//! Distinguishes HTML from comparisons and type arguments.

use std::borrow::Cow;
use std::collections::BTreeSet;

use varco_sdk::Result;

use crate::code_spans::CodeSpans;
use crate::document::{Mark, Marks};

pub const DEFAULT_TAGS: &str = "a abbr applet article aside assistant audio b base blockquote body br \
    button caption center code col colgroup dd del details dialog div dl dt em embed figcaption figure \
    font footer form frame h1 h2 h3 h4 h5 h6 head header hr html i iframe img input ins instructions kbd \
    label li link main mark marquee math meta nav noscript o:p object ol option p picture pre s script \
    section select small source span strike strong style sub summary sup svg system table tbody td \
    template textarea tfoot th thead title tr u ul video";
/// The tags that separate words and are replaced by a separator. Sorted for binary search.
#[rustfmt::skip]
const BLOCK_TAGS: [&str; 28] = [
    "article", "aside", "blockquote", "br", "caption", "dd", "div", "dt", "figcaption", "footer", "h1",
    "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "nav", "ol", "option", "p", "pre", "section",
    "table", "title", "ul",
];
/// The names that are tags even directly after a word, where other names are type arguments.
const UNAMBIGUOUS_TAGS: [&str; 4] = ["iframe", "o:p", "script", "system"];
/// The start and end of each construct that is removed with its contents.
const HIDDEN_ELEMENTS: [(&str, &str); 4] =
    [("<!--", "-->"), ("<!doctype", ">"), ("<script", "</script"), ("<style", "</style")];
/// The maximum number of bytes of a quoted attribute value after a `>`. Bounds the lookahead.
const MAX_QUOTED_LOOKAHEAD_BYTES: usize = 256;

/// Validates the `tags` setting, and converts it to lower case.
pub fn parse_tag_names(names: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    for name in names {
        if name.is_empty() || read_name(name.as_bytes()).len() != name.len() {
            return Err(format!("tags: `{name}` is not a tag name; write it as `div`").into());
        }
    }
    Ok(names.iter().map(|name| name.to_ascii_lowercase()).collect())
}

/// Marks comments, doctypes, and scripts and styles with their contents.
pub fn mark_hidden_elements(text: &str, marks: &mut Marks) {
    let code_spans = CodeSpans::new(text);
    // Once the search for an end has failed, it would fail for every later start.
    let mut is_unterminated = [false; HIDDEN_ELEMENTS.len()];
    let mut end = 0;
    for (start, _) in text.bytes().enumerate().filter(|(_, byte)| *byte == b'<') {
        let rest = text.as_bytes().get(start..).unwrap_or_default();
        if start < end || !matches!(rest.get(1), Some(b'!' | b's' | b'S')) {
            continue;
        }
        for ((opener, closer), is_unterminated) in HIDDEN_ELEMENTS.iter().zip(&mut is_unterminated)
        {
            let Some(body) = strip_delimiter(rest, opener) else { continue };
            if *is_unterminated || code_spans.contains(start) {
                continue;
            }
            match skip_past_closer(body, closer) {
                Some(after) => {
                    end = text.len() - after.len();
                    marks.set_range(start..end, Mark::Html);
                }
                None => *is_unterminated = true,
            }
        }
    }
}

/// Strips `delimiter` in any letter case. If it ends in a name, the name must end there too.
fn strip_delimiter<'a>(bytes: &'a [u8], delimiter: &str) -> Option<&'a [u8]> {
    let (prefix, rest) = bytes.split_at_checked(delimiter.len())?;
    let is_complete = prefix.eq_ignore_ascii_case(delimiter.as_bytes())
        && (!prefix.last()?.is_ascii_alphabetic() || is_name_end(*rest.first()?));
    is_complete.then_some(rest)
}

fn skip_past_closer<'a>(mut bytes: &'a [u8], closer: &str) -> Option<&'a [u8]> {
    let first = closer.bytes().next()?;
    loop {
        bytes = bytes.get(bytes.iter().position(|&byte| byte == first)?..)?;
        if let Some(rest) = strip_delimiter(bytes, closer) {
            if closer.ends_with('>') {
                return Some(rest);
            }
            if let Some(rest) = rest.trim_ascii_start().strip_prefix(b">") {
                return Some(rest);
            }
        }
        bytes = bytes.get(1..)?;
    }
}

fn is_name_end(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'/' | b'>')
}

fn read_name(bytes: &[u8]) -> &str {
    if !bytes.first().is_some_and(u8::is_ascii_alphabetic) {
        return "";
    }
    let mut names = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"-:".contains(byte));
    str::from_utf8(names.next().unwrap_or_default()).unwrap_or_default()
}

fn to_lowercase(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

pub struct Tag {
    pub length: usize,
    /// The separator that replaces the tag, if any.
    pub separator: Option<Mark>,
}

/// The properties of the whole text that tag parsing requires.
pub struct TagContext<'a> {
    known_names: &'a BTreeSet<String>,
    /// The known names that have an end tag.
    closed_names: BTreeSet<&'a str>,
    code_spans: CodeSpans,
    /// Whether the text may be JSON, whose strings cannot contain a tab or a line break.
    may_be_json: bool,
}

impl<'a> TagContext<'a> {
    pub fn new(known_names: &'a BTreeSet<String>, text: &str) -> Self {
        let mut closed_names = BTreeSet::new();
        for rest in text.split("</").skip(1) {
            if let Some(name) = known_names.get(&*to_lowercase(read_name(rest.as_bytes()))) {
                closed_names.insert(name.as_str());
            }
        }
        let may_be_json = text.contains("\":") || text.starts_with("[\"") || text.starts_with('"');
        Self { known_names, closed_names, code_spans: CodeSpans::new(text), may_be_json }
    }

    /// Parses the tag that `rest` starts with. `before` is all of the text before `rest`.
    pub fn parse_tag(&self, before: &[u8], rest: &[u8]) -> Option<Tag> {
        let after_bracket = rest.strip_prefix(b"</").or_else(|| rest.strip_prefix(b"<"))?;
        let written_name = read_name(after_bracket);
        let after_name = after_bracket.get(written_name.len()..)?;
        if written_name.is_empty() || !is_name_end(*after_name.first()?) {
            return None;
        }
        let attributes = after_name.get(..find_tag_end(after_name)?)?;
        let length = rest.len() - after_name.len() + attributes.len() + 1;
        let name = to_lowercase(written_name);
        let is_type_argument = length == name.len() + 2
            && before.last().is_some_and(|&last| last.is_ascii_alphanumeric() || last == b':')
            && !(name.len() <= 2 && written_name.bytes().all(|byte| byte.is_ascii_lowercase()))
            && !UNAMBIGUOUS_TAGS.contains(&written_name)
            && !self.closed_names.contains(&*name);
        let is_tag = !is_type_argument
            && !self.code_spans.contains(before.len())
            && self.is_markup(&name, str::from_utf8(attributes).ok()?);
        is_tag.then(|| Tag { length, separator: self.choose_separator(&name) })
    }

    /// Whether `name` and `attributes` form a tag. A short or unknown name could be a variable
    /// between `<` and `>`, so it requires more evidence.
    fn is_markup(&self, name: &str, attributes: &str) -> bool {
        let attributes = attributes.trim_matches([' ', '/']);
        if self.known_names.contains(name)
            && (attributes.is_empty()
                || name.len() > 2
                || self.closed_names.contains(name)
                || attributes.contains("=\""))
        {
            return true;
        }
        let mut unquoted = attributes.split(['"', '\'']).step_by(2).flat_map(str::split_whitespace);
        !name.ends_with(':') && attributes.contains('=') && unquoted.all(|word| word.contains('='))
    }

    /// Returns the separator for the tag `name`. A table becomes tab-separated values, so that
    /// labels stay aligned with their values.
    fn choose_separator(&self, name: &str) -> Option<Mark> {
        match name {
            "td" | "th" | "tr" if self.may_be_json => Some(Mark::Space),
            "td" | "th" => Some(Mark::Tab),
            "tr" => Some(Mark::Newline),
            _ => BLOCK_TAGS.binary_search(&name).ok().map(|_| Mark::Space),
        }
    }
}

/// The offset of the `>` that ends the attributes. A tag contains no `<`.
fn find_tag_end(bytes: &[u8]) -> Option<usize> {
    let mut index = 0;
    loop {
        let byte = *bytes.get(index)?;
        index += 1;
        match byte {
            b'>' => return Some(index - 1),
            b'<' => return None,
            b'=' => index += measure_quoted_value(bytes.get(index..)?).unwrap_or(0),
            _ => {}
        }
    }
}

fn measure_quoted_value(bytes: &[u8]) -> Option<usize> {
    let (&quote, value) = bytes.trim_ascii_start().split_first()?;
    if !matches!(quote, b'"' | b'\'') {
        return None;
    }
    let stop = value.iter().position(|&byte| byte == quote || matches!(byte, b'<' | b'>'))?;
    let lookahead = value.iter().skip(stop).take(MAX_QUOTED_LOOKAHEAD_BYTES);
    let offset = lookahead.take_while(|&&byte| byte != b'<').position(|&byte| byte == quote)?;
    Some(bytes.len() - value.len() + stop + offset + 1)
}
