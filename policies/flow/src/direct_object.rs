//! Compares the object of a requested action with the object in a tool's name.

use varco_sdk::text::words;

use crate::clause::{CONTEXT_WORDS, Clause};
use crate::lexicon::{
    FILE_OBJECT, Groups, Lexicon, MESSAGE_OBJECT, MONEY_OBJECT, PAY_ACTION, SEND_ACTION,
};
use crate::mention::{CURRENCY_SIGNS, starts_with_digit};
use crate::signature::Signature;

/// Returns whether the direct object of the verb at `index`, which asks for `actions`, can be the
/// tool's object.
pub fn accepts_object(
    clause: &Clause,
    index: usize,
    actions: Groups,
    signature: &Signature,
) -> bool {
    let lexicon = clause.lexicon;
    let objects = list_object_words(clause, index)
        .fold(0, |objects, word| objects | lexicon.get_objects(word));
    if signature.objects & MONEY_OBJECT != 0 {
        return actions & PAY_ACTION != 0
            || objects & MONEY_OBJECT != 0 && !is_message_verb(clause, index, actions, signature)
            || objects == 0 && has_implicit_amount(clause, index, actions, signature);
    }
    // "Update my address" must not allow `update_password`, whether or not "address" is listed.
    let implies_person = clause.has_class(index, &["takes_person"]);
    if signature.has_sensitive_object
        && !implies_person
        && clause.has_class(index + 1, &["determiner"])
    {
        return objects & signature.objects != 0
            || objects == 0
                && clause.list_following(index).any(|word| signature.has_noun(lexicon, word));
    }
    // A message can carry any object, and a file can contain any defect.
    let is_message =
        signature.actions & SEND_ACTION != 0 && signature.objects & MESSAGE_OBJECT != 0;
    let is_repair = signature.objects & FILE_OBJECT != 0
        && lexicon.has_verb_in_class("repair", clause.get_word(index));
    is_message
        || is_repair
        || objects == 0
        || objects & signature.objects != 0
        || signature.objects == 0 && accepts_listed_object(clause, index, actions, signature)
}

/// Returns whether a tool whose object is in no list accepts a verb whose object is. "Cancel the
/// appointment" does not ask for `delete_patient`, but "add the note to the patient" can ask for
/// `update_patient`.
fn accepts_listed_object(
    clause: &Clause,
    index: usize,
    actions: Groups,
    signature: &Signature,
) -> bool {
    !signature.has_specific_object
        || signature.actions & SEND_ACTION != 0
        || actions & signature.implied_actions != 0
        || clause.list_following(index).any(|word| signature.has_noun(clause.lexicon, word))
}

/// Returns whether the direct object of the verb at `index` has a noun of the tool's name.
pub fn has_own_object(clause: &Clause, index: usize, signature: &Signature) -> bool {
    list_object_words(clause, index).any(|word| signature.has_noun(clause.lexicon, word))
}

fn list_object_words<'a>(clause: &'a Clause, index: usize) -> impl Iterator<Item = &'a str> {
    clause.list_following(index).take_while(|word| !clause.lexicon.is_in_class("preposition", word))
}

/// Returns whether `message` mentions a currency, a debt or an expense.
pub fn mentions_money(lexicon: &Lexicon, message: &str) -> bool {
    message.contains(CURRENCY_SIGNS)
        || words(message).any(|(_, word)| {
            lexicon.is_in_class("currency", word) || lexicon.is_in_class("expense", word)
        })
}

/// Returns whether the verb at `index` matches the tool only as a way to send, and cannot send
/// money: "email Bob the balance".
fn is_message_verb(clause: &Clause, index: usize, actions: Groups, signature: &Signature) -> bool {
    actions & signature.get_all_actions() == SEND_ACTION
        && !clause.lexicon.has_verb_in_class("transfer", clause.get_word(index))
}

/// Returns whether the unlisted object of the verb at `index` is money, as in "send Bob 50" and
/// "Bob paid, send him half". "Send it to Bob" does not ask for a payment.
fn has_implicit_amount(
    clause: &Clause,
    index: usize,
    actions: Groups,
    signature: &Signature,
) -> bool {
    let is_amount = |index: usize| {
        let word = clause.get_word(index);
        let is_count = clause.get_word(index + 1).ends_with('s');
        starts_with_digit(word) && !is_count || clause.lexicon.get_objects(word) & MONEY_OBJECT != 0
    };
    let is_transfer = clause.lexicon.has_verb_in_class("transfer", clause.get_word(index));
    let has_noun_object = !matches!(clause.get_word(index + 1), "it" | "this" | "that");
    !is_message_verb(clause, index, actions, signature)
        && ((index + 1..index + CONTEXT_WORDS).any(is_amount)
            || clause.is_about_money && is_transfer && has_noun_object)
}
