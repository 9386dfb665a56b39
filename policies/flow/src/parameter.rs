//! Decides whether a mention of a short value refers to the same thing as an argument. "March 7"
//! and "note 7" both contain `7`, but only the second is the id of a note.

use varco_sdk::Step;
use varco_sdk::text::{head, tail, words};

use crate::lexicon::{Groups, Lexicon, stem_noun};
use crate::mention::{LABEL_BYTES, Mention, starts_with_digit};
use crate::signature::{Signature, split_identifier};
use crate::tokens::list_path_keys;

const MAX_SHORT_DIGITS: usize = 4;

/// Returns whether the normalized `value` is likely to occur in a text by coincidence.
pub fn is_short_value(lexicon: &Lexicon, value: &str) -> bool {
    let digit_count = value.chars().filter(char::is_ascii_digit).count();
    let letter_count = value.chars().filter(|character| character.is_alphabetic()).count();
    match (letter_count, digit_count) {
        (0, _) => (1..=MAX_SHORT_DIGITS).contains(&digit_count) && !value.contains([':', '/']),
        (1, 0 | 1) => value.chars().count() <= 2,
        _ => ["determiner", "preposition", "conjunction", "question", "subject", "read"]
            .iter()
            .any(|class| lexicon.is_in_class(class, value)),
    }
}

/// What an argument denotes, according to its key and its tool's name.
pub struct Parameter<'a> {
    pub lexicon: &'a Lexicon,
    actions: Groups,
    key_words: Vec<String>,
    /// The stems of the key's and the tool's nouns, and their kinds of object.
    noun_stems: Vec<String>,
    objects: Groups,
}

impl<'a> Parameter<'a> {
    pub fn new(lexicon: &'a Lexicon, signature: &Signature, path: &[Step]) -> Self {
        let key_words = split_identifier(list_path_keys(path).pop().unwrap_or_default());
        let key_nouns = key_words.iter().filter(|word| !lexicon.is_in_class("generic", word));
        let nouns = key_nouns.chain(&signature.nouns);
        let objects = nouns.clone().fold(0, |objects, noun| objects | lexicon.get_objects(noun));
        let noun_stems = nouns.map(|noun| stem_noun(noun)).collect();
        let actions = signature.get_all_actions();
        Self { lexicon, actions, key_words, noun_stems, objects }
    }

    /// Returns whether `mention` refers to this argument.
    pub fn matches_mention(&self, mention: &Mention) -> bool {
        let lexicon = self.lexicon;
        if mention.is_whole_message() {
            return true;
        }
        let previous_word = mention.get_previous_word(0);
        if self.has_key_class("calendar") {
            return mention.is_date(lexicon)
                || self.is_own_noun(previous_word)
                || lexicon.is_in_class("determiner", previous_word);
        }
        if is_quantity_key(lexicon, &self.key_words) {
            return matches_quantity(self, mention);
        }
        let counted_words = mention.list_counted_words(lexicon);
        // "3 slices" is `slices`, but "delete 7 notes" is not `note` or `note_id`.
        let is_plural_key = self.key_words.last().is_some_and(|word| word.ends_with('s'));
        let is_count_key = !self.has_key_class("generic")
            && (is_plural_key || self.key_words.iter().all(|word| lexicon.get_objects(word) == 0));
        if is_count_key && counted_words.iter().any(|word| matches_key(self, word)) {
            return true;
        }
        let is_measure = counted_words.first().is_some_and(|word| lexicon.get_units(word) != 0);
        !(is_measure || mention.has_currency(lexicon) || mention.is_date(lexicon))
            && self.matches_identifier(mention)
    }

    fn matches_identifier(&self, mention: &Mention) -> bool {
        let lexicon = self.lexicon;
        // The label precedes any fillers, as in "notes number 3, 5 and 7".
        let is_identifier =
            |word: &str| lexicon.is_in_class("generic", word) && !self.is_filler(word);
        let mut is_marked = mention.before.ends_with('#');
        let label = words(mention.before).rev().map(|(_, word)| word).find(|word| {
            is_marked |= is_identifier(word);
            !is_identifier(word) && !self.is_filler(word)
        });
        let label = label.unwrap_or_default();
        if self.is_own_noun(label) || self.noun_stems.is_empty() {
            return true;
        }
        match mention.result {
            Some(result) => is_marked && self.matches_record(result),
            // "Delete 7" and "#7" name no other kind of object, unlike "delete 7 files".
            None => {
                let is_own_verb = lexicon.get_requested_actions(label) & self.actions != 0;
                let is_count = !mention.list_counted_words(lexicon).is_empty();
                (is_marked || is_own_verb && !is_count) && lexicon.get_objects(label) == 0
            }
        }
    }

    /// Returns whether an id at the end of `result` can belong to this argument's kind of object.
    fn matches_record(&self, result: &str) -> bool {
        let tool_name = result.split('|').next().unwrap_or_default();
        let is_other_kind = words(tool_name).any(|(_, word)| self.lexicon.get_objects(word) != 0);
        !is_other_kind
            || words(head(result, LABEL_BYTES))
                .chain(words(tail(result, 4 * LABEL_BYTES)))
                .any(|(_, word)| self.is_own_noun(word))
    }

    fn is_filler(&self, word: &str) -> bool {
        starts_with_digit(word)
            || matches!(word, "is" | "è" | "with" | "con" | "to")
            || self.lexicon.is_in_class("conjunction", word)
            || self.lexicon.is_in_class("determiner", word)
    }

    fn is_own_noun(&self, word: &str) -> bool {
        self.noun_stems.contains(&stem_noun(word))
            || self.lexicon.get_objects(word) & self.objects != 0
    }

    fn has_key_word(&self, class: &str) -> bool {
        self.key_words.iter().any(|word| self.lexicon.is_in_class(class, word))
    }

    /// Returns whether the last word of the key is in `class`.
    fn has_key_class(&self, class: &str) -> bool {
        self.key_words.last().is_some_and(|word| self.lexicon.is_in_class(class, word))
    }
}

/// Returns whether the key with `key_words` names an amount or a count.
fn is_quantity_key(lexicon: &Lexicon, key_words: &[String]) -> bool {
    key_words.last().is_some_and(|word| {
        ["quantity", "monetary", "currency"].iter().any(|class| lexicon.is_in_class(class, word))
            || lexicon.get_units(word) != 0
    })
}

/// "My last 7 mails" and "7 euros" both contain `7`, but only the second is an amount of money.
fn matches_quantity(parameter: &Parameter, mention: &Mention) -> bool {
    let lexicon = parameter.lexicon;
    let is_money = parameter.has_key_word("monetary") || parameter.has_key_word("currency");
    let accepts_any_unit = parameter.has_key_word("dimensionless");
    if let Some(field_name) = mention.get_field_name() {
        return words(field_name).any(|(_, word)| {
            matches_key(parameter, word)
                || word == "result"
                || (is_money || accepts_any_unit) && lexicon.is_in_class("monetary", word)
        });
    }
    if mention.has_currency(lexicon) {
        return is_money || accepts_any_unit;
    }
    let nouns = mention.list_counted_words(lexicon);
    if nouns.iter().any(|noun| matches_key(parameter, noun)) {
        return true;
    }
    if mention.is_date(lexicon) || mention.is_identifier(lexicon) {
        return false;
    }
    if nouns.first().is_some_and(|noun| lexicon.get_units(noun) != 0) {
        return accepts_any_unit;
    }
    let label = mention.get_previous_word(0);
    // "Refund" is a verb in "refund 900", and a noun in "cancel refund 900".
    let label_modifier = mention.get_previous_word(1);
    let follows_own_verb = lexicon.get_requested_actions(label) & parameter.actions != 0
        && lexicon.get_requested_actions(label_modifier) == 0
        && !lexicon.is_in_class("determiner", label_modifier)
        && (label_modifier == "to" || !lexicon.is_in_class("preposition", label_modifier));
    let counts_other_object =
        nouns.iter().any(|noun| lexicon.get_objects(noun) != 0 && !parameter.is_own_noun(noun));
    if is_money && (counts_other_object || nouns.iter().any(|noun| is_plural(noun))) {
        return false;
    }
    // In "invoice 900" the number is an id.
    follows_own_verb
        || !counts_other_object
            && !lexicon.is_in_class("ordinal", label)
            && (lexicon.get_objects(label) == 0 && lexicon.get_units(label) == 0
                || matches_key(parameter, label)
                || is_money && lexicon.is_in_class("monetary", label))
}

/// Returns whether `word` is a word of the argument's key, or a unit of the same kind.
fn matches_key(parameter: &Parameter, word: &str) -> bool {
    let lexicon = parameter.lexicon;
    parameter.key_words.iter().any(|key_word| {
        stem_noun(key_word) == stem_noun(word)
            && !lexicon.is_in_class("generic", word)
            && !lexicon.is_in_class("preposition", word)
            || lexicon.get_units(key_word) & lexicon.get_units(word) != 0
    })
}

fn is_plural(word: &str) -> bool {
    word.len() > 3 && word.ends_with('s')
}
