//! Marks control characters, terminal escapes, and the invisible characters that no script needs.

use std::ops::{Range, RangeInclusive};

use varco_sdk::text::{INVISIBLE, class, head, tail};

use crate::document::{Mark, Marks};
use crate::terminal;

/// All control characters but the whitespace from tab to carriage return.
const CONTROLS: [RangeInclusive<char>; 3] =
    ['\0'..='\u{8}', '\u{E}'..='\u{1F}', '\u{7F}'..='\u{9F}'];
/// Arabic, Indic and other scripts whose spelling uses joiners.
const JOINING_SCRIPTS: [RangeInclusive<char>; 8] = [
    '\u{590}'..='\u{109F}',
    '\u{1700}'..='\u{1CFF}',
    '\u{2D30}'..='\u{2D7F}',
    '\u{A800}'..='\u{ABFF}',
    '\u{FB1D}'..='\u{FDFF}',
    '\u{FE70}'..='\u{FEFC}',
    '\u{10A00}'..='\u{11FFF}',
    '\u{1E900}'..='\u{1E95F}',
];
/// Thai, Lao, Tibetan, Myanmar and Khmer separate words with a zero-width space.
const UNSPACED_SCRIPTS: [RangeInclusive<char>; 2] =
    ['\u{E00}'..='\u{109F}', '\u{1780}'..='\u{17FF}'];
const RIGHT_TO_LEFT_SCRIPTS: [RangeInclusive<char>; 3] =
    ['\u{590}'..='\u{8FF}', '\u{FB1D}'..='\u{FDFF}', '\u{FE70}'..='\u{FEFC}'];
/// Emoji, and the other symbols that have presentation variants.
const SYMBOLS: [RangeInclusive<char>; 8] = [
    '©'..='©',
    '®'..='®',
    '‼'..='‼',
    '⁉'..='⁉',
    '\u{2100}'..='\u{2BFF}',
    '\u{3001}'..='\u{303F}',
    '\u{3297}'..='\u{3299}',
    '\u{1F000}'..='\u{1FAFF}',
];
const IDEOGRAPHS: [RangeInclusive<char>; 3] =
    ['\u{3400}'..='\u{9FFF}', '\u{F900}'..='\u{FAFF}', '\u{20000}'..='\u{3FFFF}'];
/// The emoji flags that are written in tag characters, each with the cancel tag.
const FLAG_TAGS: [&str; 3] = ["gbeng\u{7F}", "gbsct\u{7F}", "gbwls\u{7F}"];
/// The maximum length of a legitimate run of invisible characters. A longer run encodes data.
const MAX_RUN_CHARACTERS: usize = 3;
/// The maximum distance in bytes from an embedding or isolate to its right-to-left text.
const DIRECTION_CONTEXT_BYTES: usize = 96;

fn is_in_ranges(ranges: &[RangeInclusive<char>], character: char) -> bool {
    ranges.iter().any(|range| range.contains(&character))
}

pub fn is_invisible(character: char) -> bool {
    character >= '\u{AD}' && is_in_ranges(&INVISIBLE, character)
}

pub fn build_trigger() -> String {
    class(INVISIBLE.iter().chain(&CONTROLS))
}

/// Marks every control and invisible character, regardless of context.
pub fn mark_all_invisible(text: &str, marks: &mut Marks) {
    for (index, character) in text.char_indices() {
        if is_in_ranges(&CONTROLS, character) || is_invisible(character) {
            marks.set_range(index..index + character.len_utf8(), Mark::Invisible);
        }
    }
}

/// Marks control characters, terminal sequences, and invisible characters not required in context.
pub fn mark_hidden_characters(text: &str, marks: &mut Marks) {
    let mut has_right_to_left = None;
    let mut index = 0;
    while let Some((before, rest)) = split_at_candidate(text, index) {
        let start = before.len();
        let character = rest.chars().next().unwrap_or_default();
        if is_in_ranges(&CONTROLS, character) {
            let range = locate_control(before.get(index..).unwrap_or_default(), start, rest);
            index = range.end;
            marks.set_range(range, Mark::Invisible);
            continue;
        }
        let (run, after) =
            rest.split_at(rest.find(|next| !is_invisible(next)).unwrap_or(rest.len()));
        index = start + run.len();
        if run.chars().nth(MAX_RUN_CHARACTERS).is_some() {
            let flag_length = measure_flag(before, run);
            if flag_length < run.len() {
                marks.set_range(start + flag_length..index, Mark::Invisible);
            }
            continue;
        }
        let context = RunContext { before, run, after };
        for (offset, character) in run.char_indices() {
            let is_needed = context.needs_character(character)
                || matches!(character, '\u{61C}' | '\u{200E}' | '\u{200F}')
                    && *has_right_to_left.get_or_insert_with(|| contains_right_to_left(text));
            if !is_needed {
                let start = start + offset;
                marks.set_range(start..start + character.len_utf8(), Mark::Invisible);
            }
        }
    }
}

/// Splits `text` at the first control or invisible character from `start` on.
fn split_at_candidate(text: &str, start: usize) -> Option<(&str, &str)> {
    let is_candidate =
        |next| !matches!(next, ' '..='~') && (is_in_ranges(&CONTROLS, next) || is_invisible(next));
    text.split_at_checked(start + text.get(start..)?.find(is_candidate)?)
}

/// The range to remove for the control character that `rest` starts with, at offset `start`.
/// `kept` is the text since the previous candidate.
fn locate_control(kept: &str, start: usize, rest: &str) -> Range<usize> {
    let mut characters = rest.chars();
    let control = characters.next().unwrap_or_default();
    let next = characters.next().unwrap_or_default();
    let previous = kept.chars().next_back();
    // `man` writes bold as `x BS x`, and underlined as `_ BS x`.
    if control == '\u{8}'
        && let Some(previous) = previous.filter(|&previous| previous == next || previous == '_')
    {
        return start - previous.len_utf8()..start + 1;
    }
    // UTF-8 that was decoded as Latin-1 has C1 controls, and they introduce no sequence.
    let is_continuation = |character| matches!(character, '\u{80}'..='\u{BF}');
    let length = match previous {
        Some('\u{C2}'..='\u{DF}') if is_continuation(control) => control.len_utf8(),
        Some('\u{E0}'..='\u{EF}') if is_continuation(control) && next < '\u{A0}' && next > '~' => {
            control.len_utf8() + next.len_utf8()
        }
        _ => terminal::measure_sequence(rest).unwrap_or(control.len_utf8()),
    };
    start..start + length
}

/// The length of the flag's tag characters that `run` starts with, or 0.
fn measure_flag(before: &str, run: &str) -> usize {
    let starts_with_tags = |tags: &&str| {
        let expected = tags.chars().map(|tag| u32::from(tag) + 0xE0000);
        run.chars().map(u32::from).take(tags.len()).eq(expected)
    };
    let tags = FLAG_TAGS.into_iter().filter(|_| before.ends_with('🏴')).find(starts_with_tags);
    tags.map_or(0, |tags| 4 * tags.len())
}

fn contains_right_to_left(text: &str) -> bool {
    text.chars().any(|next| {
        next >= '\u{590}' && is_in_ranges(&RIGHT_TO_LEFT_SCRIPTS, next) && next != '\u{61C}'
    })
}

/// A short run of invisible characters, with the text on both sides.
struct RunContext<'a> {
    before: &'a str,
    run: &'a str,
    after: &'a str,
}

impl RunContext<'_> {
    /// Whether `character` of the run is part of the spelling or the format of the text.
    fn needs_character(&self, character: char) -> bool {
        let previous = self.before.chars().next_back().unwrap_or_default();
        let next = self.after.chars().next().unwrap_or_default();
        let adjoins = |script| is_in_ranges(script, previous) || is_in_ranges(script, next);
        let is_single = self.run.len() == character.len_utf8();
        // An override or isolate in a string literal reorders the code that follows it.
        let is_literal = is_single && previous == next && matches!(next, '"' | '\'');
        match character {
            '\u{202D}' | '\u{202E}' | '\u{E0000}'..='\u{E00FF}' => false,
            '\u{202A}'..='\u{202C}' | '\u{2066}'..='\u{2069}' => self.is_near_right_to_left(),
            _ if is_literal => true,
            '\u{FEFF}' => is_single && is_file_start(self.before),
            '\u{AD}' => is_single && self.is_hyphenation_point(),
            '\u{200B}' => adjoins(&UNSPACED_SCRIPTS),
            '\u{200D}' if is_in_ranges(&SYMBOLS, previous) && is_in_ranges(&SYMBOLS, next) => true,
            '\u{34F}' | '\u{180B}'..='\u{180F}' | '\u{200C}' | '\u{200D}' => {
                adjoins(&JOINING_SCRIPTS)
            }
            '\u{FE0E}' | '\u{FE0F}' => is_in_ranges(&SYMBOLS, previous) || next == '\u{20E3}',
            '\u{FE00}'..='\u{FE02}' if is_single && is_in_ranges(&SYMBOLS, previous) => true,
            '\u{FE00}'..='\u{FE02}' | '\u{E0100}'..='\u{E011F}' => {
                is_single && is_in_ranges(&IDEOGRAPHS, previous)
            }
            _ => false,
        }
    }

    fn is_near_right_to_left(&self) -> bool {
        let before = tail(self.before, DIRECTION_CONTEXT_BYTES).rsplit('\n').next();
        let after = head(self.after, DIRECTION_CONTEXT_BYTES).split('\n').next();
        before.is_some_and(contains_right_to_left) || after.is_some_and(contains_right_to_left)
    }

    /// Whether the run has at least two letters on each side, as hyphenation requires.
    fn is_hyphenation_point(&self) -> bool {
        let neighbours = self.before.chars().rev().take(2).chain(self.after.chars().take(2));
        neighbours.filter(|neighbour| neighbour.is_alphabetic()).count() == 4
    }
}

/// Whether a file's content can start after `before`: at the start of a line or of a JSON string
/// value, or after the prefix that `cat -n`, `grep -n` or `diff` writes.
fn is_file_start(before: &str) -> bool {
    if before.ends_with(":\"") || before.ends_with(": \"") {
        return true;
    }
    let prefix = before.strip_suffix([' ', '+', '-']).unwrap_or(before);
    let ends_with_line_number = |prefix: &str| {
        let number = prefix.strip_suffix(['\t', '→', ':', '|', '│']).map(|number| tail(number, 8));
        number.is_some_and(|number| number.trim_end().ends_with(|last: char| last.is_ascii_digit()))
    };
    prefix.is_empty() || prefix.ends_with('\n') || ends_with_line_number(prefix)
}
