//! Finds the password in a URL's user information.

use std::ops::Range;

use varco_sdk::text::head;

use crate::literals::{Terminator, read_unquoted};
use crate::names::NameClass;
use crate::placeholders::measure_pii_placeholder;
use crate::scanner::Scanner;
use crate::shapes::{Shape, Vocabulary};
use crate::values::{Syntax, is_secret};

/// Matches `://user:` or `://token@`.
pub const REGEX: &str = r"://[^\s/:]*[:@]";
/// Matches the `@tcp(` or `@unix(` of a Go MySQL DSN: `user:password@tcp(host)`.
pub const DSN_REGEX: &str = r"@(?:tcp|unix)\(";
/// Matches all the text that [`scan_url`] and [`scan_dsn`] read.
pub const REACH: &str = r"://\S*|:\S*@(?:tcp|unix)\(";
const MIN_TOKEN_LENGTH: usize = 20;

/// Reports the secret in the URL whose `://user:` or `://token@` is at `range`.
pub fn scan_url(scanner: &mut Scanner, vocabulary: &Vocabulary, range: Range<usize>) {
    let user_range = range.start + "://".len()..range.end - 1;
    let user = scanner.get_text(user_range.clone());
    let is_ipv6_host = user.starts_with('[') && measure_pii_placeholder(user).is_none();
    if is_ipv6_host || user.contains(['"', '<', '>', '?']) {
        return;
    }
    if scanner.get_text(range.clone()).ends_with(':') {
        let Some(password_range) = read_password(scanner, range.end) else { return };
        let password = scanner.get_text(password_range.clone());
        if password != user && is_password(vocabulary, password) {
            return scanner.report("password", password_range);
        }
    }
    // Other schemes have generated user names.
    let is_http =
        ["http", "https"].iter().any(|scheme| scanner.get_before(range.start).ends_with(scheme));
    if is_http
        && user.len() >= MIN_TOKEN_LENGTH
        && !user.contains(['.', '-'])
        && vocabulary.classify(user) == Shape::Random
    {
        scanner.report("token", user_range);
    }
}

/// Reports the password that ends at `end`, before `@tcp(`.
pub fn scan_dsn(scanner: &mut Scanner, vocabulary: &Vocabulary, end: usize) {
    let word = scanner
        .get_before(end)
        .rsplit([' ', '\t', '\n', '"', '\'', '`', '('])
        .next()
        .unwrap_or_default();
    if let Some((user, password)) = word.split_once(':')
        && !password.starts_with("//")
        && password != user
        && is_password(vocabulary, password)
    {
        scanner.report("password", end - password.len()..end);
    }
}

/// The password's range from `start` to the host's `@`, or `None` if a port begins at `start`.
fn read_password(scanner: &mut Scanner, start: usize) -> Option<Range<usize>> {
    let text = scanner.get_after(start);
    let digit_count = text.bytes().take(6).take_while(u8::is_ascii_digit).count();
    if (1..=5).contains(&digit_count) && text.get(digit_count..)?.starts_with(['/', '?', ',']) {
        return None;
    }
    let rest = read_unquoted(scanner, start, Terminator::Line);
    Some(start..find_password_end(scanner, rest)?)
}

fn is_password(vocabulary: &Vocabulary, password: &str) -> bool {
    let password = password.replace(char::is_whitespace, "%20");
    is_secret(vocabulary, NameClass::Password, Syntax::Quoted, &password)
}

/// The offset of the `@` before the host. A password may contain `@` and `/`, and so may a path.
fn find_password_end(scanner: &Scanner, range: Range<usize>) -> Option<usize> {
    let text = scanner.get_text(range.clone());
    let colon_width = scanner.get_source(range.start - 1).len();
    let mut end = None;
    for (index, _) in text.match_indices('@') {
        if scanner.get_source(range.start + index).len() > colon_width {
            continue;
        }
        if let Some(previous) = end
            && starts_with_host(text.get(previous + 1..index)?)
        {
            break;
        }
        end = Some(index);
    }
    match end {
        // In `host:port/@scope`, the text before the `@` is a path.
        Some(index)
            if head(text, index).ends_with('/') || head(text, index).starts_with("port/") =>
        {
            None
        }
        Some(index) => Some(range.start + index),
        // `pii` may have replaced the end of the password and the host as an email address.
        None => {
            let index = text.find("[EMAIL").filter(|&index| !head(text, index).contains('/'))?;
            Some(range.start + index + measure_pii_placeholder(text.get(index..)?)?)
        }
    }
}

/// Whether `text`, which is between two `@`, is a host and the start of a path or another URL.
fn starts_with_host(text: &str) -> bool {
    text.split_once(['/', '?', ',', ';']).is_some_and(|(host, path)| {
        host.contains(['.', ':'])
            || path.is_empty()
            || path.contains(['/', '='])
            || host == "localhost"
    })
}
