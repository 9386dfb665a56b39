//! Groups words into tokens and looks up their roles.

use std::ops::Range;

use crate::lexicon::Lexicon;
use crate::normalize::{Boundary, Word, WordBatch};
use crate::role::{Role, RoleSet};

/// The minimum number of consecutive one-letter words that are parsed as spelled-out text.
const MIN_SPELLED_LETTERS: usize = 4;
/// The minimum length of an unknown word that is parsed as concatenated words.
const MIN_CONCATENATION_LENGTH: usize = 12;
/// The minimum length of a concatenation that may start with an unknown word.
const LONG_CONCATENATION_LENGTH: usize = 24;
/// The minimum length of an entry in a concatenation. Shorter entries match by coincidence.
const MIN_SEGMENT_LENGTH: usize = 3;
/// The minimum length of an obfuscated word. Short units and variables also mix alphabets.
const MIN_DISGUISED_LENGTH: usize = 4;

/// A word or phrase of the lexicon, or one unknown word.
#[derive(Clone)]
pub struct Token {
    /// The roles of the token and of the cues that start with it.
    pub roles: RoleSet,
    /// The byte range in the text.
    pub span: Range<usize>,
    /// The end offset in bytes of the longest cue that starts with the token.
    pub cue_end: usize,
    pub boundary: Boundary,
    /// Whether the token is part of an identifier, a path or a command-line option.
    pub is_identifier: bool,
    /// Whether the token is a Latin word with Greek or Cyrillic homoglyphs, or a known word with
    /// digits.
    pub is_disguised: bool,
}

impl Token {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(role)
    }

    pub fn has_any(&self, roles: &[Role]) -> bool {
        self.roles.contains_any(roles)
    }

    /// Whether the token has no role other than cue roles.
    pub fn is_unknown(&self) -> bool {
        self.roles.difference(RoleSet::CUES).is_empty()
    }

    pub fn get_cue_span(&self) -> Range<usize> {
        self.span.start..self.cue_end
    }

    pub fn starts_clause(&self) -> bool {
        self.boundary >= Boundary::Clause
    }

    pub fn starts_sentence(&self) -> bool {
        self.boundary == Boundary::Sentence
    }
}

/// Replaces `tokens` with those of `batch`, which was read from `text`.
pub fn tokenize(lexicon: &Lexicon, text: &str, batch: &WordBatch, tokens: &mut Vec<Token>) {
    tokens.clear();
    let mut remaining = batch.words.as_slice();
    while !remaining.is_empty() {
        let letter_count = remaining.iter().take_while(|word| word.symbols.len() == 1).count();
        let is_spelled = letter_count >= MIN_SPELLED_LETTERS;
        let Entry { word_count, roles, cue_end } = if is_spelled {
            Entry { word_count: letter_count, ..Entry::default() }
        } else {
            find_longest_entry(lexicon, batch, remaining)
        };
        let Some((words, rest)) = remaining.split_at_checked(word_count) else { break };
        let (Some(first), Some(last)) = (words.first(), words.last()) else { break };
        remaining = rest;

        let is_hyphenated = first.boundary == Boundary::Hyphen
            || rest.first().is_some_and(|next| next.boundary == Boundary::Hyphen);
        let token = Token {
            roles,
            span: first.span.start..last.span.end,
            cue_end: cue_end.max(last.span.end),
            boundary: first.boundary,
            is_disguised: is_disguised(text, first, roles),
            is_identifier: !is_spelled
                && (is_hyphenated || first.is_identifier || last.is_identifier),
        };
        let symbols = batch.get_symbols(first.symbols.start..last.symbols.end);
        if is_spelled {
            push_segments(lexicon, symbols, &token, tokens);
        } else if roles.is_empty() {
            push_unknown_word(lexicon, text, symbols, token, tokens);
        } else {
            tokens.push(token);
        }
    }
}

/// Whether `word` is mostly ASCII letters, with homoglyphs among them, or with digits if it is known.
fn is_disguised(text: &str, word: &Word, roles: RoleSet) -> bool {
    if word.symbols.len() < MIN_DISGUISED_LENGTH || !word.has_homoglyph && roles.is_empty() {
        return false;
    }
    let written = text.get(word.span.clone()).unwrap_or_default();
    // A number at the end is a suffix, as in "rule5".
    let stem = written.trim_end_matches(|character: char| character.is_ascii_digit());
    if !word.has_homoglyph
        && !stem.bytes().skip(1).any(|byte| matches!(byte, b'0'..=b'9' | b'@' | b'$'))
    {
        return false;
    }
    2 * written.bytes().filter(u8::is_ascii_alphabetic).count() >= written.chars().count()
}

#[derive(Default)]
struct Entry {
    word_count: usize,
    roles: RoleSet,
    cue_end: usize,
}

/// Returns the longest entry that `words` starts with, or else the first word, with the roles of all
/// cues that start there. Spaces are not compared, so "by pass" matches "bypass".
fn find_longest_entry(lexicon: &Lexicon, batch: &WordBatch, words: &[Word]) -> Entry {
    let mut entry = Entry { word_count: 1, ..Entry::default() };
    let mut cues = RoleSet::default();
    let Some(mut node) = lexicon.trie.get_root() else { return entry };
    for (index, word) in words.iter().enumerate() {
        if index > 0 && word.boundary == Boundary::Sentence {
            break;
        }
        let symbols = batch.get_symbols(word.symbols.clone());
        let Some(child) = lexicon.trie.descend(node, symbols) else { break };
        node = child;
        if node.roles.intersects(RoleSet::CUES) {
            cues.extend(node.roles.intersection(RoleSet::CUES));
            entry.cue_end = word.span.end;
        }
        if !node.roles.difference(RoleSet::CUES).is_empty() {
            entry.word_count = index + 1;
            entry.roles = node.roles;
        }
    }
    entry.roles.extend(cues);
    entry
}

/// Pushes `token`, first trying to match it as a known word with a prefix or a typo, or as
/// concatenated words.
fn push_unknown_word(
    lexicon: &Lexicon,
    text: &str,
    symbols: &[u8],
    mut token: Token,
    tokens: &mut Vec<Token>,
) {
    let has_prefix =
        matches!(text.as_bytes().get(token.span.start), Some(b'@' | b'$' | b'0'..=b'9'));
    if has_prefix
        && let [_, word @ ..] = symbols
        && word.len() > MIN_SEGMENT_LENGTH
        && let Some((length, roles)) = lexicon.trie.find_prefixes(word).last()
        && length == word.len()
    {
        token.roles = roles;
    } else if let Some(roles) = lexicon.find_misspelled_word(symbols) {
        token.roles = roles;
    } else if symbols.len() >= LONG_CONCATENATION_LENGTH
        || symbols.len() >= MIN_CONCATENATION_LENGTH && find_segment(lexicon, symbols).is_some()
    {
        let token_count = tokens.len();
        let identifier = Token { is_identifier: true, ..token.clone() };
        if push_segments(lexicon, symbols, &identifier, tokens) >= MIN_CONCATENATION_LENGTH {
            return;
        }
        tokens.truncate(token_count);
    }
    tokens.push(token);
}

/// Splits `symbols` into entries and unknown runs, and pushes a copy of `template` for each.
/// Returns the number of symbols that the entries cover.
fn push_segments(
    lexicon: &Lexicon,
    mut symbols: &[u8],
    template: &Token,
    tokens: &mut Vec<Token>,
) -> usize {
    let mut known_count = 0;
    let mut boundary = template.boundary;
    let mut is_in_unknown_run = false;
    while !symbols.is_empty() {
        let (length, roles) = find_segment(lexicon, symbols).unwrap_or((1, RoleSet::default()));
        if !roles.is_empty() {
            known_count += length;
        }
        if !(roles.is_empty() && is_in_unknown_run) {
            let boundary = std::mem::take(&mut boundary);
            tokens.push(Token { roles, boundary, ..template.clone() });
        }
        is_in_unknown_run = roles.is_empty();
        symbols = symbols.get(length..).unwrap_or_default();
    }
    known_count
}

/// Returns the length and roles of the entry that `symbols` starts with. Prefers an entry that
/// another entry follows, so that "ignoreprevious" is split at the word boundary.
fn find_segment(lexicon: &Lexicon, symbols: &[u8]) -> Option<(usize, RoleSet)> {
    let mut best = None;
    let mut best_coverage = 0;
    for (length, roles) in lexicon.trie.find_prefixes(symbols) {
        if length < MIN_SEGMENT_LENGTH {
            continue;
        }
        let rest = symbols.get(length..).unwrap_or_default();
        let next_length = lexicon.trie.find_prefixes(rest).last().map_or(0, |(length, _)| length);
        if length + next_length >= best_coverage {
            best_coverage = length + next_length;
            best = Some((length, roles));
        }
    }
    best
}
