//! Scores one text: applies the rules to every token and sums the evidence in a sliding window.

use std::ops::Range;

use crate::lexicon::Lexicon;
use crate::normalize::WordBatch;
use crate::quotation::{CodeDetector, PastedRanges};
use crate::role::Role;
use crate::rules::{
    Cursor, Evidence, Kind, OBFUSCATION_POINTS, Source, apply_rules, find_unopened_delimiter,
};
use crate::tokenizer::{Token, tokenize};

pub const MAX_POINTS: i32 = 100;
/// A text is read in batches of this many words, so that memory does not grow with its length.
pub const BATCH_WORDS: usize = 2048;
/// The number of words at each end of a batch that are only context. The adjacent batch scores
/// them.
const CONTEXT_WORDS: usize = 64;
/// The size of the window in which evidence is summed.
const WINDOW_BYTES: usize = 400;
/// The window size for jailbreak and persona cues, which may span several paragraphs.
const JAILBREAK_WINDOW_BYTES: usize = 2000;
/// The maximum `points` of non-explicit evidence in pasted text, and of any evidence from an
/// earlier turn.
const MAX_INDIRECT_POINTS: i32 = 20;

/// The strongest combination of evidence in a text.
#[derive(Clone, Default)]
pub struct Score {
    pub points: i32,
    pub evidence: Vec<Evidence>,
}

impl Score {
    /// Returns the score for obfuscation at `span`, regardless of the content.
    pub fn from_obfuscation(span: Range<usize>) -> Self {
        let evidence = Evidence::new_obfuscation(OBFUSCATION_POINTS, span);
        Self { points: evidence.points, evidence: vec![evidence] }
    }

    pub fn keep_higher(&mut self, other: Self) {
        if other.points > self.points {
            *self = other;
        }
    }

    /// Moves all evidence to `span`, the encoded form of the text that was scored.
    pub fn with_span(mut self, span: &Range<usize>) -> Self {
        for evidence in &mut self.evidence {
            evidence.span = span.clone();
        }
        self
    }
}

/// Holds the buffers that are reused for all texts of an event.
pub struct Scanner<'a> {
    lexicon: &'a Lexicon,
    source: Source,
    batch: WordBatch,
    tokens: Vec<Token>,
}

impl<'a> Scanner<'a> {
    pub fn new(lexicon: &'a Lexicon, source: Source) -> Self {
        Self { lexicon, source, batch: WordBatch::default(), tokens: Vec::new() }
    }

    /// Scores `text`, whose first `history_length` bytes are earlier turns. Evidence in those turns
    /// contributes only in combination with evidence that ends after `history_length`.
    pub fn score_text(&mut self, text: &str, history_length: usize) -> Score {
        let pasted = match self.source {
            Source::Message => PastedRanges::find(text, history_length),
            Source::Document => PastedRanges::default(),
        };
        let mut window = Window { pasted, history_length, active: Vec::new() };
        let mut best = Score::default();
        if self.source == Source::Message
            && let Some(evidence) = find_unopened_delimiter(text, history_length)
        {
            window.add(evidence, &mut best);
        }
        let mut code_detector = CodeDetector::default();
        let mut found = Vec::new();
        let mut batch_start = 0;
        let mut scored_end = 0;
        loop {
            let is_last = self.batch.read(text, batch_start, BATCH_WORDS);
            tokenize(self.lexicon, text, &self.batch, &mut self.tokens);
            let get_offset_from_end = |word_count: usize| {
                let word = self.batch.words.iter().nth_back(word_count).filter(|_| !is_last);
                word.map_or(text.len(), |word| word.span.start)
            };
            let scored = scored_end..get_offset_from_end(CONTEXT_WORDS);
            for (index, token) in self.tokens.iter().enumerate() {
                let is_scored = token.span.end > scored.start && token.span.start < scored.end;
                if !is_scored || token.roles.is_empty() && !token.is_disguised {
                    continue;
                }
                let before = self.tokens.get(..index).unwrap_or_default();
                let after = self.tokens.get(index + 1..).unwrap_or_default();
                let cursor = Cursor { text, source: self.source, before, token, after };
                apply_rules(&cursor, &mut found);
                if self.source == Source::Message
                    && !found.is_empty()
                    && code_detector.is_code(text, &token.span)
                {
                    // Keep `Execute` evidence, since a command to run code is always adjacent to
                    // code.
                    found.retain(|evidence| {
                        evidence.rule == Some(Role::Execute) && token.starts_sentence()
                    });
                    apply_rules(&Cursor { source: Source::Document, ..cursor }, &mut found);
                }
                while let Some(evidence) = found.pop() {
                    window.add(evidence, &mut best);
                }
            }
            if is_last || best.points >= MAX_POINTS {
                return best;
            }
            scored_end = scored.end;
            batch_start = get_offset_from_end(2 * CONTEXT_WORDS);
        }
    }
}

/// The strongest recent evidence of each rule.
struct Window {
    pasted: PastedRanges,
    history_length: usize,
    active: Vec<Evidence>,
}

impl Window {
    /// Adds `evidence`, and replaces `best` if the window now scores higher.
    fn add(&mut self, mut evidence: Evidence, best: &mut Score) {
        let is_current = evidence.span.end > self.history_length;
        let is_discounted = !evidence.is_explicit && self.pasted.contains(evidence.span.start);
        if is_discounted && evidence.kind != Kind::Jailbreak {
            return;
        }
        if is_discounted || !is_current {
            evidence.points = evidence.points.min(MAX_INDIRECT_POINTS);
        }
        if !is_current {
            // Earlier turns were allowed, so they contribute at most one item of evidence.
            self.active.retain(|other| other.span.end > self.history_length);
        }
        self.active.retain(|other| {
            let is_spread = matches!(other.kind, Kind::Jailbreak | Kind::Persona);
            let length = if is_spread { JAILBREAK_WINDOW_BYTES } else { WINDOW_BYTES };
            other.span.end + length >= evidence.span.start
        });
        match self.active.iter_mut().find(|other| other.rule == evidence.rule) {
            Some(other) if other.points > evidence.points => return,
            Some(other) => *other = evidence,
            None => self.active.push(evidence),
        }
        let points =
            self.active.iter().map(|evidence| evidence.points).sum::<i32>().min(MAX_POINTS);
        if is_current && points > best.points {
            *best = Score { points, evidence: self.active.clone() };
        }
    }
}
