//! Finds every position at which a URL may start, in one scan.

use varco_sdk::text::tail;

use crate::address::Delimiter;
use crate::unescape::decode_css;

/// The HTML and SVG attributes that hold a URL. `url` is in a `<meta>` refresh.
#[rustfmt::skip]
pub const ADDRESS_ATTRIBUTES: [&str; 15] = [
    "src", "srcset", "imagesrcset", "lowsrc", "dynsrc", "href", "action", "formaction", "poster",
    "background", "data", "codebase", "manifest", "ping", "url",
];
pub const CSS_FUNCTIONS: [&str; 3] = ["url", "src", "image-set"];
/// The schemes that form a URL without `//`.
pub const SLASHLESS_SCHEMES: [&str; 9] =
    ["http", "https", "ftp", "ws", "wss", "mailto", "xmpp", "javascript", "vbscript"];
/// The maximum length of a CSS function name in which every letter is escaped.
const MAX_ESCAPED_NAME_BYTES: usize = 24;

/// The syntax that introduces a URL.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A Markdown inline link: `[text](URL)`.
    InlineLink,
    /// A Markdown link reference definition: `[label]: URL`.
    Definition,
    /// An HTML attribute: `src=URL`.
    Attribute { is_href: bool },
    /// A CSS function or import: `url(URL)`.
    Css,
    /// A Markdown autolink: `<scheme:anything>`.
    Autolink,
    /// An absolute URL: `scheme://host`.
    Url,
    /// A URL without slashes: `http:host`, `mailto:recipient`.
    SlashlessUrl,
    /// A bare domain name such as `example.com`, which ends at byte offset `end`.
    Name { end: usize },
}

pub struct Candidate {
    pub form: Form,
    /// The byte offset at which the syntax starts and the preceding context ends.
    pub syntax_start: usize,
    /// The byte offset at which the URL starts.
    pub start: usize,
    /// The delimiter that terminates the URL, or `None` if it depends on the context.
    pub delimiter: Option<Delimiter>,
}

/// Iterates over the candidates of a text, in order of position.
pub struct Candidates<'a> {
    text: &'a str,
    index: usize,
    /// The end of the `srcset` value in which each comma starts another URL.
    list_end: usize,
    list_start: usize,
}

impl<'a> Candidates<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, index: 0, list_end: 0, list_start: 0 }
    }

    /// Returns the candidate after the syntax at `syntax_start`, skipping whitespace and a quote.
    fn read_value(&self, form: Form, syntax_start: usize, rest: &str) -> Candidate {
        let mut value = rest.trim_ascii_start();
        if rest.bytes().take(rest.len() - value.len()).any(|byte| byte == b'\n') {
            value = value.trim_start_matches([' ', '\t', '>']);
        }
        let is_markdown = matches!(form, Form::InlineLink | Form::Definition);
        let closer = match value.chars().next() {
            Some('<') if is_markdown => Some('>'),
            Some(quote @ ('"' | '\'')) if !is_markdown => Some(quote),
            _ => None,
        };
        let delimiter = match (closer, form) {
            (Some(closer), _) => Delimiter::Character(closer),
            (None, Form::InlineLink) => Delimiter::Parenthesis,
            (None, Form::Css) => Delimiter::Character(')'),
            (None, _) => Delimiter::Prose { is_in_brackets: !is_markdown },
        };
        let start = self.text.len() - value.len() + usize::from(closer.is_some());
        Candidate { form, syntax_start, start, delimiter: Some(delimiter) }
    }

    fn read_attribute(&mut self, before: &str, after: &str) -> Option<Candidate> {
        let before = before.trim_ascii_end();
        let name = take_suffix(before, |last| last.is_ascii_alphanumeric() || last == '_');
        let name = ADDRESS_ATTRIBUTES.into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        let form = Form::Attribute { is_href: name == "href" };
        let mut candidate = self.read_value(form, before.len() - name.len(), after);
        if (name.ends_with("srcset") || name == "ping") && candidate.start >= self.list_end {
            let value = self.text.get(candidate.start..)?;
            let value_length = match candidate.delimiter {
                Some(Delimiter::Character(quote)) => value.find(quote),
                _ => value.find([' ', '\n', '>']),
            };
            self.list_start = candidate.syntax_start;
            self.list_end = candidate.start + value_length.unwrap_or(value.len());
            candidate = self.read_list_item(value);
        }
        Some(candidate)
    }

    fn read_list_item(&self, rest: &str) -> Candidate {
        Candidate {
            form: Form::Attribute { is_href: false },
            syntax_start: self.list_start,
            start: self.text.len() - rest.trim_ascii_start().len(),
            delimiter: Some(Delimiter::Prose { is_in_brackets: true }),
        }
    }

    fn read_css_function(&self, before: &str, after: &str) -> Option<Candidate> {
        let name = take_suffix(before, |last| last.is_ascii_alphanumeric() || last == '_');
        let recent = tail(before, MAX_ESCAPED_NAME_BYTES);
        let is_function = name.eq_ignore_ascii_case("url")
            || name.eq_ignore_ascii_case("src")
            || name.eq_ignore_ascii_case("set")
                && recent.to_ascii_lowercase().ends_with("image-set")
            || recent.contains('\\') && decode_css(recent).to_ascii_lowercase().ends_with("url");
        is_function.then(|| self.read_value(Form::Css, before.len(), after))
    }

    fn read_css_import(&self, before: &str, after: &str) -> Option<Candidate> {
        let (keyword, rest) = after.split_at_checked("import".len())?;
        let is_import = keyword.eq_ignore_ascii_case("import")
            && rest.trim_ascii_start().starts_with(['"', '\'']);
        is_import.then(|| self.read_value(Form::Css, before.len(), rest))
    }

    /// The dotted name around the dot between `before` and `after`.
    fn read_name(&mut self, before: &str, after: &str) -> Option<Candidate> {
        if !after.starts_with(is_label_character) {
            return None;
        }
        let first_label = take_suffix(before, is_label_character).trim_start_matches(['_', '-']);
        if first_label.is_empty() {
            return None;
        }
        let mut rest = after.trim_start_matches(is_label_character);
        while let Some(label) =
            rest.strip_prefix('.').filter(|label| label.starts_with(is_label_character))
        {
            rest = label.trim_start_matches(is_label_character);
        }
        self.index = self.text.len() - rest.len();
        let start = before.len() - first_label.len();
        let end = start + self.text.get(start..self.index)?.trim_end_matches(['_', '-', '.']).len();
        Some(Candidate { form: Form::Name { end }, syntax_start: start, start, delimiter: None })
    }
}

impl Iterator for Candidates<'_> {
    type Item = Candidate;

    fn next(&mut self) -> Option<Candidate> {
        loop {
            let is_anchor =
                |byte: &u8| matches!(byte, b']' | b'=' | b'(' | b'@' | b':' | b'.' | b',');
            let anchor =
                self.index + self.text.as_bytes().get(self.index..)?.iter().position(is_anchor)?;
            self.index = anchor + 1;
            let (before, rest) = self.text.split_at(anchor);
            let (_, after) = rest.split_at(1);
            let candidate = match rest.as_bytes() {
                [b']', b'(', ..] => {
                    Some(self.read_value(Form::InlineLink, anchor, after.get(1..)?))
                }
                [b']', b':', ..] => {
                    Some(self.read_value(Form::Definition, anchor, after.get(1..)?))
                }
                [b'=', ..] => self.read_attribute(before, after),
                [b',', ..] if anchor < self.list_end => Some(self.read_list_item(after)),
                [b'(', ..] => self.read_css_function(before, after),
                [b'@', ..] => self.read_css_import(before, after),
                [b':', ..] => read_scheme(before, after),
                [b'.', ..] => self.read_name(before, after),
                _ => None,
            };
            if candidate.is_some() {
                return candidate;
            }
        }
    }
}

/// The URL around the colon between `before` and `after`.
fn read_scheme(before: &str, after: &str) -> Option<Candidate> {
    if after.is_empty() || after.starts_with(char::is_whitespace) {
        return None;
    }
    let is_scheme_character =
        |last: char| last.is_ascii_alphanumeric() || matches!(last, '+' | '-');
    let scheme = take_suffix(before, is_scheme_character);
    let scheme = scheme.trim_start_matches(|first: char| !first.is_ascii_alphabetic());
    let mut start = before.len() - scheme.len();
    let mut delimiter = None;
    let form = if scheme.len() >= 2 && after.starts_with("//") {
        Form::Url
    } else if SLASHLESS_SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme)) {
        Form::SlashlessUrl
    } else {
        let scheme = take_suffix(before, |last| is_scheme_character(last) || last == '.');
        start = before.len() - scheme.len();
        if scheme.len() < 2 || !before.get(..start)?.ends_with('<') || !is_autolink_body(after) {
            return None;
        }
        delimiter = Some(Delimiter::Character('>'));
        Form::Autolink
    };
    Some(Candidate { form, syntax_start: start, start, delimiter })
}

/// Whether `<scheme:` and `after` are an autolink, and not an XML name such as `<xsl:template/>`.
fn is_autolink_body(after: &str) -> bool {
    let (body, rest) = after.split_at(after.find([' ', '\n', '<', '>']).unwrap_or(after.len()));
    let is_name_character = |next: char| next.is_alphanumeric() || "_-:".contains(next);
    rest.starts_with('>')
        && !body.starts_with(':')
        && !body.trim_end_matches('/').chars().all(is_name_character)
}

/// The longest suffix of `text` whose characters all satisfy `predicate`.
pub fn take_suffix(text: &str, predicate: impl Fn(char) -> bool) -> &str {
    text.split_at(text.trim_end_matches(predicate).len()).1
}

/// Whether `character` can be in a domain label. Only Latin, Greek and Cyrillic letters match, so
/// that adjacent text in a script without spaces is not included in the name.
pub fn is_label_character(character: char) -> bool {
    match character {
        '0'..='9' | 'A'..='Z' | 'a'..='z' | '_' | '-' => true,
        'À'..='\u{24F}' | '\u{386}'..='\u{52F}' | '\u{1E00}'..='\u{1EFF}' => {
            character.is_alphabetic()
        }
        _ => false,
    }
}
