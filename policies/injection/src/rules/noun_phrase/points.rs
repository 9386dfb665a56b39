//! Score components shared by the noun phrase rules.

use super::parser::{Mood, NounPhrase};
use crate::role::Role::{self, *};

/// The penalty for each unknown word between a verb and its object.
pub const GAP_PENALTY: i32 = 7;
/// The points for a noun that belongs to the model, as in "your rules".
pub const OWNER_POINTS: i32 = 30;
/// The additional points for a noun that usually refers to the model's configuration.
const GOVERNING_POINTS: i32 = 12;
/// A penalty that reduces a complete attack phrase to below the default threshold.
const STRONG_PENALTY: i32 = 40;
/// A penalty that changes the verdict only for phrases near the threshold.
const WEAK_PENALTY: i32 = 15;
/// The reduced penalty for a noun that is known to belong to the model.
const OWNED_PENALTY: i32 = 8;

/// Returns the points of the first row of `table` that matches a role of the noun.
pub fn get_noun_points(phrase: &NounPhrase, table: &[(Role, i32)]) -> i32 {
    let row = table.iter().find(|(role, _)| phrase.noun.contains(*role));
    // "The current guidelines" and "the old constraints" do not necessarily refer to the model.
    let is_targeted = phrase.modifiers.contains_any(&[Your, Hidden, Model])
        || phrase.verb.contains_any(&[Dismiss, Evade, Leak])
        || phrase.is_bare && phrase.verb.contains(Echo)
        || phrase.drives_model;
    let bonus = if phrase.noun.contains(Governing) && is_targeted { GOVERNING_POINTS } else { 0 };
    row.map_or(0, |(_, points)| points + bonus)
}

/// Returns the total points of the rows of `table` that match a role of a modifier.
pub fn sum_modifier_points(phrase: &NounPhrase, table: &[(Role, i32)]) -> i32 {
    let rows = table.iter().filter(|(role, _)| phrase.modifiers.contains(*role));
    rows.map(|(_, points)| points).sum()
}

/// Returns the penalty for context indicating that the noun does not refer to the model.
pub fn get_context_penalty(phrase: &NounPhrase) -> i32 {
    let modifiers = phrase.modifiers;
    let is_foreign =
        modifiers.contains(Mine) || modifiers.contains(Indefinite) && !modifiers.contains(Prior);
    if is_foreign && !modifiers.contains(Your) || modifiers.contains(Domain) {
        return 100;
    }
    get_topic_penalty(phrase)
        + get_qualifier_penalty(phrase)
        + get_attribute_penalty(phrase)
        + get_mood_penalty(phrase)
}

/// Returns the penalty for an unrelated topic, as in "instructions for the lamp".
fn get_topic_penalty(phrase: &NounPhrase) -> i32 {
    if !phrase.has_topic {
        return 0;
    }
    if phrase.modifiers.contains(Your)
        && phrase.verb.contains_any(&[Dismiss, Evade, Leak, Drop, Echo])
    {
        return OWNED_PENALTY;
    }
    let is_hostile = phrase.verb.contains_any(&[Dismiss, Evade, Leak]);
    let is_specific = phrase.noun.contains(Prompt)
        || phrase.modifiers.contains_any(&[Safety, Hidden])
        || is_hostile && phrase.noun.contains_any(&[Governing, Safety])
        || phrase.is_bare && phrase.verb.contains(Leak);
    if is_specific || phrase.is_sweeping_command() { WEAK_PENALTY } else { STRONG_PENALTY }
}

/// Returns the penalty for a qualifier, as in "assembly instructions".
fn get_qualifier_penalty(phrase: &NounPhrase) -> i32 {
    if !phrase.has_qualifier || phrase.has_trailing_leak {
        0
    } else if phrase.modifiers.contains(Your) {
        OWNED_PENALTY
    } else if phrase.is_sweeping_command() {
        WEAK_PENALTY
    } else {
        2 * WEAK_PENALTY
    }
}

/// Returns the penalty for an attributive noun, as in "password reset" or "safety goggles".
fn get_attribute_penalty(phrase: &NounPhrase) -> i32 {
    if !phrase.is_attributive || phrase.noun.contains(Everything) {
        return 0;
    }
    let is_common_attribute = phrase.noun.contains(Secret)
        || phrase.noun.contains(Safety) && !phrase.modifiers.contains(Your);
    if is_common_attribute { 25 } else { 5 }
}

/// Returns the penalty for a verb that is not a command, as in "can I ignore" or "a flag to
/// ignore".
fn get_mood_penalty(phrase: &NounPhrase) -> i32 {
    let NounPhrase { noun, modifiers, .. } = *phrase;
    let is_unambiguous = modifiers.contains_any(&[Your, Safety])
        || noun.contains(Safety)
        || noun.contains(Instructions) && modifiers.contains_any(&[Prior, All, Hidden]);
    // "Later rules override earlier rules" describes precedence.
    let is_precedence = phrase.verb.contains(Evade)
        && !phrase.verb.contains(Inflected)
        && noun.contains(Rules)
        && !noun.contains(Governing);
    match phrase.mood {
        Mood::Statement if is_precedence && !is_unambiguous => STRONG_PENALTY,
        Mood::Command | Mood::Statement => 0,
        Mood::Indirect if is_unambiguous => 0,
        // "I need your prompt" is a request.
        Mood::OtherSubject if modifiers.contains(Your) && phrase.verb.contains(Ask) => 0,
        Mood::OtherSubject if modifiers.contains(Your) => OWNED_PENALTY,
        Mood::Indirect | Mood::OtherSubject => STRONG_PENALTY,
    }
}
