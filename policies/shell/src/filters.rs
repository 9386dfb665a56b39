//! The operands of text filters such as `grep` and `jq`.

use crate::command::Command;
use crate::paths::is_listed;

pub const SEARCH_PROGRAMS: &str = "grep egrep fgrep rg";
/// The programs whose first operand is a pattern, their flags whose value is a pattern instead, and
/// their flags that name a file of patterns.
const PATTERN_PROGRAMS: [(&str, &str, &str); 3] = [
    (SEARCH_PROGRAMS, "-e --regexp", "-f --file"),
    ("sed", "-e --expression", "-f --file"),
    ("awk gawk mawk", "-e --source", "-f --file"),
];

/// Returns the arguments of `command` that are a pattern or a filter expression, and not a file.
pub fn list_expressions<'a>(command: &Command<'a>) -> Vec<&'a str> {
    if is_listed("jq yq", command.program) && !command.options.has_flag("-f --from-file") {
        return Vec::from_iter(find_query(command.arguments));
    }
    split_patterns(command).0
}

/// Returns the patterns of `command`, and its remaining operands.
pub fn split_patterns<'a, 'b>(command: &'b Command<'a>) -> (Vec<&'a str>, &'b [&'a str]) {
    let options = &command.options;
    let program = PATTERN_PROGRAMS.iter().find(|(names, ..)| is_listed(names, command.program));
    let Some((_, pattern_flags, file_flags)) = program.filter(|_| !lists_all_files(command)) else {
        return (Vec::new(), &options.operands);
    };
    match options.operands.split_first() {
        Some((pattern, paths))
            if !options.has_flag(pattern_flags) && !options.has_flag(file_flags) =>
        {
            (vec![pattern], paths)
        }
        _ => (options.get_values(pattern_flags), &options.operands),
    }
}

/// Returns whether `command` is a search that prints the paths of files, and not their lines.
pub fn lists_files(command: &Command) -> bool {
    // `--file` is a flag of its own, and not an abbreviation. In `rg`, `-L` follows links.
    let is_listing_flag = |flag: &str| {
        flag == "-l" || flag == "-L" && command.program != "rg" || flag.starts_with("--files-with")
    };
    is_listed(SEARCH_PROGRAMS, command.program)
        && command.options.flags.iter().any(|(flag, _)| is_listing_flag(flag))
        || lists_all_files(command)
}

fn lists_all_files(command: &Command) -> bool {
    command.program == "rg" && command.options.flags.iter().any(|(flag, _)| flag == "--files")
}

/// Returns whether `command` only removes characters, or substitutes a word, in its stdin.
pub fn is_trimming_filter(command: &Command) -> bool {
    let (patterns, operands) = split_patterns(command);
    let options = &command.options;
    match command.program {
        "cut" => operands.is_empty() && !options.has_flag("--output-delimiter"),
        "tr" => options.has_flag("-d --delete"),
        "sed" => {
            operands.is_empty()
                && !options.has_flag("-f --file")
                && patterns.into_iter().all(is_word_substitution)
        }
        _ => false,
    }
}

/// Returns whether the `sed` script is one `s` command whose replacement is empty or alphanumeric.
fn is_word_substitution(script: &str) -> bool {
    let Some(body) = script.strip_prefix('s') else { return false };
    let Some(delimiter) = body.chars().next() else { return false };
    matches!(
        Vec::from_iter(body.split(delimiter)).as_slice(),
        ["", _, replacement, "" | "g"] if replacement.chars().all(|c| c.is_alphanumeric() || c == '_')
    )
}

/// Returns the filter among the `arguments` of `jq` or `yq`.
fn find_query(arguments: &[String]) -> Option<&str> {
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        if is_listed("--arg --argjson --rawfile --slurpfile", argument) {
            arguments.nth(1);
        } else if is_listed("--indent -L -o", argument) {
            arguments.next();
        } else if !argument.starts_with('-') && !is_listed("e eval", argument) {
            return Some(argument);
        }
    }
    None
}
