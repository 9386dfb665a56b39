//! Parses one XML or HTML tag.

use super::lines::Slice;

pub struct Tag<'a> {
    /// The element name, without a namespace prefix.
    pub name: Slice<'a>,
    pub is_closing: bool,
    pub is_self_closing: bool,
    /// The length of the tag, brackets included.
    pub length: usize,
}

/// Parses the tag at the start of `text`, and replaces `attributes` with its names and values.
pub fn parse_tag<'a>(
    text: Slice<'a>,
    attributes: &mut Vec<(Slice<'a>, Slice<'a>)>,
) -> Option<Tag<'a>> {
    attributes.clear();
    let is_closing = text.get_byte(1) == Some(b'/');
    let name_start = 1 + usize::from(is_closing);
    if !text
        .skip(name_start)
        .text
        .starts_with(|character: char| character.is_alphabetic() || character == '_')
    {
        return None;
    }
    let mut offset = text.find_byte(name_start, |byte| !is_name_byte(byte));
    let name = strip_namespace(text.slice(name_start..offset));
    loop {
        offset = text.find_byte(offset, |byte| !byte.is_ascii_whitespace());
        let is_self_closing = text.skip(offset).text.starts_with("/>");
        if is_self_closing || text.get_byte(offset)? == b'>' {
            return Some(Tag {
                name,
                is_closing,
                is_self_closing,
                length: offset + 1 + usize::from(is_self_closing),
            });
        }
        let name_end = text.find_byte(offset, |byte| !is_name_byte(byte));
        if name_end == offset {
            return None;
        }
        let attribute = strip_namespace(text.slice(offset..name_end));
        offset = text.find_byte(name_end, |byte| byte != b' ');
        if text.get_byte(offset) == Some(b'=') {
            let start = text.find_byte(offset + 1, |byte| byte != b' ');
            offset = find_attribute_value_end(text, start)?;
            attributes.push((attribute, text.slice(start..offset).unquote()));
        }
    }
}

fn find_attribute_value_end(text: Slice, start: usize) -> Option<usize> {
    let quote = text.get_byte(start)?;
    if quote != b'"' && quote != b'\'' {
        let end = text
            .find_byte(start, |byte| byte.is_ascii_whitespace() || byte == b'>' || byte == b'<');
        return (quote != b'{').then_some(end);
    }
    // A decoded `&quot;` may be inside the value, so the closing quote is one before a separator.
    let mut offset = start;
    loop {
        offset = text.find_byte(offset + 1, |byte| byte == quote);
        let next = text.get_byte(offset + 1)?;
        if next.is_ascii_whitespace() || next == b'/' || next == b'>' {
            return Some(offset + 1);
        }
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b':') || !byte.is_ascii()
}

fn strip_namespace(name: Slice) -> Slice {
    name.skip(name.text.bytes().rposition(|byte| byte == b':').map_or(0, |colon| colon + 1))
}
