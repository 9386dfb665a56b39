//! Characters that stand for text that is only known at run time.
//!
//! A value is an ordinary string with markers in it, so it survives concatenation, and being parsed
//! again by `eval`. The markers are Unicode noncharacters, which are removed from all input.

/// The value of a variable or parameter that the command line does not set.
pub const INHERITED: char = '\u{fdd0}';
/// Arbitrary text that the command line computes, such as a program's output.
pub const COMPUTED: char = '\u{fdd1}';
/// One non-empty path component that is neither `..` nor an option, such as a process id.
pub const NAME: char = '\u{fdd2}';
/// Text from the network.
pub const DOWNLOADED: char = '\u{fdd3}';
/// Text from a credential file.
pub const CREDENTIAL: char = '\u{fdd4}';
/// The name of the home directory or the project's directory, if the path is not known.
pub const PLACEHOLDER: char = '\u{fdd5}';
/// Separates the elements of an array.
pub const SEPARATOR: char = '\u{fdd6}';

/// What an installed tool prints about its environment: a path or setup code. It is unresolved as a
/// path, and differs from a variable so that `hold_inherited_code` does not apply to it.
pub const TOOL_ENVIRONMENT: [char; 3] = [INHERITED, NAME, INHERITED];

/// The markers whose text the author of the command line can choose freely.
pub const ARBITRARY: [char; 3] = [COMPUTED, DOWNLOADED, CREDENTIAL];
/// The markers that can stand for any path or option.
pub const UNRESOLVED: [char; 4] = [INHERITED, COMPUTED, DOWNLOADED, CREDENTIAL];

/// Replaces each marker in the input `text` with U+FFFD.
pub fn remove_markers(text: &str) -> String {
    text.replace(|character| (INHERITED..=SEPARATOR).contains(&character), "\u{fffd}")
}

/// Returns whether `text` has only variables that the command line does not set, and whitespace.
pub fn is_inherited_text(text: &str) -> bool {
    text.contains(INHERITED)
        && text.chars().all(|character| character == INHERITED || character.is_whitespace())
}

/// Returns the value of an unknown function of `inputs`, which keeps their taint.
pub fn derive_value<'a>(inputs: impl IntoIterator<Item = &'a str>) -> String {
    let mut value = String::from(COMPUTED);
    for input in inputs {
        for taint in [DOWNLOADED, CREDENTIAL] {
            if input.contains(taint) && !value.contains(taint) {
                value.push(taint);
            }
        }
    }
    value
}

/// Returns a value that stands for either `first` or `second`.
pub fn merge_values(first: &str, second: &str) -> String {
    let is_word = |value: &str| {
        let is_word_character = |c: char| c.is_alphanumeric() || ['_', '-', '.', NAME].contains(&c);
        !value.starts_with('-') && !value.contains("..") && value.chars().all(is_word_character)
    };
    let is_inherited = |value: &str| is_word(&value.replace([INHERITED, SEPARATOR], ""));
    if first == second {
        first.into()
    } else if is_inherited(first) && is_inherited(second) {
        INHERITED.into()
    } else {
        derive_value([first, second])
    }
}

/// Returns a value that stands for any of `values`.
pub fn merge_all_values<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    let mut values = values.into_iter();
    let first = values.next().unwrap_or_default().to_owned();
    values.fold(first, |merged, value| merge_values(&merged, value))
}
