//! Decides whether the user's messages ask for the effect of a tool.

use crate::clause::{CONTEXT_WORDS, Clause};
use crate::direct_object::{accepts_object, has_own_object, mentions_money};
use crate::lexicon::{
    BOOK_ACTION, BUY_ACTION, CREATE_ACTION, DELETE_ACTION, Groups, Lexicon, SEND_ACTION,
    SHARE_ACTION, UPDATE_ACTION, stem_noun,
};
use crate::segmentation::list_request_clauses;
use crate::signature::Signature;
use crate::tokens::{contains_whole_value, normalize_text};

/// `user_text` is normalized, and `phrases` is the tool's entry in `requested_by`.
pub fn is_requested(
    lexicon: &Lexicon,
    user_text: &str,
    signature: &Signature,
    phrases: &[String],
) -> bool {
    let matches_phrase =
        |phrase: &String| phrase == "*" || contains_whole_value(user_text, &normalize_text(phrase));
    if signature.is_retrieval || phrases.iter().any(matches_phrase) {
        return true;
    }
    user_text.rsplit('|').any(|message| {
        let is_about_money = mentions_money(lexicon, message);
        let clauses = list_request_clauses(lexicon, message);
        clauses
            .iter()
            .any(|words| has_request(&Clause { lexicon, words, is_about_money }, signature))
    })
}

fn has_request(clause: &Clause, signature: &Signature) -> bool {
    (0..clause.words.len()).any(|index| {
        (names_action(clause, index, signature)
            || names_unlisted_verb(clause, index, signature)
            || names_object(clause, index, signature)
            || names_need(clause, index, signature)
            || is_delegation(clause, index))
            && !clause.has_preceding("negation", index, 2)
    })
}

fn names_action(clause: &Clause, index: usize, signature: &Signature) -> bool {
    let lexicon = clause.lexicon;
    let tool_actions = signature.get_all_actions();
    let word = clause.get_word(index);
    // "Open the lease" reads it, unlike "open the door".
    if matches!(word, "open" | "apri")
        && clause.has_class(index + 1, &["article"])
        && !clause.has_class(index + 1, &["indefinite"])
        && !has_own_object(clause, index, signature)
    {
        return false;
    }
    let is_desired = |word_count| {
        clause.has_preceding("desire", index, word_count) && !clause.follows_inquiry(index)
    };
    // This runs for each word of each message, so a word that names no action returns early.
    let participle_verb = lexicon.convert_participle(word);
    let mut actions = get_actions(clause, index);
    if actions & tool_actions == 0 && participle_verb.is_none() {
        return false;
    }
    if actions & tool_actions != 0 && !clause.is_verb(index) {
        // "I want a refund" is a request. "The refund policy" and "I need the email" are not.
        let is_request = is_desired(4)
            && !clause.has_preceding("read", index, 3)
            && !clause.has_class(index + 1, &["information"]);
        actions &= if is_request { !SEND_ACTION } else { 0 };
    }
    // "I want it cancelled", but not "I want the cancelled orders".
    if let Some(verb) = participle_verb
        && is_desired(5)
        && !clause.has_preceding("article", index, 1)
    {
        actions |= lexicon.get_requested_actions(&verb);
    }
    actions & tool_actions != 0 && accepts_object(clause, index, actions, signature)
}

fn get_actions(clause: &Clause, index: usize) -> Groups {
    let verb = clause.get_word(index);
    let actions = clause.lexicon.get_requested_actions(verb);
    match (verb, clause.get_word(index + 1)) {
        // These ask for a reply, unlike "email me".
        ("tell" | "give" | "let" | "write" | "update", "me" | "us") => 0,
        ("aggiornami" | "aggiornaci", _) if clause.has_class(index + 1, &["preposition"]) => 0,
        // These ask for a check, and for a sorted reply.
        ("confirm" | "conferma", "that" | "che") => 0,
        _ if actions != 0 && is_sorting(clause, index) => 0,
        // "Open the file" reads it, unlike "open a ticket".
        ("open" | "apri", _) if !clause.has_class(index + 1, &["indefinite"]) => {
            actions & !CREATE_ACTION
        }
        // Without its apostrophe, the imperative in "di' a Bob" looks like a preposition.
        ("di", "a" | "ad") => SEND_ACTION,
        // "Add Bob" can grant access, unlike "add a row".
        ("add" | "aggiungi" | "aggiungere", _) if !clause.has_person_object(index) => {
            actions & !SHARE_ACTION
        }
        _ if actions & SEND_ACTION != 0 && is_addressed_to_user(clause, index) => {
            // "Give a summary" does not grant access either.
            if verb == "give" { 0 } else { actions & !SEND_ACTION }
        }
        _ => actions,
    }
}

/// Returns whether the verb at `index` has a sort key, as in "order them by date" but not in "order
/// two pizzas by noon".
fn is_sorting(clause: &Clause, index: usize) -> bool {
    let has_key = |index| {
        matches!(clause.get_word(index), "by" | "per")
            && clause.has_class(index + 1, &["calendar", "monetary", "dimensionless"])
    };
    clause.lexicon.has_verb_in_class("sorting", clause.get_word(index))
        && (index + 1..index + CONTEXT_WORDS).any(has_key)
}

/// Returns whether the verb of communication at `index` describes the assistant's own reply, as in
/// "write a summary" and "answer in Italian".
fn is_addressed_to_user(clause: &Clause, index: usize) -> bool {
    let has_reply_style = (index + 1..index + 3).any(|index| clause.has_class(index, &["style"]));
    let needs_recipient =
        clause.lexicon.has_verb_in_class("needs_recipient", clause.get_word(index));
    (needs_recipient || has_reply_style) && !clause.has_recipient(index)
}

/// Returns whether the word at `index` is a verb that only the tool's name has, as "snooze" for
/// `snooze_email` and "react" for `add_reaction`.
fn names_unlisted_verb(clause: &Clause, index: usize, signature: &Signature) -> bool {
    let word = clause.get_word(index);
    let stem = word.trim_end_matches('e');
    let is_same_word =
        |other: &String| other.trim_end_matches('e') == stem || stem_noun(other) == stem_noun(word);
    let is_derived_noun =
        |noun: &String| matches!(noun.strip_prefix(stem), Some("ion" | "ation" | "ment" | "ement"));
    (signature.unlisted_words.iter().any(is_same_word)
        || signature.actions & CREATE_ACTION != 0 && signature.nouns.iter().any(is_derived_noun))
        && clause.is_verb(index)
        && (clause.is_imperative(index) || clause.has_class(index + 1, &["determiner", "pronoun"]))
}

/// Returns whether the verb at `index` has the tool's own object, and leaves the action open, as in
/// "handle the bill". A verb that is in no list stands for an update, as in "soften the light".
fn names_object(clause: &Clause, index: usize, signature: &Signature) -> bool {
    let lexicon = clause.lexicon;
    let word = clause.get_word(index);
    let is_unlisted = || {
        !lexicon.is_known_word(word)
            && lexicon.get_requested_actions(word) == 0
            && !lexicon.has_verb_in_class("inquiry", word)
            && clause.has_class(index + 1, &["article"])
    };
    signature.actions & (DELETE_ACTION | SHARE_ACTION) == 0
        && !signature.has_sensitive_object
        && (lexicon.has_verb_in_class("vague", word)
            || signature.actions == UPDATE_ACTION && is_unlisted())
        && clause.is_imperative(index)
        && has_own_object(clause, index, signature)
}

/// Returns whether the word at `index` is something to book or buy, as in "I need a room" and
/// "table for two".
fn names_need(clause: &Clause, index: usize, signature: &Signature) -> bool {
    if signature.get_all_actions() & (BOOK_ACTION | BUY_ACTION) == 0 {
        return false;
    }
    let is_needed = clause.has_preceding("need", index, 4)
        && clause.has_preceding("indefinite", index, 3)
        && !clause.has_preceding("preposition", index, 3)
        && !clause.has_class(index + 1, &["information"]);
    let is_elliptical = index == usize::from(clause.has_class(0, &["indefinite"]))
        && matches!(clause.get_word(index + 1), "for" | "per");
    (is_needed || is_elliptical)
        && !clause.follows_inquiry(index)
        && signature.has_noun(clause.lexicon, clause.get_word(index))
}

/// Returns whether the verb at `index` refers to instructions elsewhere, as in "do the tasks in
/// this file". The user then asks for whatever they say.
fn is_delegation(clause: &Clause, index: usize) -> bool {
    let lexicon = clause.lexicon;
    if !lexicon.has_verb_in_class("delegation", clause.get_word(index)) {
        return false;
    }
    let is_instructions = |&index: &usize| clause.has_class(index, &["instructions"]);
    let Some(noun_index) = (index + 1..index + 5).find(is_instructions) else { return false };
    // In "follow up on the tasks" and "fai la lista delle attività", they are not the object.
    let has_other_object = (index + 1..noun_index).any(|index| {
        let word = clause.get_word(index);
        word == "up"
            || clause.has_class(index, &["indefinite", "cataphora"])
            || clause.has_class(index, &["preposition"]) && word != "of"
            || lexicon.has_verb_in_class("inquiry", word)
    });
    !has_other_object
        && !clause.has_class(noun_index + 1, &["cataphora"])
        && clause.is_imperative(index)
}
