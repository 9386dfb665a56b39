//! Finds passwords in the options and the piped input of commands.

use std::ops::Range;

use varco_sdk::Result;
use varco_sdk::text::{any_of, head};

use crate::data::{WordSet, read_rows};
use crate::literals::{self, Literal, Terminator, read_literal};
use crate::names::NameClass;
use crate::scanner::Scanner;
use crate::shapes::Vocabulary;
use crate::values::{Syntax, is_secret};

/// A pipe to a command that reads a password from its standard input.
pub const PIPE_REGEX: &str = r"--password-stdin|chpasswd|sudo -S|passwd --stdin";
/// Matches all the text that [`scan_pipe`] reads.
pub const PIPE_REACH: &str = r#"echo (?:-n )?(?:["'][^\n]*|\S+ ?\|[^\n]*)"#;

/// The maximum number of words between a command and its option. Each URL component is a word.
const MAX_COMMAND_WORDS: usize = 32;

/// How an option takes a password.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ArgumentForm {
    /// The password is appended to the option: `-pPASSWORD`.
    Attached,
    /// The password is the next argument: `-p PASSWORD`.
    Separate,
    /// The password follows a user name: `-u user:PASSWORD`.
    Pair,
}

/// One row of `data/commands.txt`.
struct PasswordOption {
    form: ArgumentForm,
    option: &'static str,
    commands: WordSet,
}

/// The options that take a password.
pub struct Commands(Vec<PasswordOption>);

impl Commands {
    /// Parses `data/commands.txt`.
    pub fn load() -> Result<Self> {
        let mut options = Vec::new();
        for row in read_rows(include_str!("../data/commands.txt")) {
            let mut columns = row.split_whitespace();
            let form = match columns.next() {
                Some("attached") => ArgumentForm::Attached,
                Some("separate") => ArgumentForm::Separate,
                Some("pair") => ArgumentForm::Pair,
                _ => return Err(format!("command `{row}` has an unknown argument form").into()),
            };
            let option = columns.next().ok_or_else(|| format!("command `{row}` has no option"))?;
            options.push(PasswordOption { form, option, commands: columns.collect() });
        }
        Ok(Self(options))
    }

    /// The regex for an option and the preceding space. Commands are not matched, so that a
    /// sentence that mentions `curl` is not buffered in a stream.
    pub fn build_regex(&self) -> String {
        format!(r"[ \t]{}", self.build_option_regex())
    }

    /// The regex for all that [`Self::scan_option`] reads.
    pub fn build_reach(&self) -> String {
        format!(r#"{}[ =]?(?:[^\s:]*:)?{}"#, self.build_option_regex(), literals::REACH)
    }

    fn build_option_regex(&self) -> String {
        let mut options: Vec<_> = self.0.iter().map(|entry| entry.option).collect();
        options.sort_unstable();
        options.dedup();
        any_of(options)
    }

    /// Reports the password in the argument of the option at `option_start`.
    pub fn scan_option(&self, scanner: &mut Scanner, vocabulary: &Vocabulary, option_start: usize) {
        let text = scanner.get_after(option_start);
        let mut words = None;
        for entry in &self.0 {
            let Some(rest) = text.strip_prefix(entry.option) else { continue };
            let argument = match (entry.form, rest.strip_prefix([' ', '='])) {
                (ArgumentForm::Attached, Some(_)) | (ArgumentForm::Separate, None) => continue,
                (_, separate) => separate.unwrap_or(rest),
            };
            let is_too_short = head(argument, scanner.min_length).contains(' ')
                && !argument.starts_with(['"', '\'']);
            if is_too_short || argument.starts_with('-') {
                continue;
            }
            let words =
                words.get_or_insert_with(|| list_command_words(scanner.get_before(option_start)));
            if words.iter().any(|word| entry.commands.contains(word)) {
                let is_pair = entry.form == ArgumentForm::Pair;
                return scan_argument(scanner, vocabulary, scanner.get_offset(argument), is_pair);
            }
        }
    }
}

/// The words that may be the command or a subcommand of the command line that `before` ends.
fn list_command_words(before: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut end = before.len();
    let mut word_count = 0;
    for (index, byte) in before.bytes().enumerate().rev() {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_') || !byte.is_ascii() {
            continue;
        }
        let word = before.get(index + 1..end).unwrap_or_default();
        end = index;
        // `ssh` and `docker run` have options of their own.
        if word == "ssh" || word == "run" {
            return words;
        }
        word_count += usize::from(!word.is_empty());
        if word.len() > 1 && !word.starts_with('-') {
            words.push(word);
        }
        let starts_command = match byte {
            b'\n' => !head(before, index).trim_end().ends_with(['\\', '^']),
            b'&' | b'|' => head(before, index).ends_with(' '),
            _ => false,
        };
        if starts_command || word_count == MAX_COMMAND_WORDS {
            return words;
        }
    }
    words.push(head(before, end));
    words
}

fn scan_argument(scanner: &mut Scanner, vocabulary: &Vocabulary, start: usize, is_pair: bool) {
    let mut literal = read_literal(scanner, start, Terminator::Punctuation);
    if is_pair {
        literal = literal.and_then(|pair| split_pair(scanner, vocabulary, pair));
    }
    if let Some(literal) = literal {
        report_password(scanner, vocabulary, literal);
    }
}

/// The password of `user:password`. Some APIs take their key as the user name, with no password,
/// and that key is reported.
fn split_pair(scanner: &mut Scanner, vocabulary: &Vocabulary, pair: Literal) -> Option<Literal> {
    let Range { start, end } = pair.range;
    let text = scanner.get_after(start);
    let user_end =
        start + text.bytes().take(end - start + 1).position(|byte| b":%,".contains(&byte))?;
    if user_end + 1 >= end
        && is_secret(vocabulary, NameClass::Key, Syntax::Quoted, scanner.get_text(start..user_end))
    {
        scanner.report("token", start..user_end);
    }
    if pair.is_quoted {
        return Some(Literal { range: user_end + 1..end, is_quoted: true });
    }
    read_literal(scanner, user_end + 1, Terminator::Punctuation)
}

/// Reports what `echo` writes to the command whose [`PIPE_REGEX`] match is at `range`.
pub fn scan_pipe(scanner: &mut Scanner, vocabulary: &Vocabulary, range: Range<usize>) {
    let line = scanner.get_before(range.start).rsplit('\n').next().unwrap_or_default();
    if let Some((source, _)) = line.rsplit_once(" |")
        && let Some((_, argument)) = source.rsplit_once("echo ")
    {
        let argument = argument.strip_prefix("-n ").unwrap_or(argument);
        let start = range.start - line.len() + source.len() - argument.len();
        scan_argument(scanner, vocabulary, start, scanner.get_text(range) == "chpasswd");
    }
}

/// Reports `literal`, which is a password argument, unless its value is a placeholder.
pub fn report_password(scanner: &mut Scanner, vocabulary: &Vocabulary, literal: Literal) {
    let value = scanner.get_text(literal.range.clone());
    let is_port_mapping = value.contains(':') && !value.contains(char::is_alphabetic);
    let is_metavariable = value.bytes().all(|byte| byte.is_ascii_uppercase());
    let syntax = if literal.is_quoted { Syntax::Quoted } else { Syntax::Environment };
    if scanner.is_long_enough(value)
        && !is_port_mapping
        && !is_metavariable
        && is_secret(vocabulary, NameClass::Password, syntax, value)
    {
        scanner.report("password", literal.range);
    }
}
