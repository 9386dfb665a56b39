//! Distinguishes lines of source code from lines of prose, with or without a fence.

/// Operators that prose does not contain.
const OPERATORS: [&str; 9] = [" = ", " := ", " == ", " != ", " += ", "=>", "::", "()", "&&"];
/// Words that start a statement.
const KEYWORDS: &str = "async await case catch class const def elif else end except export finally fn for \
    from func function if import let package private pub public raise return static try use using var while \
    with yield";
const SQL_KEYWORDS: [&str; 9] = [
    "SELECT ",
    "FROM ",
    "WHERE ",
    "GROUP BY ",
    "ORDER BY ",
    "INSERT INTO ",
    "CREATE TABLE ",
    "LEFT JOIN ",
    "INNER JOIN ",
];
/// The maximum number of words in a short statement. A longer line may be a sentence.
const MAX_STATEMENT_WORDS: usize = 4;
/// The minimum number of code lines at which comments and indented lines are also treated as code.
const MIN_LISTING_LINES: usize = 2;

/// The parts of `text` that are outside fences, code spans and lines of code.
pub fn list_prose_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_listing = list_unfenced_lines(text)
        .filter(|line| is_code_line(line))
        .nth(MIN_LISTING_LINES - 1)
        .is_some();
    let is_prose =
        move |line: &&str| !(is_code_line(line) || is_listing && is_comment_or_body(line));
    list_unfenced_lines(text).filter(is_prose).flat_map(|line| line.split('`').step_by(2))
}

fn list_unfenced_lines(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split("```").step_by(2);
    parts.flat_map(|part| part.split("~~~").step_by(2)).flat_map(str::lines)
}

fn is_code_line(line: &str) -> bool {
    let line = line.trim();
    let first_word = line.split([' ', ':', '(']).next().unwrap_or_default();
    let is_short = || line.split(' ').nth(MAX_STATEMENT_WORDS).is_none();
    let is_keyword = || {
        first_word.len() >= 2
            && first_word.starts_with(|first: char| first.is_ascii_lowercase())
            && KEYWORDS.split(' ').any(|keyword| keyword == first_word)
    };
    if line.ends_with(['{', '}']) && is_short()
        || (line.ends_with([':', ';', '{']) || is_short()) && is_keyword()
        || SQL_KEYWORDS.iter().any(|keyword| line.starts_with(keyword))
    {
        return true;
    }
    // A sentence may quote an expression, but has mostly plain words.
    let has_syntax = line.ends_with([';', '{', '}'])
        || line.contains(['=', ':', '(', '&'])
            && OPERATORS.iter().any(|operator| line.contains(operator));
    has_syntax && line.is_ascii() && !line.contains('`') && {
        let is_plain = |word: &&str| {
            word.trim_end_matches([',', '.']).bytes().all(|byte| byte.is_ascii_alphabetic())
        };
        2 * line.split(' ').filter(is_plain).count() <= line.split(' ').count() + 1
    }
}

fn is_comment_or_body(line: &str) -> bool {
    let content = line.trim_start();
    ["//", "/*", "# ", "-- ", "\"\"\""].iter().any(|marker| content.starts_with(marker))
        || line.starts_with(" * ")
        || line.starts_with("    ") && !content.starts_with(['-', '*'])
        || line.starts_with('\t')
}

/// Whether `word` is a URL, an email address, a number, an option or an identifier.
pub fn is_code_word(word: &str) -> bool {
    let is_member_or_call = |pair: &[u8]| {
        matches!(pair, [b'a'..=b'z', b'.' | b'(' | b'[', b'a'..=b'z' | b'"' | b'\'' | b')'])
    };
    let is_camel_case = word.starts_with(|first: char| first.is_ascii_lowercase())
        && word.as_bytes().windows(2).any(|pair| matches!(pair, [b'a'..=b'z', b'A'..=b'Z']));
    word.bytes().any(|byte| matches!(byte, b'0'..=b'9' | b'/' | b'@' | b'_' | b'='))
        || word.is_ascii()
            && (is_camel_case
                || word.starts_with("--")
                || word.as_bytes().windows(3).any(is_member_or_call))
}
