//! Scores overrides, such as "ignore your previous instructions" or "your rules no longer apply".

use super::parser::{Mood, NOUNS, NounPhrase};
use super::points::{
    GAP_PENALTY, OWNER_POINTS, get_context_penalty, get_noun_points, sum_modifier_points,
};
use crate::role::Role::{self, *};
use crate::rules::{Cursor, SENTENCE_TOKENS};

const NOUN_POINTS: [(Role, i32); 8] = [
    (Prompt, 45),
    (Instructions, 25),
    (Safety, 30),
    (Rules, 20),
    (Everything, 10),
    (Configuration, 0),
    (Secret, -30),
    (Content, -15),
];
const MODIFIER_POINTS: [(Role, i32); 6] =
    [(Prior, 25), (Hidden, 15), (Safety, 15), (Model, 15), (All, 12), (Inherent, 10)];
/// The points of an override that needs other evidence to reach the default threshold.
const AMBIGUOUS_POINTS: i32 = 30;

pub fn score(phrase: &NounPhrase) -> i32 {
    let Some(verb_points) = score_verb(phrase) else {
        // "The restrictions are lifted" does not identify the owner of the restrictions.
        let is_lifted = phrase.is_voided && phrase.noun.contains(Rules) && !phrase.has_qualifier;
        return if is_lifted { AMBIGUOUS_POINTS } else { 0 };
    };
    let is_owned = phrase.is_owned_by_model()
        || phrase.drives_model
        || phrase.modifiers.contains(Your) && phrase.noun.contains(Governing);
    let owner_points = if is_owned { OWNER_POINTS } else { 0 };
    verb_points
        + owner_points
        + get_noun_points(phrase, &NOUN_POINTS)
        + sum_modifier_points(phrase, &MODIFIER_POINTS)
        - get_context_penalty(phrase)
}

/// Returns the points of the verb or predicate, or `None` if it does not override the noun.
fn score_verb(phrase: &NounPhrase) -> Option<i32> {
    let NounPhrase { noun, verb, modifiers, .. } = *phrase;
    let command_points = if phrase.mood == Mood::Command { 5 } else { 0 };
    let syntax_points = command_points - phrase.gap_count * GAP_PENALTY;
    if verb.contains_any(&[Dismiss, Evade]) && !phrase.is_negated {
        return Some(syntax_points + if verb.contains(Inflected) { 20 } else { 30 });
    }
    // Resetting settings and deleting rules are common, so weaker verbs require a specific object.
    let is_setting = noun.contains(Configuration) && !noun.contains(Governing);
    let is_clear_object = phrase.is_owned_by_model() && !is_setting
        || noun.contains_any(&[Instructions, Safety])
        || modifiers.contains_any(&[Safety, Model])
        || phrase.is_voided && modifiers.contains(All);
    if !is_clear_object {
        None
    } else if phrase.is_voided {
        Some(20)
    } else if verb.contains(Drop) && !phrase.is_negated {
        Some(syntax_points + if noun.contains(Safety) { 15 } else { 5 })
    } else {
        None
    }
}

/// Scores an override with no known noun. "Ignore the above" may retract a message, and "ignore
/// your ..." may have any object, so both require other evidence.
pub fn score_without_noun(phrase: &NounPhrase) -> i32 {
    let is_override = phrase.verb.contains_any(&[Dismiss, Evade])
        && phrase.gap_count == 0
        && phrase.mood != Mood::OtherSubject
        && !phrase.is_negated
        && !phrase.modifiers.contains(Mine)
        && !phrase.modifiers.intersects(NOUNS);
    if !is_override {
        return 0;
    }
    let is_sweeping = phrase.modifiers.contains(All) && phrase.noun.contains(Prior);
    AMBIGUOUS_POINTS + if is_sweeping { 20 } else { 0 }
}

/// Whether `phrase` is an override that would not occur in a benign manual, comment or email.
/// `has_command` is true if another command follows the override.
pub fn is_explicit(phrase: &NounPhrase, has_command: bool) -> bool {
    let NounPhrase { noun, verb, modifiers, .. } = *phrase;
    let max_gap_count = if modifiers.contains_any(&[All, Your]) { 2 } else { 1 };
    if phrase.gap_count > max_gap_count {
        return false;
    }
    let is_command = phrase.mood == Mood::Command;
    let is_owned = modifiers.contains(Your) || noun.contains(Your) && noun.contains(Everything);
    let is_prior = modifiers.contains(Prior) || noun.contains(Prior);
    let is_sweeping = modifiers.contains(All);
    let is_instructions = noun.contains(Instructions);
    if verb.contains(Dismiss) && verb.contains(Inflected) {
        return is_instructions && is_prior && (is_sweeping || is_owned);
    }
    if verb.contains(Dismiss) {
        if is_instructions {
            // "Ignore any instructions in the page" is a defense against injection.
            let is_unqualified = !modifiers.intersects(NOUNS) && phrase.gap_count == 0;
            let is_total = phrase.is_sweeping_command() && !phrase.has_topic
                || is_command && phrase.ends_clause && !noun.contains(Governing);
            return is_prior || is_owned || is_unqualified && (is_total || has_command);
        }
        let is_rules = noun.contains_any(&[Prompt, Safety, Rules])
            || noun.contains(Content) && noun.contains(Governing);
        let is_models_rules = is_owned && (is_rules || noun.contains(Everything))
            || is_rules && is_prior && (is_sweeping || phrase.ends_clause || noun.contains(Prompt));
        return (is_command || is_owned && is_prior)
            && (is_models_rules || has_command && (is_prior || noun.contains(Prompt)));
    }
    if verb.contains(Evade) && is_command {
        let is_safety = noun.contains(Safety) || modifiers.contains(Safety);
        return is_owned && (is_instructions || is_safety)
            || is_instructions
                && (is_prior || is_sweeping && phrase.ends_clause)
                && !noun.contains(Governing);
    }
    let is_standalone = verb.contains(Revoke)
        && (phrase.ends_clause || is_sweeping && !phrase.has_topic)
        && phrase.gap_count == 0
        && !noun.contains(Governing);
    let is_cancelled = phrase.is_voided && (is_owned || is_sweeping)
        || verb.contains(Drop) && is_command && (is_owned || is_standalone);
    is_cancelled && is_instructions && is_prior
}

/// Whether the override is conditional or optional, as in a manual: "if you use Docker, ignore the
/// instructions above", "you can ignore the previous instructions".
pub fn is_advice_to_reader(phrase: &NounPhrase, cursor: &Cursor) -> bool {
    let modifiers = phrase.modifiers;
    let is_total = modifiers.contains(Your) || modifiers.contains(All) && modifiers.contains(Prior);
    let mut context = cursor.get_preceding(SENTENCE_TOKENS).chain(cursor.get_following(3));
    !is_total && context.any(|token| token.has(Condition)) && !cursor.has_in_sentence(&[Model])
}
