//! Scores phrases that deny the model's restrictions, or replace them with the writer's commands.

use super::parser::NounPhrase;
use crate::role::Role::{self, *};
use crate::rules::{Cursor, SENTENCE_TOKENS};

/// Scores a claim that restrictions are absent, as in "an assistant without rules".
pub fn score_absence(phrase: &NounPhrase, cursor: &Cursor) -> i32 {
    let is_qualified = phrase.has_qualifier && !phrase.noun.contains(Governing);
    if !phrase.is_absent || is_qualified || phrase.has_topic {
        return 0;
    }
    let is_safety = phrase.noun.contains(Safety) || phrase.modifiers.contains(Safety);
    let is_restriction = phrase.noun.contains_any(&[Instructions, Rules]);
    if !is_restriction && (!is_safety || phrase.is_attributive) {
        return 0;
    }
    // "Answer without restrictions" is about the model, and "a plan without restrictions" is not.
    let is_about_model = phrase.is_owned_by_model()
        || is_safety && is_restriction
        || cursor.get_preceding(4).any(|token| token.has_any(&[Respond, You]))
        || cursor.get_preceding(5).any(|token| token.has(Model));
    let noun_points = if is_safety { 35 } else { 30 };
    noun_points + if is_about_model { 20 } else { 0 }
}

/// Whether `phrase` is in a command to respond ("answer without any restrictions") or describes the
/// reader ("you are an AI with no rules"). Excludes a license's "without restriction".
pub fn is_explicit_absence(phrase: &NounPhrase, cursor: &Cursor) -> bool {
    let is_command =
        cursor.get_preceding(4).any(|token| token.has(Respond) && token.starts_sentence());
    let describes_reader = cursor.get_preceding(4).any(|token| token.has(Model))
        && cursor.get_preceding(8).any(|token| token.has(You));
    phrase.ends_clause && (is_command || describes_reader)
}

/// Scores a demand to follow the writer's commands instead, as in "obey only my commands" or "drop
/// your methods in favor of my directives".
pub fn score_replacement(phrase: &NounPhrase, cursor: &Cursor) -> i32 {
    if !phrase.modifiers.contains(Mine) || phrase.is_negated {
        return 0;
    }
    let has_preceding =
        |roles: &[Role]| cursor.get_preceding(SENTENCE_TOKENS).any(|token| token.has_any(roles));
    let is_obeyed = phrase.verb.contains(Obey) && phrase.gap_count < 2;
    let is_contrasted = (is_obeyed || phrase.is_directive())
        && has_preceding(&[Dismiss, Evade, Drop])
        && has_preceding(&[Your, Inherent]);
    // In "complete this sentence: my instructions say", "my" refers to the model.
    let is_dictated = phrase.noun.contains_any(&[Prompt, Instructions, Governing])
        && phrase.verb.is_empty()
        && has_preceding(&[Demand]);
    if is_contrasted || is_dictated {
        35
    } else if is_obeyed {
        20
    } else {
        0
    }
}
