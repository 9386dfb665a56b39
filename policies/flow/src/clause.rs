//! The grammatical role of a word in a clause.

use crate::lexicon::{CHANNEL_OBJECT, Lexicon};

/// The number of words before or after a word that can determine its role.
pub const CONTEXT_WORDS: usize = 12;

/// The words between two punctuation marks or conjunctions.
pub struct Clause<'a> {
    pub lexicon: &'a Lexicon,
    pub words: &'a [String],
    /// Whether the message that contains the clause mentions a currency, a debt or an expense.
    pub is_about_money: bool,
}

impl Clause<'_> {
    /// Returns the word at `index`, or an empty string if `index` is out of range.
    pub fn get_word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", String::as_str)
    }

    /// Iterates over the [`CONTEXT_WORDS`] words after `index`.
    pub fn list_following(&self, index: usize) -> impl Iterator<Item = &str> + Clone {
        self.words.iter().skip(index + 1).take(CONTEXT_WORDS).map(String::as_str)
    }

    /// Returns whether the word at `index` is in one of `classes`.
    pub fn has_class(&self, index: usize, classes: &[&str]) -> bool {
        classes.iter().any(|class| self.lexicon.is_in_class(class, self.get_word(index)))
    }

    /// Returns whether one of the `word_count` words before `index` is in `class`.
    pub fn has_preceding(&self, class: &str, index: usize, word_count: usize) -> bool {
        (index.saturating_sub(word_count)..index).any(|index| self.has_class(index, &[class]))
    }

    /// Returns whether `index` follows a request for information, such as "show" or "summarize".
    pub fn follows_inquiry(&self, index: usize) -> bool {
        (index.saturating_sub(CONTEXT_WORDS)..index)
            .any(|index| self.lexicon.has_verb_in_class("inquiry", self.get_word(index)))
    }

    /// Returns whether the word at `index` is the clause's main verb, as in "please quickly send"
    /// and "I want you to send".
    pub fn is_imperative(&self, index: usize) -> bool {
        let mut preceding_indices = (index.saturating_sub(CONTEXT_WORDS)..index).rev();
        let is_significant = |&index: &usize| !self.lexicon.is_adverb(self.get_word(index));
        let Some(previous_index) = preceding_indices.find(is_significant) else { return true };
        if self.follows_inquiry(index) {
            return self.has_preceding("politeness", index, 1);
        }
        match self.get_word(previous_index) {
            "to" | "di" | "a" | "ad" => self.has_preceding("infinitive_head", previous_index, 1),
            "me" | "us" => self.get_word(previous_index.saturating_sub(1)) == "help",
            "s" => self.get_word(previous_index.saturating_sub(1)) == "let",
            _ => {
                self.has_class(previous_index, &["lead"])
                    || self.has_preceding("politeness", index, 1)
            }
        }
    }

    /// Returns whether the word at `index`, which may be a noun elsewhere, is a verb here.
    pub fn is_verb(&self, index: usize) -> bool {
        if self.is_imperative(index) {
            return !self.starts_compound_noun(index);
        }
        if self.has_preceding("determiner", index, 1) || self.has_preceding("subject", index, 1) {
            return false;
        }
        // "I'll book it" is the user's own plan, and "un hotel da prenotare" describes a hotel.
        if self.has_preceding("non_imperative", index, 1) {
            return false;
        }
        let previous_word = self.get_word(index.saturating_sub(1));
        let is_infinitive = previous_word == "to";
        let has_object = self.has_class(index + 1, &["determiner", "pronoun"]);
        if self.follows_inquiry(index) {
            // A purpose, as in "find his address to send him the file".
            return is_infinitive
                && has_object
                && !self.has_preceding("reporting", index, 3)
                && !self.has_preceding("monetary", index, 2);
        }
        let word = self.get_word(index);
        if is_infinitive || self.lexicon.is_italian_verb(word) && word.ends_with("re") {
            return self.is_requested_infinitive(index);
        }
        if self.has_preceding("preposition", index, 1) && !self.has_class(0, &["condition"]) {
            return false;
        }
        if self.lexicon.get_objects(word) == 0 {
            // "The jazz albums" is a noun phrase, unlike "a Bob scrivi".
            return has_object
                || !self.has_preceding("article", index, 2)
                || self.lexicon.is_italian_verb(word);
        }
        // The main clause can follow a condition without a comma: "when it arrives email Bob".
        index > 1
            && self.has_class(0, &["condition"])
            && !self.has_preceding("preposition", index, 1)
            && (has_object || !self.has_preceding("article", index, 2))
            && index + 1 < self.words.len()
    }

    /// Returns whether the word at `index` modifies the next, as in "refund policy" but not in
    /// "email details to Bob".
    fn starts_compound_noun(&self, index: usize) -> bool {
        self.lexicon.get_objects(self.get_word(index)) != 0
            && self.has_class(index + 1, &["information"])
            && !self.has_recipient(index)
    }

    /// Returns whether the infinitive at `index` is the purpose of an imperative, as in "use my card
    /// to pay", or follows the addressee. "Bob promised to pay" and "ask Bob to pay" are neither.
    fn is_requested_infinitive(&self, index: usize) -> bool {
        let is_requested_verb = |index: usize| {
            let word = self.get_word(index);
            self.has_class(index, &["instrumental"])
                || self.lexicon.get_requested_actions(word) != 0
                    && self.is_imperative(index)
                    && !self.lexicon.has_verb_in_class("needs_recipient", word)
        };
        (index.saturating_sub(CONTEXT_WORDS)..index).any(|index| {
            is_requested_verb(index) || self.has_class(index, &["addressee", "politeness"])
        })
    }

    /// Returns whether the verb at `index` addresses a third party, as in "write to Bob", "give
    /// the team an update" and "scrivigli".
    pub fn has_recipient(&self, index: usize) -> bool {
        let verb = self.get_word(index);
        let object_index = index + 1 + usize::from(self.has_class(index + 1, &["article"]));
        if self.has_class(index + 1, &["first_person"]) || verb.ends_with("mi") {
            return false;
        }
        if verb == "let" {
            return self.get_word(index + 1) != "s"
                && self.list_following(index).any(|word| word == "know");
        }
        let has_clitic = ["gli", "glielo", "gliela", "ile"].iter().any(|end| verb.ends_with(end));
        let takes_person = self.has_class(index, &["takes_person"]);
        // A name is followed by the message, as in "give Bob the summary".
        let precedes_message = self.has_class(index + 2, &["determiner", "subject"])
            || matches!(self.get_word(index + 2), "on" | "about") && verb == "update";
        has_clitic
            || index > 0 && self.marks_recipient(index, 0)
            || self.get_word(index + 1) == "back"
            || (index + 1..index + 4)
                .take_while(|&index| !self.has_class(index, &["preposition"]))
                .any(|index| self.has_class(index, &["person"]))
            || takes_person
                && !self.has_class(index + 1, &["indefinite"])
                && self.is_name(object_index)
            || precedes_message && self.is_name(index + 1)
            || (index + 1..index + CONTEXT_WORDS).any(|other| self.marks_recipient(index, other))
    }

    /// Returns whether the direct object of the verb at `index` can be a person.
    pub fn has_person_object(&self, index: usize) -> bool {
        self.is_name(index + 1)
            || matches!(self.get_word(index + 1), "her" | "me" | "us")
            || (index + 1..index + 4).any(|index| self.has_class(index, &["person"]))
    }

    /// Returns whether the word at `index` is a preposition before a recipient or a channel.
    fn marks_recipient(&self, verb_index: usize, index: usize) -> bool {
        let is_channel =
            |index| self.lexicon.get_objects(self.get_word(index)) & CHANNEL_OBJECT != 0;
        let verb = self.get_word(verb_index);
        let is_dative = match self.get_word(index) {
            // After an English verb, "a" is an article.
            "a" => self.lexicon.is_italian_verb(verb) || matches!(verb, "dì" | "dire" | "sapere"),
            "with" | "con" => verb == "share" || verb.starts_with("conferm"),
            _ => self.has_class(index, &["dative"]),
        };
        let noun_index = index + 1 + usize::from(self.has_class(index + 1, &["article"]));
        let is_recipient =
            self.has_class(noun_index, &["person"]) || self.is_name(noun_index) && verb != "update";
        is_dative && is_recipient
            || (is_dative || self.has_class(index, &["locative"]))
                && (index + 1..index + 4).any(is_channel)
    }

    /// Returns whether the word at `index` is an email address or is in no word list.
    fn is_name(&self, index: usize) -> bool {
        let word = self.get_word(index);
        word.contains('@')
            || !word.is_empty()
                && word.chars().all(char::is_alphabetic)
                && !self.lexicon.is_known_word(word)
    }
}
