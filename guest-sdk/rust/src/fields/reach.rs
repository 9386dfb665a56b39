//! The regexes that buffer a streamed reply while a field may be incomplete.

use super::collector::{NAME_KEYS, ROWS_KEYS, VALUE_KEYS};

/// The rest of a label after the matched word: the end of an identifier and up to two more words.
const LABEL_TAIL: &str = r"[^\s,;|:<>=]*(?: [^\s,;|:<>=]+){0,2}";
const LINE_NUMBER: &str = r"(?: *[0-9]+[\t:→-]|[A-Za-z0-9_./-]+[:-][0-9]+[:-]|[+-])?";
/// Matches JSON tokens, up to the first word that is not a JSON token.
const JSON_TOKENS: &str = r#"(?:[\s\[\]{}(),:=>→]|[0-9+-][A-Za-z0-9_.+-]*|[bu]?"(?:[^"\\\n]|\\.)*"|[bu]?'(?:[^'\\\n]|\\.)*'|[A-Za-z_][A-Za-z0-9_./-]*\s*[,:=()\]}])*"#;
/// Tags and the text between them, up to a blank line that no tag follows.
const MARKUP: &str = r"(?:[^\n]|\n[^\n`]|\n\s*<)*";

/// Returns regexes for [`Streaming::reach`](crate::Streaming::reach) that buffer a table, list or
/// pair from its label to its end, so that [`find_fields`](super::find_fields) reads all of it.
///
/// `label_regex` must match a part of every accepted label, at most two words from its end. In
/// prose, the regexes buffer those two words and, after a comma, one short phrase.
pub fn build_stream_reach(label_regex: &str) -> Vec<String> {
    let pair_keys = [NAME_KEYS.as_slice(), &VALUE_KEYS].concat().join("|");
    let indented_lines = format!(r"(?:\s*\n{LINE_NUMBER}(?:[ \t]|- |(?i-u:{pair_keys}):)[^\n]*)*");
    let after_label = [
        build_table_regex(),
        // The rest of an SQL column list, and the statement.
        r#"(?:,\s*[A-Za-z0-9_"`]+)*\s*\)\s*(?i-u:values)[^;]*"#.to_owned(),
        // A JSON key or string.
        format!(r#"["']?\s*[:=]>?\s*[\[{{(]{JSON_TOKENS}"#),
        format!(r#"["']{JSON_TOKENS}"#),
        // An element name, an attribute, or an element's text.
        format!(
            r#"(?:>|:?\s*<|["']? ?/>|["']?\s*=\s*["']|["']?\s+[A-Za-z_][A-Za-z_:-]*=){MARKUP}"#
        ),
        // A YAML key, or the value of `name:`.
        format!(r#"["']?(?:: *[|>]?[+-]?)?(?: +#[^\n]*)?{indented_lines}"#),
    ];
    let value_key = format!("(?i-u:{})", VALUE_KEYS.join("|"));
    let rows_key = format!("(?i-u:{})", ROWS_KEYS.join("|"));
    vec![
        format!("(?:{label_regex}){LABEL_TAIL}(?:{})", after_label.join("|")),
        // A value may come before its label.
        format!(
            r#"{value_key}(?:["']?\s*[:=]{JSON_TOKENS}|(?:>|=["']){MARKUP}|: [^\n]*{indented_lines})"#
        ),
        format!(r#"{rows_key}["']?\s*:\s*\[\s*[\[(]{JSON_TOKENS}"#),
    ]
}

/// Matches the rest of a header or of a two-column row, and the rows that follow.
fn build_table_regex() -> String {
    let header_tail = r"(?:[,;] [^\s,;]+(?: [^\s,;]+){0,3})*(?:(?: *[|│┃║\t]|[,;]\S|  )[^\n]*)?";
    // A quoted cell may have a few line breaks.
    let rest_of_row = r#"(?:[^\n]|[,;\t]"[^"\n]*(?:\n[^"\n]*){1,6}")*"#;
    let next_row = r#"\n(?:[^\n]*(?:[|│┃║\t,;0-9=─━═]|--|  )|"[^"\n]*(?:\n[^"\n]*){1,6}")"#;
    // After a blank line, only a delimiter in the first words distinguishes a row from a paragraph.
    let row_after_blank =
        format!(r"\n{LINE_NUMBER}\r?\n{LINE_NUMBER}\S*(?: \S+){{0,3}}(?:[,;]\S|\t)");
    format!(r"{header_tail} ?\r?(?:(?:{next_row}|{row_after_blank}){rest_of_row})*")
}
