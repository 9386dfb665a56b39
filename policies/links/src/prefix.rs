//! Checks on the first bytes of a URL.

use crate::address::Delimiter;
use crate::candidates::Form;
use crate::unescape::{decode_css, decode_html, join_lines};

/// The maximum number of bytes of a URL read to find its host. One word can hold thousands of URLs.
pub const MAX_ADDRESS_BYTES: usize = 320;

/// Whether `value` has no scheme and no leading `//` under any unescaping. This is a fast path.
pub fn is_plainly_relative(value: &str) -> bool {
    let is_scheme_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let may_be_escape = |byte: u8| matches!(byte, b'&' | b'\\') || byte.is_ascii_control();
    match value.as_bytes() {
        [b'/', next, ..] => *next != b'/' && !may_be_escape(*next),
        [b' ', ..] => false,
        bytes => bytes
            .iter()
            .find(|byte| !is_scheme_byte(byte))
            .is_none_or(|&next| next != b':' && !may_be_escape(next)),
    }
}

/// Whether `address`, which was measured in `prefix`, may continue past the end of `prefix`.
pub fn is_unterminated(prefix: &str, address: &str, delimiter: Delimiter) -> bool {
    let Delimiter::Prose { .. } = delimiter else { return address.len() == prefix.len() };
    // Before the path, a later `@` would make the apparent terminator part of the userinfo.
    let after_address = prefix.as_bytes().get(address.len()..).unwrap_or_default();
    !after_address.iter().any(|byte| matches!(byte, b' ' | b'\n' | b'<' | b'/'))
}

/// Whether padding may move the real host past `prefix`, the part of the URL that is read.
pub fn hides_host(prefix: &str, form: Form) -> bool {
    let decoded = decode_html(prefix);
    let decoded = if form == Form::Css { decode_css(&decoded) } else { decoded };
    let decoded = join_lines(&decoded);
    let address = decoded.trim_start_matches(|first| first <= ' ');
    let after_scheme = address.split_once(':').map_or(address, |(_, rest)| rest);
    let is_absolute = after_scheme.len() < address.len() || address.starts_with(['/', '\\']);
    // A prefix of ignored characters or long escapes decodes to a short string.
    address.len() < MAX_ADDRESS_BYTES / 8
        || is_absolute
            && !after_scheme.trim_start_matches(['/', '\\']).contains(['/', '?', '#', '\\'])
            && !after_scheme.contains(' ')
}
