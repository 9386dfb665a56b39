//! Parses the operator between a name and its value.

use varco_sdk::text::{any_of, head};

use crate::literals::{self, find_opening_quote};

/// Verbs that join a name and a value, in English, German, French, Spanish and Italian.
const VERBS: [&str; 17] = [
    "-", "has", "wurde", "is", "was", "ist", "lautet", "war", "est", "était", "c'est", "es", "era",
    "sería", "è", "e'", "sarebbe",
];
/// Prepositions that join a name and a value after a verb such as "changed".
const TARGET_PREPOSITIONS: [&str; 6] = ["to", "auf", "zu", "en", "a", "in"];
/// Words that start a qualifier, as in "the password for the guest network is".
const QUALIFIER_PREPOSITIONS: [&str; 17] = [
    "for", "of", "to", "on", "für", "vom", "von", "zum", "de", "du", "pour", "para", "del",
    "della", "dello", "di", "per",
];
/// Words between a verb and the value, as in "has been reset to".
const LINKING_WORDS: [&str; 16] = [
    "now",
    "still",
    "just",
    "been",
    "set",
    "reset",
    "changed",
    "updated",
    "to",
    "jetzt",
    "auf",
    "maintenant",
    "ahora",
    "ora",
    "sempre",
    "stata",
];
const MAX_LINKING_WORDS: usize = 3;
const MAX_QUALIFIER_WORDS: usize = 4;
/// The maximum length of an operator, including its qualifier, type and padding.
const MAX_OPERATOR_BYTES: usize = 160;
const BLANKS: [char; 2] = [' ', '\t'];

/// The symbolic operators, longest first.
const SYMBOLS: [(&str, Operator); 15] = [
    ("===", Operator::Operand),
    ("!==", Operator::Operand),
    ("||=", Operator::Equals),
    ("==", Operator::Operand),
    ("!=", Operator::Operand),
    ("||", Operator::Operand),
    ("??", Operator::Operand),
    ("=>", Operator::Equals),
    (":=", Operator::Equals),
    ("?=", Operator::Equals),
    ("<-", Operator::Equals),
    ("->", Operator::Verb),
    ("→", Operator::Verb),
    ("=", Operator::Equals),
    (":", Operator::Colon),
];

/// How a name is joined to its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `name=value`, with no space on either side.
    TightEquals,
    /// `name = value`, or another assignment operator.
    Equals,
    /// A colon: `name: value`.
    Colon,
    /// A comparison or a fallback: `name == "value"`.
    Operand,
    /// A function argument: `name("value")` or `("name", "value")`.
    Argument,
    /// "name is value", or a colon that a qualifier precedes or a line break follows.
    Verb,
    /// A preposition: "name to value".
    Preposition,
    /// Whitespace only: `name value`.
    Space,
}

/// The regex for the text that is read after a name: the operator, the value and its padding.
pub fn build_reach() -> String {
    let verbs = any_of(VERBS.iter().chain(&TARGET_PREPOSITIONS));
    let qualifier =
        format!(r"(?:\S+[ \t]*|(?i:{})(?:[ \t]+\S+){{1,3}}[ \t]*)", any_of(QUALIFIER_PREPOSITIONS));
    let verb = format!(
        r"[ \t]{qualifier}?(?:(?i:{verbs})[ \t:]+(?:{}[ \t]+)*|:\**\s*)",
        any_of(LINKING_WORDS)
    );
    let annotation = r"(?::[ \t]*)?(?:&'static )?[^\s=]*(?: \| None)?[ \t]*=\s*";
    let symbol = r"(?:[:=>,(|?→]|<-)\**\s*";
    format!(
        r"(?:[^a-z\s]\S*)?[ \t]*(?:[ \t]|[!=|?:-]{{0,2}}{symbol}|{annotation}|{verb}){}[ \t]*",
        literals::REACH
    )
}

/// Parses the operator at the start of `text`, and returns it with its length.
pub fn parse_operator(text: &str) -> Option<(Operator, usize)> {
    let text = head(text, MAX_OPERATOR_BYTES);
    let (operator, rest) = split_operator(text)?;
    Some((operator, text.len() - rest.len()))
}

fn split_operator(text: &str) -> Option<(Operator, &str)> {
    if let [b'=', next, ..] = text.as_bytes()
        && next.is_ascii_alphanumeric()
    {
        return Some((Operator::TightEquals, text.get(1..)?));
    }
    if let Some(value) = text.strip_prefix("'s ") {
        return Some((Operator::Verb, value));
    }
    let text = skip_closing_tag(text.strip_prefix("[]").unwrap_or(text));
    let unquoted = text.trim_start_matches(['"', '\'', '`', ']', '*']);
    let is_quoted = text.starts_with(['"', '\'']);
    let rest = unquoted.trim_start_matches(BLANKS);
    if rest.starts_with("::") {
        return None;
    }
    if let Some(value) = skip_type_annotation(rest) {
        return Some((Operator::Equals, value));
    }
    for (symbol, operator) in &SYMBOLS {
        if symbol.as_bytes().first() == rest.as_bytes().first()
            && let Some(after_symbol) = rest.strip_prefix(symbol)
        {
            let is_tight = *symbol == "=" && rest.len() == text.len();
            return Some(skip_padding(*operator, is_tight, after_symbol));
        }
    }
    if let Some(argument) = unquoted.strip_prefix(if is_quoted { ',' } else { '(' }) {
        return Some((Operator::Argument, argument.trim_start()));
    }
    // In C, `PrivateKey* name` is a declaration.
    if rest.len() == unquoted.len() || text.starts_with("* ") {
        return None;
    }
    split_verb(rest).or((!is_quoted).then_some((Operator::Space, rest)))
}

/// Skips the white space and the Markdown emphasis after a symbol.
fn skip_padding(operator: Operator, is_tight: bool, text: &str) -> (Operator, &str) {
    let text = text
        .strip_prefix("**")
        .filter(|rest| rest.starts_with(char::is_whitespace))
        .unwrap_or(text);
    let text = skip_closing_tag(text);
    let value = text.trim_start_matches(BLANKS);
    if is_tight && value.len() == text.len() {
        return (Operator::TightEquals, value);
    }
    let next_line = value.trim_start();
    match operator {
        _ if next_line.len() == value.len() => (operator, value),
        Operator::Equals if find_opening_quote(next_line).is_some() => (operator, next_line),
        Operator::Colon => (Operator::Verb, next_line),
        _ => (operator, value),
    }
}

/// Skips the end of the emphasis in `<b>Password:</b>` and `<b>Password</b>:`.
fn skip_closing_tag(text: &str) -> &str {
    let Some(name) = text.strip_prefix("</") else { return text };
    ["b>", "i>", "em>", "strong>", "span>"]
        .iter()
        .find_map(|tag| name.strip_prefix(tag))
        .unwrap_or(text)
}

/// Skips the type annotation in `: &str = "value"` or ` string = "value"`, up to the literal.
fn skip_type_annotation(text: &str) -> Option<&str> {
    let annotation = text.strip_prefix(':').or(text.starts_with("string ").then_some(text))?;
    let annotation = annotation.trim_start_matches(BLANKS);
    let annotation = annotation.strip_prefix("&'static ").unwrap_or(annotation);
    let rest = annotation.trim_start_matches(|c: char| {
        c.is_ascii_alphanumeric() || matches!(c, '&' | '[' | ']' | '<' | '>' | '?' | '_' | '.')
    });
    let rest = rest.strip_prefix(" | None").unwrap_or(rest);
    let value = rest.strip_prefix(" =")?.trim_start();
    find_opening_quote(value).map(|_| value)
}

/// Finds a verb or a colon, after at most one word or a qualifier.
fn split_verb(text: &str) -> Option<(Operator, &str)> {
    let is_in =
        |words: &[&str], word: &str| words.iter().any(|entry| entry.eq_ignore_ascii_case(word));
    let (first_word, after_first_word) = split_word(text);
    let has_qualifier = is_in(&QUALIFIER_PREPOSITIONS, first_word);
    let mut rest = text;
    for index in 0..=if has_qualifier { MAX_QUALIFIER_WORDS } else { 1 } {
        let (word, after_word) = split_word(rest);
        let is_verb = is_in(&VERBS, word.trim_end_matches(':'));
        let is_colon = word.ends_with(':')
            && (word == ":"
                || has_qualifier && index < MAX_QUALIFIER_WORDS
                || word.starts_with('('));
        if is_verb || is_colon {
            let value = skip_linking_words(after_word.trim_start_matches([' ', '\t', ':']));
            return Some((
                Operator::Verb,
                if word.ends_with(':') { value.trim_start() } else { value },
            ));
        }
        // A word with a digit is the value itself, and a full stop ends the sentence.
        if word.ends_with(['.', '!', '?'])
            || !has_qualifier && word.contains(|c: char| c.is_ascii_digit())
        {
            break;
        }
        rest = after_word;
    }
    is_in(&TARGET_PREPOSITIONS, first_word).then_some((Operator::Preposition, after_first_word))
}

fn skip_linking_words(text: &str) -> &str {
    let mut rest = text;
    for _ in 0..MAX_LINKING_WORDS {
        let (word, after_word) = split_word(rest);
        if LINKING_WORDS.contains(&word) {
            rest = after_word;
        }
    }
    rest
}

/// The first word of `text`, and the remainder without leading spaces and tabs.
fn split_word(text: &str) -> (&str, &str) {
    let rest = text.trim_start_matches(|c: char| !c.is_ascii_whitespace());
    (head(text, text.len() - rest.len()), rest.trim_start_matches(BLANKS))
}
