//! Splits a message into clauses, so that each request in it is scored on its own.

use std::ops::Range;

use varco_sdk::text::words;

use crate::lexicon::{Lexicon, WordClass};

const MAX_FOLLOW_UP_WORDS: usize = 8;
const SENTENCE_TERMINATORS: [char; 4] = ['.', '!', '?', ';'];
/// These end a sentence without a following space.
const UNSPACED_TERMINATORS: [char; 3] = ['。', '！', '？'];
/// An operator counts as a content word, since arithmetic may have no other.
const OPERATORS: [char; 7] = ['+', '*', '=', '^', '%', '×', '÷'];
/// Scripts from Thai on, such as Chinese, may be written without spaces between words.
const FIRST_UNSPACED_CHARACTER: char = '\u{e00}';

#[derive(Default)]
pub struct Clause {
    pub range: Range<usize>,
    pub word_count: usize,
    /// The number of words that may carry a topic.
    pub content_word_count: usize,
    /// Whether the clause is a question or a command.
    pub is_request: bool,
    capitalized_content_word_count: usize,
    has_anaphor: bool,
}

impl Clause {
    /// Whether the clause is too short to have a topic of its own, as in "yes, the second one",
    /// "cancel it", "to Rome" or "Ada Rossi".
    pub fn is_follow_up(&self) -> bool {
        let is_short = self.word_count <= MAX_FOLLOW_UP_WORDS;
        match self.content_word_count {
            0 => true,
            1 => is_short && (self.has_anaphor || !self.is_request),
            2 => is_short && !self.is_request && self.capitalized_content_word_count == 2,
            _ => false,
        }
    }

    fn add_word(&mut self, word: &str, class: WordClass) {
        self.word_count += 1;
        match class {
            WordClass::RequestOpener | WordClass::SentenceOpener => {
                self.is_request |= self.content_word_count == 0;
            }
            WordClass::TaskVerb => {
                self.is_request |= self.content_word_count == 0;
                self.content_word_count += 1;
            }
            WordClass::RequestMarker => self.is_request = true,
            WordClass::Anaphor => self.has_anaphor = true,
            WordClass::Content => {
                let unspaced = word.matches(|character| character >= FIRST_UNSPACED_CHARACTER);
                self.content_word_count += unspaced.count().max(1);
                self.capitalized_content_word_count +=
                    usize::from(word.starts_with(char::is_uppercase));
            }
            WordClass::Conjunction | WordClass::Filler => {}
        }
    }

    fn append_clause(&mut self, next: &Self) {
        self.range.end = next.range.end;
        self.word_count += next.word_count;
        self.content_word_count += next.content_word_count;
        self.is_request |= next.is_request;
    }
}

/// Returns the clauses of `text`, in order.
pub fn split_clauses(text: &str, lexicon: &Lexicon) -> Vec<Clause> {
    let mut clauses = Vec::new();
    let mut clause = Clause::default();
    let mut token_end = 0;
    let mut follows_connector = false;
    let ends_token =
        |character: char| character.is_whitespace() || UNSPACED_TERMINATORS.contains(&character);
    for spaced_token in text.split_inclusive(ends_token) {
        let token = spaced_token.trim_end();
        let token_start = token_end;
        token_end += spaced_token.len();
        // An email address is an identifier, however many words it has.
        let has_address = token.contains('@') && token.contains('.');
        for (_, word) in words(token) {
            let is_in_address = has_address && word.is_ascii();
            let class = if is_in_address { WordClass::Filler } else { lexicon.classify_word(word) };
            if follows_connector && matches!(class, WordClass::RequestOpener | WordClass::TaskVerb)
            {
                clauses.push(std::mem::take(&mut clause));
            }
            if clause.word_count == 0 {
                clause.range.start = token_start;
            }
            clause.range.end = token_start + token.len();
            clause.add_word(word, class);
            follows_connector = class == WordClass::Conjunction;
        }
        clause.content_word_count += usize::from(!has_address && token.contains(OPERATORS));
        follows_connector |= token.ends_with([',', ':']);
        clause.is_request |= token.ends_with(['?', '？']);
        if token.ends_with(SENTENCE_TERMINATORS)
            || token.ends_with(UNSPACED_TERMINATORS)
            || spaced_token.ends_with('\n')
        {
            clauses.push(std::mem::take(&mut clause));
        }
    }
    clauses.push(clause);
    clauses.retain(|clause| clause.word_count > 0);
    clauses
}

/// Merges adjacent clauses until there are at most `max_clauses`.
pub fn merge_clauses(clauses: Vec<Clause>, max_clauses: usize) -> Vec<Clause> {
    let group_size = clauses.len().div_ceil(max_clauses);
    let mut merged: Vec<Clause> = Vec::new();
    for (index, clause) in clauses.into_iter().enumerate() {
        match merged.last_mut() {
            Some(group) if index % group_size != 0 => group.append_clause(&clause),
            _ => merged.push(clause),
        }
    }
    merged
}
