//! Detects syntax that identifies a dotted name as code or a file name.

use crate::candidates::take_suffix;

const KEYWORDS: &str =
    "assert await const def del elif import let new package return typeof using var yield";
const FILE_WORDS: &str =
    "build compile edit edited file files modified modify perl run update updated";

/// Whether the space-separated `list` has `word`, in any letter case.
pub fn contains_word(list: &str, word: &str) -> bool {
    list.as_bytes()
        .split(|&byte| byte == b' ')
        .any(|entry| entry.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether `name` is in lower camel case, like `userInput.link` but not the brand `PayPal`.
pub fn is_camel_case(name: &str) -> bool {
    let label = name.rsplit('.').nth(1).unwrap_or_default();
    label.starts_with(char::is_lowercase) && label.contains(char::is_uppercase)
}

/// Whether `after` starts with a call, a subscript, an assignment or a comparison.
pub fn has_code_after(after: &str) -> bool {
    let operators = [
        " =", " +=", " -=", " *=", " !=", " <=", " >=", " &&", " ||", " ??", "(", "[", "=", "?.",
        "::", "->", "++", ");",
    ];
    operators.iter().any(|operator| after.starts_with(operator))
}

/// Whether `line`, the part of the line before the name, identifies the name as code.
pub fn has_code_before(line: &str, after: &str, is_common_ending: bool) -> bool {
    let before = line.trim_end_matches(' ');
    let is_call = |index: usize| {
        line.get(..index)
            .is_some_and(|callee| callee.ends_with(|last: char| last.is_ascii_alphanumeric()))
    };
    let is_in_call = line
        .rfind(['(', ')', '"', '\''])
        .is_some_and(|index| line.as_bytes().get(index) == Some(&b'(') && is_call(index));
    let first_word = before.trim_start().split(' ').next().unwrap_or_default();
    let is_statement =
        first_word.starts_with(char::is_lowercase) && contains_word(KEYWORDS, first_word);
    let follows_operator =
        ["=", "&&", "||", "=>", "??", "${", "{{"].iter().any(|operator| before.ends_with(operator))
            || ["->", ").", "].", "?.", "...", "{", "$", "&"]
                .iter()
                .any(|operator| line.ends_with(operator));
    if is_in_call || follows_operator || is_statement && before.trim_start() == first_word {
        return true;
    }
    // Weaker evidence: the line as a whole looks like code, and the name is not in a string.
    let is_code_line = is_statement && after.starts_with([';', ',', ':', ')'])
        || line.contains(" = ")
        || ["if (", "while (", "for ("].iter().any(|keyword| line.contains(keyword))
        || first_word == "from" && before.trim_start() == first_word
        || line.starts_with(['\t', ' '])
            && after.starts_with([';', ',', ':', ')'])
            && !first_word.starts_with(['-', '*']);
    is_common_ending && is_code_line && !line.ends_with(['"', '\''])
}

/// Whether the name is used as a file name, as in `edit lexer.cc` or `lexer.cc:120`.
pub fn is_file_reference(line: &str, after: &str) -> bool {
    let previous_word =
        take_suffix(line.trim_end_matches([' ', ':', '*', '"', '\'']), char::is_alphabetic);
    contains_word(FILE_WORDS, previous_word) || matches!(after.as_bytes(), [b':', b'0'..=b'9', ..])
}
