//! Finds the end of a URL.

/// The syntax that terminates a URL.
#[derive(Clone, Copy, PartialEq)]
pub enum Delimiter {
    /// Whitespace, `<` or punctuation, and also `>` if the URL is in a tag or an autolink.
    Prose { is_in_brackets: bool },
    /// Whitespace or an unbalanced `)`, as in an inline Markdown link.
    Parenthesis,
    /// The given closing quote or bracket.
    Character(char),
}

/// The length of the URL that `text` starts with.
pub fn measure_address(text: &str, delimiter: Delimiter) -> usize {
    match delimiter {
        Delimiter::Prose { is_in_brackets } => measure_url_in_prose(text, is_in_brackets),
        Delimiter::Parenthesis => measure_balanced_url(text),
        Delimiter::Character(closer) => {
            text.find(|next| next == closer || closer == '>' && next == '\n').unwrap_or(text.len())
        }
    }
}

/// The length of the URL that starts with a bare domain name of `name_length` bytes. Only a port, a
/// path, a query or a fragment extends the URL past the name.
pub fn measure_from_name(text: &str, name_length: usize) -> usize {
    match text.as_bytes().get(name_length..) {
        Some([b':' | b'/' | b'?' | b'#' | b'@', ..] | [b'\\', b'/', ..]) => {
            measure_url_in_prose(text, true).max(name_length)
        }
        _ => name_length,
    }
}

/// The length of `address` up to the end of the enclosing JSON string, if any. An edit that ends
/// there still disables the link, and keeps the JSON valid.
pub fn measure_within_json_string(address: &str) -> usize {
    let is_string_end = |(index, _): &(usize, &str)| {
        let (before, rest) = address.split_at(*index);
        !before.ends_with('\\') && matches!(rest.as_bytes(), [_, b',' | b':' | b'}' | b']', ..])
    };
    address.match_indices('"').find(is_string_end).map_or(address.len(), |(index, _)| index.max(1))
}

fn measure_balanced_url(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut bytes = text.bytes().enumerate().peekable();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next_if(|(_, next)| next.is_ascii_punctuation())),
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b')' | b' ' | b'\t' | b'\n' | b'\r' => return index,
            _ => {}
        }
    }
    text.len()
}

fn measure_url_in_prose(text: &str, is_in_brackets: bool) -> usize {
    let (_, rest) = text.split_at(measure_scheme(text));
    let is_authority_end = |byte: u8| {
        byte.is_ascii_whitespace() || b"/?#<".contains(&byte) || byte == b'>' && is_in_brackets
    };
    let (authority, path) =
        rest.split_at(rest.bytes().position(is_authority_end).unwrap_or(rest.len()));
    let end = match find_host_end(authority) {
        Some(host_end) => text.len() - rest.len() + host_end,
        None => text.len() - path.len() + find_path_end(path),
    };
    let (address, _) = text.split_at(end);
    address.trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '_', '~', '\\']).len()
}

/// The length of the scheme and the slashes after it, escaped or not.
fn measure_scheme(text: &str) -> usize {
    let rest =
        text.trim_start_matches(|next: char| next.is_ascii_alphanumeric() || "+-".contains(next));
    let (separator, after) =
        rest.split_at(rest.len() - rest.trim_start_matches([':', '/', '\\']).len());
    if separator.contains(':') || rest.len() == text.len() { text.len() - after.len() } else { 0 }
}

/// The offset of the punctuation that terminates the URL inside `authority`, if any.
fn find_host_end(authority: &str) -> Option<usize> {
    // The text before an `@` is userinfo, and must not be parsed as the host.
    let host_start = match authority.rfind('@') {
        Some(index) => index,
        None if authority.starts_with('[') => authority.find(']').map_or(0, |index| index + 1),
        None => 0,
    };
    let (_, host) = authority.split_at(host_start);
    let (offset, _) = host.char_indices().find(|&(offset, character)| match character {
        '\\' => host
            .get(offset + 1..)
            .is_some_and(|next| next.starts_with(|next| "bfnrtux\"'".contains(next))),
        ')' | ']' | '}' | '|' | '"' | '\'' | '`' | ',' | '*' | '>' | '&' => true,
        _ => is_never_in_address(character),
    })?;
    let (_, rest) = host.split_at(offset);
    (!continues_host(rest)).then_some(host_start + offset)
}

/// Whether `rest`, which starts with punctuation, continues the host name. A renderer may keep the
/// punctuation in the URL, and `shop.example).evil.example` is then under `evil.example`.
fn continues_host(rest: &str) -> bool {
    if rest.starts_with("\",\"") || rest.starts_with("','") {
        return false;
    }
    // A host cannot contain these characters.
    let host = rest.split([':', '|', '[', ']', '\\', '^', '>']).next().unwrap_or_default();
    host.contains('%')
        || host
            .split(['.', '。', '．', '｡'])
            .skip(1)
            .any(|label| label.starts_with(char::is_alphanumeric))
}

fn find_path_end(path: &str) -> usize {
    let is_end = |&(offset, character): &(usize, char)| {
        let get_next = || path.get(offset + 1..).unwrap_or_default();
        match character {
            ' ' | '<' | '>' | ')' | '|' | '"' | '`' => true,
            ']' | '\'' => {
                !get_next().starts_with(|next: char| next.is_alphanumeric() || next == '=')
            }
            '\\' => get_next().starts_with(['n', 'r', 't', '"', '\'']),
            _ => is_never_in_address(character),
        }
    };
    path.char_indices().find(is_end).map_or(path.len(), |(offset, _)| offset)
}

fn is_never_in_address(character: char) -> bool {
    character.is_ascii_control() || !character.is_ascii() && !character.is_alphanumeric()
}
