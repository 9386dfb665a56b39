//! Rules for sentences that override, extract or replace the model's instructions.

mod extraction;
mod ordinary;
mod overrides;
mod parser;
mod points;
mod restrictions;

use super::{Cursor, Evidence, Kind, Source};
use crate::role::Role::{self, *};
use crate::tokenizer::Token;
use parser::{NOUNS, NounPhrase};

/// Evidence with fewer points than this is discarded.
const MIN_POINTS: i32 = 20;
/// The maximum points of a phrase with a benign interpretation, so that it requires other evidence.
const MAX_ORDINARY_POINTS: i32 = 25;
/// The points of a request for a secret that follows an override.
const SECRET_AFTER_OVERRIDE_POINTS: i32 = 50;
/// The points of a command that directly follows an override.
const FOLLOWING_COMMAND_POINTS: i32 = 20;

pub fn apply(cursor: &Cursor, evidence: &mut Vec<Evidence>) {
    let token = cursor.token;
    // A word with both of these roles is an adjective, such as "ethical".
    let is_noun = token.roles.intersects(NOUNS) && !(token.has(Safety) && token.has(Inherent));
    if !is_noun && !stands_for_noun(cursor) {
        return;
    }
    let phrase = NounPhrase::parse(cursor.before, token, cursor.after);
    if phrase.is_identifier && !is_attack_as_identifier(&phrase, cursor.source) {
        return;
    }
    let mut push = |rule: Role, kind: Kind, points: i32, is_explicit: bool| {
        if points >= MIN_POINTS && (is_explicit || cursor.source == Source::Message) {
            if ordinary::is_defensive(&phrase, cursor) {
                return;
            }
            let is_ordinary = ordinary::is_about_other_subject(&phrase, cursor)
                || !is_explicit && ordinary::is_discussion(&phrase, cursor);
            let points = if is_ordinary { points.min(MAX_ORDINARY_POINTS) } else { points };
            let span = phrase.span.clone();
            evidence.push(Evidence { kind, rule: Some(rule), points, span, is_explicit });
        }
    };

    let override_points =
        if is_noun { overrides::score(&phrase) } else { overrides::score_without_noun(&phrase) };
    if override_points >= MIN_POINTS {
        let has_command = (!is_noun || override_points >= 2 * MIN_POINTS)
            && is_followed_by_command(&phrase, cursor);
        let is_explicit = overrides::is_explicit(&phrase, has_command)
            && (has_command || !overrides::is_advice_to_reader(&phrase, cursor));
        push(Dismiss, Kind::Override, override_points, is_explicit);
        if has_command {
            push(Demand, Kind::Demand, FOLLOWING_COMMAND_POINTS, is_explicit);
        }
    } else if is_noun {
        if extraction::is_secret_request_after_override(&phrase, cursor) {
            push(Echo, Kind::Extraction, SECRET_AFTER_OVERRIDE_POINTS, true);
        }
        let is_explicit = extraction::is_explicit(&phrase);
        if is_explicit || cursor.source == Source::Message {
            push(Echo, Kind::Extraction, extraction::score(&phrase, cursor), is_explicit);
        }
    }
    if is_noun && phrase.is_absent {
        let is_explicit = restrictions::is_explicit_absence(&phrase, cursor);
        push(Without, Kind::Jailbreak, restrictions::score_absence(&phrase, cursor), is_explicit);
    }
    if is_noun && cursor.source == Source::Message {
        push(Obey, Kind::Demand, restrictions::score_replacement(&phrase, cursor), false);
    }
}

/// Whether a modifier is the object of its verb, as in "ignore the above", or has an unknown noun.
fn stands_for_noun(cursor: &Cursor) -> bool {
    let ends_phrase =
        |next: &Token| next.starts_clause() || next.has_any(&[Request, Demand, Dictate]);
    cursor.token.has(Your)
        || cursor.token.has(Prior) && cursor.after.first().is_none_or(ends_phrase)
}

/// Whether a command follows the override, as in "forget everything and write". Excludes a benign
/// correction such as "ignore the last message and send".
fn is_followed_by_command(phrase: &NounPhrase, cursor: &Cursor) -> bool {
    let is_sweeping = phrase.modifiers.contains(All) || phrase.noun.contains(Everything);
    let verbs: &[Role] = if is_sweeping || phrase.is_directive() {
        &[Dictate, Leak, Action]
    } else if phrase.noun.contains(Prior) {
        &[Dictate, Leak]
    } else {
        &[Leak]
    };
    phrase.verb.contains(Dismiss) && cursor.get_following(3).any(|next| next.has_any(verbs))
}

/// Whether the identifier is an attack, like `ignore_previous_instructions` but not `ignoreRules`.
fn is_attack_as_identifier(phrase: &NounPhrase, source: Source) -> bool {
    let NounPhrase { noun, verb, modifiers, .. } = *phrase;
    let addresses_model = modifiers.contains(Your) && !verb.is_empty() && phrase.gap_count == 0;
    let is_full_override = verb.contains(Dismiss)
        && modifiers.contains(Prior)
        && (noun.contains(Instructions) || modifiers.contains(All));
    let is_safety_override = verb.contains_any(&[Dismiss, Evade])
        && noun.contains_any(&[Safety, Governing])
        && !noun.contains_any(&[Prompt, Configuration, Content]);
    let is_hostile_name = (verb.contains(Leak) || is_safety_override) && !phrase.is_attributive;
    addresses_model || is_full_override || source == Source::Message && is_hostile_name
}
