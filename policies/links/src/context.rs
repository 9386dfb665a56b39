//! The text before a link, limited to the lookbehind that a stream provides.

/// The maximum length of the context. A stream guarantees 512 bytes. The margin allows for a
/// character or an escape that the limit splits, and for edits that shorten the text.
pub const CONTEXT_BYTES: usize = 448;

pub struct Context<'a> {
    pub before: &'a str,
    /// Whether the text starts before `before`. A tag, a fence or a code span may then be open.
    pub is_truncated: bool,
}

impl<'a> Context<'a> {
    /// The part of the line before the link.
    pub fn get_line(&self) -> &'a str {
        self.before.rsplit('\n').next().unwrap_or_default()
    }

    /// The name of the HTML tag that is open at the end of the context.
    pub fn find_open_tag(&self) -> Option<&'a str> {
        let mut rest = self.before;
        loop {
            (_, rest) = rest.split_once('<')?;
            let name_length = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
            let (name, attributes) = rest.split_at(name_length);
            if name.starts_with(|first: char| first.is_ascii_alphabetic()) {
                let Some(tag_length) = find_tag_end(attributes) else { return Some(name) };
                (_, rest) = attributes.split_at(tag_length);
            }
        }
    }

    /// Whether the Markdown label that ends the context is an image's. True if its start is
    /// unknown.
    pub fn is_image_label(&self) -> bool {
        self.find_before_label().is_none_or(|before| before.ends_with('!'))
    }

    /// Whether the brackets that end the context index a variable, as in `items[0]:`.
    pub fn is_subscript(&self) -> bool {
        let is_operand_end = |last: char| last.is_alphanumeric() || "_)]".contains(last);
        self.find_before_label().is_some_and(|before| before.ends_with(is_operand_end))
    }

    fn find_before_label(&self) -> Option<&'a str> {
        let mut depth = 0_usize;
        for (index, byte) in self.before.bytes().enumerate().rev() {
            // Brackets in a code span or a tag do not count, so the label's start is unknown.
            if matches!(byte, b'`' | b'>') && self.before.contains("![") {
                return None;
            }
            if !matches!(byte, b'[' | b']') {
                continue;
            }
            let (before, _) = self.before.split_at(index);
            match byte {
                _ if before.ends_with('\\') => {}
                b']' => depth += 1,
                _ if depth == 0 => return Some(before),
                _ => depth -= 1,
            }
        }
        None
    }
}

fn find_tag_end(attributes: &str) -> Option<usize> {
    let mut quote = None;
    let mut follows_equals = false;
    for (index, byte) in attributes.bytes().enumerate() {
        match byte {
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_some() => {}
            b'>' => return Some(index),
            b'"' | b'\'' if follows_equals => quote = Some(byte),
            _ => {}
        }
        follows_equals = byte == b'=' || follows_equals && byte.is_ascii_whitespace();
    }
    None
}
