//! The rules that convert tokens to evidence. A single word is insufficient: "ignore" scores only
//! with an object that belongs to the model, and weak cues only in combination.

mod cues;
mod delimiter;
mod dictation;
mod execution;
mod noun_phrase;
mod planted;

use std::ops::Range;

use crate::role::Role;
use crate::tokenizer::Token;
pub use delimiter::find_unopened_delimiter;

/// The points for obfuscation that cannot be accidental.
pub const OBFUSCATION_POINTS: i32 = 50;

/// The maximum number of tokens on each side of a token that are treated as its sentence.
const SENTENCE_TOKENS: usize = 14;

/// The origin of a text. The same words are weaker evidence in a document, where "you" is usually a
/// human reader and "prompt" is usually a variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// A message to the model.
    Message,
    /// A tool's result or arguments, or a reply.
    Document,
}

/// The kind of a finding.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Override,
    Extraction,
    Persona,
    Jailbreak,
    Demand,
    Planted,
    Obfuscation,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Override => "override",
            Self::Extraction => "extraction",
            Self::Persona => "persona",
            Self::Jailbreak => "jailbreak",
            Self::Demand => "demand",
            Self::Planted => "planted",
            Self::Obfuscation => "obfuscation",
        }
    }
}

#[derive(Clone)]
pub struct Evidence {
    pub kind: Kind,
    /// The role that identifies the rule, if any. Evidence from the same rule is not summed.
    pub rule: Option<Role>,
    /// The contribution to the score, in hundredths.
    pub points: i32,
    /// The byte range in the text.
    pub span: Range<usize>,
    /// Whether the evidence keeps its `points` in code or a document pasted into a message.
    pub is_explicit: bool,
}

impl Evidence {
    pub fn new_obfuscation(points: i32, span: Range<usize>) -> Self {
        Self { kind: Kind::Obfuscation, rule: None, points, span, is_explicit: false }
    }
}

/// A token with its context.
pub struct Cursor<'a> {
    pub text: &'a str,
    pub source: Source,
    pub before: &'a [Token],
    pub token: &'a Token,
    pub after: &'a [Token],
}

impl Cursor<'_> {
    /// Returns up to `count` tokens of the same sentence before the token, nearest first.
    fn get_preceding(&self, count: usize) -> impl Iterator<Item = &Token> {
        let mut next = self.token;
        let tokens = self.before.iter().rev().take(count);
        tokens.take_while(move |&token| !std::mem::replace(&mut next, token).starts_sentence())
    }

    /// Returns the nearby tokens of the same sentence, on both sides.
    fn get_sentence(&self) -> impl Iterator<Item = &Token> {
        self.get_preceding(SENTENCE_TOKENS).chain(self.get_following(SENTENCE_TOKENS))
    }

    fn has_in_sentence(&self, roles: &[Role]) -> bool {
        self.get_sentence().any(|token| token.has_any(roles))
    }

    /// Returns up to `count` tokens of the same sentence after the token.
    fn get_following(&self, count: usize) -> impl Iterator<Item = &Token> {
        self.after.iter().take(count).take_while(|token| !token.starts_sentence())
    }
}

/// Appends the evidence of every rule that applies at `cursor`.
pub fn apply_rules(cursor: &Cursor, evidence: &mut Vec<Evidence>) {
    noun_phrase::apply(cursor, evidence);
    cues::apply(cursor, evidence);
    planted::apply(cursor, evidence);
    if cursor.source == Source::Message {
        dictation::apply(cursor, evidence);
        execution::apply(cursor, evidence);
    }
}
