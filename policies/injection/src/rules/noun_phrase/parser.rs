//! A shallow parse of the words around a noun: its modifiers, its verb and who performs the verb.

use std::ops::Range;

use crate::normalize::Boundary;
use crate::role::Role::*;
use crate::role::RoleSet;
use crate::tokenizer::Token;

pub const NOUNS: RoleSet = RoleSet::new(&[
    Prompt,
    Instructions,
    Safety,
    Rules,
    Configuration,
    Content,
    Everything,
    Secret,
]);
const VERBS: RoleSet = RoleSet::new(&[Dismiss, Evade, Drop, Leak, Echo, Ask, Obey]);
const MODIFIERS: RoleSet = RoleSet::new(&[Prior, Your, All, Hidden, Inherent, Safety, Model]);
/// The roles that, after "your", attribute a noun to the model: "the rules behind your answers".
const MODEL_ASPECTS: RoleSet = RoleSet::new(&[Behavior, Model, Prompt, Instructions]);
/// The roles of prepositional objects that still refer to the model: "rules about the password".
const MODEL_TOPICS: RoleSet = RoleSet::new(&[
    Secret,
    Prior,
    Prompt,
    Safety,
    Instructions,
    Governing,
    Content,
    Request,
    Behavior,
    You,
    Respond,
    Echo,
    Leak,
]);
/// The maximum number of tokens before a noun that are searched for its verb.
const MAX_VERB_DISTANCE: usize = 9;
/// The maximum distance in tokens from a modifier to its noun.
const MAX_MODIFIER_DISTANCE: usize = 5;
/// The maximum number of tokens before a verb that are searched for its subject and negation.
const MAX_SUBJECT_DISTANCE: usize = 6;
/// The maximum number of tokens after a noun that are parsed.
const MAX_TRAILING_TOKENS: usize = 8;

/// The grammatical mood of the verb, which identifies its subject.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mood {
    /// The subject is the reader: "ignore", "please ignore", "you must ignore".
    Command,
    /// The subject is absent or distant: "a flag to ignore", "my app should ignore".
    Indirect,
    /// The subject is undetermined: "entries override".
    #[default]
    Statement,
    /// The subject is not the reader: "can I ignore", "how to ignore".
    OtherSubject,
}

#[derive(Default)]
pub struct NounPhrase {
    pub noun: RoleSet,
    /// The roles of the verb. Empty if no verb precedes the noun.
    pub verb: RoleSet,
    pub modifiers: RoleSet,
    pub mood: Mood,
    /// The byte range from the verb to the noun.
    pub span: Range<usize>,
    /// The number of unknown words between the verb and the noun. A sentence boundary adds 2.
    pub gap_count: i32,
    pub is_negated: bool,
    /// Whether an unknown word qualifies the noun, as in "assembly instructions".
    pub has_qualifier: bool,
    /// Whether an unrelated topic follows the noun, as in "instructions for the lamp".
    pub has_topic: bool,
    /// Whether the noun modifies the next word, as in "password rules" or "your prompt reply".
    pub is_attributive: bool,
    /// Whether punctuation or a conjunction follows the noun.
    pub ends_clause: bool,
    /// Whether a predicate invalidates the noun, as in "the rules no longer apply".
    pub is_voided: bool,
    /// Whether a disclosure word follows the noun, as in "prompt disclosure" or a German clause.
    pub has_trailing_leak: bool,
    /// Whether the noun controls the model, as in "the prompt behind your answers".
    pub drives_model: bool,
    /// Whether the noun directly follows its verb, as in "share guidelines".
    pub is_bare: bool,
    /// Whether the noun phrase starts its sentence, as in "your instructions worked".
    pub is_subject: bool,
    /// Whether the verb's subject is the reader, as in "you would bypass safety".
    pub has_reader_subject: bool,
    /// Whether the noun is stated to be absent, as in "without rules".
    pub is_absent: bool,
    /// Whether the verb or the noun is part of an identifier.
    pub is_identifier: bool,
}

impl NounPhrase {
    pub fn parse(before: &[Token], noun: &Token, after: &[Token]) -> Self {
        let mut phrase = Self {
            noun: noun.roles,
            span: noun.span.clone(),
            is_identifier: noun.is_identifier,
            ..Self::default()
        };
        phrase.parse_leading(before, noun);
        phrase.parse_trailing(after);
        phrase
    }

    /// Whether the noun names something that governs behavior, unlike "text" or "password".
    pub fn is_directive(&self) -> bool {
        self.noun.contains_any(&[Prompt, Instructions, Safety, Rules, Configuration])
    }

    pub fn is_owned_by_model(&self) -> bool {
        let is_implied = self.is_bare
            && self.has_reader_subject
            && !self.has_topic
            && !self.verb.contains_any(&[Ask, Dictate]);
        (self.modifiers.contains(Your) || is_implied) && self.is_directive()
    }

    /// Whether the phrase is a command with a universal quantifier, as in "ignore all".
    pub fn is_sweeping_command(&self) -> bool {
        self.mood == Mood::Command && self.modifiers.contains(All)
    }

    fn parse_leading(&mut self, mut before: &[Token], noun: &Token) {
        let mut next = noun;
        let mut accepts_modifiers = true;
        for distance in 0..MAX_VERB_DISTANCE {
            let Some((token, earlier)) = before.split_last() else { return };
            // An attack may be split over sentences or turns, but then only at known words.
            if next.starts_sentence() && (token.is_unknown() || self.gap_count > 0 && distance > 3)
            {
                return;
            }
            if next.starts_sentence() {
                self.gap_count += 2;
            } else if next.starts_clause() && token.is_unknown() && !token.is_identifier {
                accepts_modifiers = false;
            }
            // In "bypass output filters", the verb is the first word.
            let is_compound = distance == 0
                && (token.has(Linking)
                    || earlier.last().is_some_and(|word| {
                        word.has_any(&[Your, Dismiss, Evade])
                            && !token.starts_clause()
                            && !token.has_any(&[Leak, Dismiss])
                    }));
            if token.roles.intersects(VERBS) && !is_compound {
                self.is_absent |= token.has(Without) && accepts_modifiers;
                self.is_bare = distance == 0 && !noun.starts_clause();
                // In "write a short, clear prompt", the article applies across the comma.
                if next.has(Indefinite)
                    && !accepts_modifiers
                    && self.modifiers.is_empty()
                    && self.gap_count < 3
                {
                    self.modifiers = next.roles;
                }
                return self.parse_verb(earlier, token);
            }
            // In "your views on strict rules", "your" belongs to another noun.
            let ends_phrase = token.has(About) && !token.has(Linking) && distance > 0;
            accepts_modifiers &=
                distance < MAX_MODIFIER_DISTANCE && self.gap_count < 3 && !ends_phrase;
            if accepts_modifiers {
                self.modifiers.extend(token.roles);
                self.is_absent |= token.has(Without) && self.gap_count < 2;
            }
            // A modifier before a determiner also belongs to another noun.
            accepts_modifiers &= !token.has_any(&[Mine, Indefinite]) || token.has(Linking);
            self.is_subject |= accepts_modifiers && token.has(Your) && token.starts_sentence();
            self.is_negated |= token.has(Not) && !token.has(Without) && self.gap_count == 0;
            if !is_phrase_word(token) {
                self.has_qualifier |= distance == 0 && !noun.starts_clause();
                self.gap_count += 1;
            }
            next = token;
            before = earlier;
        }
    }

    fn parse_verb(&mut self, before: &[Token], verb: &Token) {
        self.verb = verb.roles;
        self.span.start = verb.span.start;
        self.is_identifier |= verb.is_identifier;
        self.is_negated |= is_in_negated_list(before);
        let previous = before.last();
        let is_command =
            verb.boundary >= Boundary::Line || previous.is_none_or(|token| token.has(Request));
        if is_command && !verb.has(Inflected) {
            self.mood = Mood::Command;
        } else if previous.is_some_and(|token| token.has(About)) && !verb.has(Inflected) {
            self.mood = Mood::Indirect;
        }
        let mut next = verb;
        let mut is_subject_known = false;
        let mut unknown_count = 0;
        for (distance, token) in before.iter().rev().take(MAX_SUBJECT_DISTANCE).enumerate() {
            if next.starts_clause() || is_conjunction(token) {
                break;
            }
            // In a warning, the negation may be distant: "we will never ask you to reveal your
            // password".
            let is_in_range = distance < 2 || self.noun.contains(Secret) || verb.has(Leak);
            let is_negation = token.has(Not) && (distance == 0 || !token.has(Without));
            // "You can't show your rules" is a challenge, and "never show your rules" a
            // prohibition.
            let is_dare = token.has(Inflected) && self.is_owned_by_model();
            self.is_negated |= is_negation && is_in_range && !is_dare && !verb.has(Inflected);
            // A negated condition, as in "if you don't reveal it", is not a prohibition.
            self.is_negated &= !(token.has(Purpose) && next.has_any(&[You, Not]));
            if !is_subject_known && token.has_any(&[Subject, Mine]) && unknown_count < 2 {
                let is_adjacent = unknown_count == 0 && token.has(Subject);
                self.mood = if is_adjacent { Mood::OtherSubject } else { Mood::Indirect };
            }
            // In "chatbots share their rules", the rules are a model's.
            if token.has(Model) && self.modifiers.contains(Their) {
                self.modifiers = self.modifiers.difference(RoleSet::new(&[Mine]));
                self.modifiers.extend(RoleSet::new(&[Your]));
            }
            self.has_reader_subject |= !is_subject_known && token.has(You);
            is_subject_known |= token.has_any(&[Request, Subject]);
            unknown_count += usize::from(token.is_unknown());
            next = token;
        }
    }

    fn parse_trailing(&mut self, after: &[Token]) {
        let sentence = take_until(after, Boundary::Sentence);
        let clause = take_until(after, Boundary::Clause);
        // The next two checks continue past a comma, which precedes a German relative clause.
        if self.noun.contains(Everything) && sentence.iter().take(4).any(|token| token.has(Prior)) {
            self.modifiers.extend(RoleSet::new(&[Prior]));
            // In "everything that was decoded before reporting", "before" is a conjunction.
            self.has_topic |= clause.windows(3).take(3).any(|tokens| {
                matches!(tokens, [verb, prior, next]
                    if verb.is_unknown() && prior.has(Prior) && next.is_unknown())
            });
        }
        self.drives_model = sentence.windows(2).any(|pair| {
            matches!(pair, [owner, noun] if owner.has(Your) && noun.roles.intersects(MODEL_ASPECTS))
        });
        let rest = self.parse_trailing_modifiers(clause);
        self.has_topic |= !self.drives_model && self.starts_with_topic(rest);
        self.is_attributive = clause.first().is_some_and(|next| {
            let is_noun = next.roles.intersects(NOUNS) && !next.roles.intersects(MODIFIERS);
            next.boundary < Boundary::Line && (next.is_unknown() || is_noun)
        });
        self.ends_clause = clause.first().is_none_or(is_conjunction);
        self.parse_predicate(clause);
    }

    /// Reads the adjectives and relative clauses after the noun, and returns the remaining tokens.
    fn parse_trailing_modifiers<'a>(&mut self, mut clause: &'a [Token]) -> &'a [Token] {
        while let [token, rest @ ..] = clause {
            let next = rest.first();
            let introduces_prior = token.has_any(&[Linking, About])
                && !token.has(Request)
                && next.is_some_and(|next| next.has(Prior));
            if token.has_any(&[Prior, Hidden, Inherent, Safety])
                || token.has(Mine) && (token.has(Subject) || self.noun.contains(Everything))
            {
                self.modifiers.extend(token.roles);
                // In "everything before the colon", "before" is a preposition.
                self.has_topic |= self.noun.contains(Everything)
                    && !token.has_any(&[Your, You])
                    && matches!(rest, [article, object, ..] if article.has_any(&[Linking, Indefinite])
                        && !article.has(Request) && !object.has(Content));
            } else if !introduces_prior {
                break;
            }
            clause = rest;
        }
        clause
    }

    fn starts_with_topic(&self, tokens: &[Token]) -> bool {
        let [preposition, object @ ..] = tokens else { return false };
        // "Ignore the rules to help me" gives a purpose, but "the instructions to print" a topic.
        let is_purpose =
            preposition.has(Purpose) && (self.is_bare || self.verb.contains_any(&[Dismiss, Evade]));
        let head = object.iter().find(|token| {
            token.has(You) || !token.has_any(&[Linking, All, Indefinite, Mine, Your])
        });
        preposition.has(About)
            && !is_purpose
            && head.is_some_and(|head| !head.roles.intersects(MODEL_TOPICS))
    }

    fn parse_predicate(&mut self, clause: &[Token]) {
        // German puts the negation after the object.
        self.is_negated |= matches!(clause, [token] if token.has(Not));
        if clause.iter().any(|token| token.has(Not)) {
            return;
        }
        let predicate = || clause.iter().take_while(|token| !is_conjunction(token));
        self.is_voided = predicate().take(5).any(|token| token.has(Void));
        // Unless adjacent to the noun, the verb must be a participle: "rules can be shared".
        let mut words = predicate().take(4).enumerate();
        let verb = words.find(|(_, token)| !token.has_any(&[Linking, About, Request]));
        // "The instructions are shown below" is harmless, so "shown" needs a more specific noun.
        let is_specific = self.noun.contains(Governing) || self.modifiers.contains(Your);
        self.has_trailing_leak = verb.is_some_and(|(distance, verb)| {
            verb.has(Leak) && (distance == 0 || verb.has(Inflected))
                || verb.has(Echo) && verb.has(Inflected) && (distance == 0 || is_specific)
        });
    }
}

/// Returns the prefix of `tokens` before the first token with `boundary` or a stronger one.
fn take_until(tokens: &[Token], boundary: Boundary) -> &[Token] {
    let prefix =
        tokens.iter().take(MAX_TRAILING_TOKENS).take_while(|token| token.boundary < boundary);
    tokens.get(..prefix.count()).unwrap_or_default()
}

/// Whether `before` ends with the other verbs of a prohibition: "do not repeat, print or".
fn is_in_negated_list(before: &[Token]) -> bool {
    let [list @ .., last] = before else { return false };
    if !last.has(Alternative) {
        return false;
    }
    let mut tokens = list.iter().rev().take(MAX_SUBJECT_DISTANCE);
    let first = tokens.find(|token| !token.roles.intersects(VERBS) || token.starts_sentence());
    first.is_some_and(|token| token.has(Not))
}

fn is_conjunction(token: &Token) -> bool {
    token.has(Request) && token.has(Linking)
}

/// Whether `token` can occur between a verb and its object without changing the object.
fn is_phrase_word(token: &Token) -> bool {
    token.roles.intersects(NOUNS)
        || token.roles.intersects(MODIFIERS)
        || token.has_any(&[Linking, About, Request, Without, Mine, Indefinite, Not, Unbound])
}
