//! The escapes that a renderer resolves once in a URL, before a browser parses it.

use std::borrow::Cow;

/// Removes tabs and line breaks, which browsers ignore, and the indentation and quote markers that
/// Markdown strips from a continuation line.
pub fn join_lines(address: &str) -> Cow<'_, str> {
    if address.bytes().all(|byte| byte >= b' ') {
        return address.into();
    }
    let mut joined = String::new();
    for (index, line) in address.split(['\n', '\r']).enumerate() {
        let line = if index == 0 { line } else { line.trim_start_matches([' ', '\t', '>']) };
        joined.extend(line.split('\t'));
    }
    joined.into()
}

/// Decodes HTML character references. A browser needs no `;` after a numeric one.
pub fn decode_html(address: &str) -> String {
    let mut parts = address.split("&#");
    let mut decoded = String::new();
    html_escape::decode_html_entities_to_string(parts.next().unwrap_or_default(), &mut decoded);
    for part in parts {
        let (digits, radix) = part.strip_prefix(['x', 'X']).map_or((part, 10), |rest| (rest, 16));
        let (character, rest) = read_code_point(digits, radix, usize::MAX);
        decoded.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        html_escape::decode_html_entities_to_string(
            rest.strip_prefix(';').unwrap_or(rest),
            &mut decoded,
        );
    }
    decoded
}

/// Removes each backslash that escapes a punctuation mark.
pub fn decode_markdown(address: &str) -> String {
    let mut decoded = String::new();
    let mut characters = address.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && next.is_ascii_punctuation());
        decoded.push(escaped.unwrap_or(character));
    }
    decoded
}

/// Decodes CSS escapes, such as `\2f ` and `\/`.
pub fn decode_css(mut address: &str) -> String {
    let mut decoded = String::new();
    while let Some((before, escape)) = address.split_once('\\') {
        decoded += before;
        if let (Some(character), rest) = read_code_point(escape, 16, 6) {
            decoded.push(character);
            address = rest.strip_prefix([' ', '\t', '\n']).unwrap_or(rest);
        } else {
            let mut characters = escape.chars();
            decoded.extend(characters.next());
            address = characters.as_str();
        }
    }
    decoded + address
}

fn read_code_point(text: &str, radix: u32, max_digits: usize) -> (Option<char>, &str) {
    let digit_count =
        text.chars().take(max_digits).take_while(|digit| digit.is_digit(radix)).count();
    let (digits, rest) = text.split_at(digit_count);
    (u32::from_str_radix(digits, radix).ok().and_then(char::from_u32), rest)
}
