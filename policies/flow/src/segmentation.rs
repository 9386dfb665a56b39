//! Splits the user's messages into clauses, without the questions and the prohibitions.

use varco_sdk::text::words;

use crate::lexicon::Lexicon;
use crate::passive::convert_passive;
use crate::tokens::split_tokens;

/// Hyphenated nouns whose parts would otherwise be read as verbs.
const COMPOUND_NOUNS: [&str; 5] = ["to-do", "to-dos", "follow-up", "follow-ups", "e-mail"];

/// Returns the words of each clause of the normalized `message` that can contain a request.
pub fn list_request_clauses(lexicon: &Lexicon, message: &str) -> Vec<Vec<String>> {
    let text = join_wrapped_lines(lexicon, message).replace(". ", ";");
    let mut clauses = Vec::new();
    for sentence in text.split_inclusive(['!', '?', ';', '\n']) {
        let has_question_mark = sentence.ends_with('?');
        for part in sentence.split(", ").flat_map(|text| text.split(": ")) {
            let words = lexicon.phrases.replace_phrases(&split_words(part));
            let is_conjunction = |word: &String| lexicon.is_in_class("conjunction", word);
            let mut is_excluded = false;
            for clause in words.split_inclusive(is_conjunction) {
                let conjunction = clause.last().filter(|word| is_conjunction(word));
                let mut clause: Vec<_> =
                    clause.iter().filter(|word| !is_conjunction(word)).cloned().collect();
                is_excluded |= !strip_request_prefix(lexicon, &mut clause)
                    && is_question(lexicon, &clause, has_question_mark);
                is_excluded |= truncate_at_non_request(lexicon, &mut clause, is_excluded);
                convert_passive(lexicon, &mut clause);
                clauses.push(clause);
                // A question or a prohibition extends over "or": "don't send or delete it".
                is_excluded &= conjunction.is_some_and(|word| matches!(&**word, "or" | "o"));
            }
        }
    }
    clauses
}

/// Replaces a line break with a space if the line ends in a word that cannot end a clause.
fn join_wrapped_lines(lexicon: &Lexicon, text: &str) -> String {
    let mut joined = String::new();
    for line in text.split('\n') {
        let last_word = line.rsplit([' ', '\'', '’']).next().unwrap_or_default();
        let is_wrapped = ["negation", "article", "subject", "preposition"]
            .iter()
            .any(|class| lexicon.is_in_class(class, last_word));
        joined += line;
        joined.push(if is_wrapped { ' ' } else { '\n' });
    }
    joined
}

/// Splits `text` into words. An address or a path is one word, so `delete.py` has no verb.
fn split_words(text: &str) -> Vec<String> {
    let mut result = Vec::new();
    for (range, token) in split_tokens(text) {
        let has_hash = text.get(..range.start).is_some_and(|before| before.ends_with('#'));
        if COMPOUND_NOUNS.contains(&token) {
            result.push(token.replace('-', ""));
        } else if has_hash && token.starts_with(char::is_alphabetic) {
            result.push("channel".into());
        } else if token.contains(['.', '/', '@']) {
            result.push(token.into());
        } else {
            result.extend(words(token).map(|(_, word)| word.to_owned()));
        }
    }
    // The number of a list item is not part of its clause.
    if result.first().is_some_and(|word| word.parse::<u8>().is_ok()) {
        result.remove(0);
    }
    result
}

/// Removes a prefix such as "would you mind", and converts a gerund after it to the base form.
/// Returns whether `clause` had such a prefix.
fn strip_request_prefix(lexicon: &Lexicon, clause: &mut Vec<String>) -> bool {
    let count_matching_words = |phrase: &str| {
        let word_count = phrase.split('_').count();
        phrase.split('_').eq(clause.iter().take(word_count)).then_some(word_count)
    };
    let prefixes = lexicon.list_class_words("request_prefix");
    let Some(word_count) = prefixes.filter_map(count_matching_words).max() else { return false };
    clause.drain(..word_count);
    if let Some(verb) = clause.iter_mut().find(|word| !lexicon.is_adverb(word)) {
        *verb = lexicon.get_base_form(verb, "ing");
    }
    true
}

fn is_question(lexicon: &Lexicon, clause: &[String], has_question_mark: bool) -> bool {
    let [first, second, ..] = clause else { return false };
    match first.as_str() {
        // "When it arrives send it" starts with a condition, unlike "when did I send it".
        "when" | "quando" => {
            let has_addressee = clause.iter().any(|word| lexicon.is_in_class("addressee", word));
            lexicon.is_in_class("auxiliary", second) || has_question_mark && !has_addressee
        }
        "do" | "have" => has_question_mark || matches!(second.as_str(), "i" | "we" | "you"),
        "should" | "any" => true,
        "ci" | "c" => matches!(second.as_str(), "sono" | "è"),
        _ => lexicon.is_in_class("question", first),
    }
}

/// Removes an embedded question, a prohibition or the text of a reminder from the end of `clause`,
/// or every word if `is_excluded`. Returns whether it removed any word.
fn truncate_at_non_request(lexicon: &Lexicon, clause: &mut Vec<String>, is_excluded: bool) -> bool {
    let get_word = |index: usize| clause.get(index).map_or("", String::as_str);
    let is_boundary = |&index: &usize| {
        let word = get_word(index);
        // "If" starts a question in "check if I have to pay", and a condition elsewhere.
        let follows_inquiry = || {
            (index.saturating_sub(2)..index)
                .any(|index| lexicon.has_verb_in_class("inquiry", get_word(index)))
        };
        let precedes_verb = || {
            (index + 1..index + 4)
                .map(get_word)
                .find(|word| !lexicon.is_adverb(word) && !matches!(*word, "to" | "need" | "want"))
                .is_some_and(|word| {
                    lexicon.get_requested_actions(&lexicon.get_base_form(word, "ing")) != 0
                })
        };
        let follows = |phrase: &[&str]| {
            let start = index.checked_sub(phrase.len());
            start.and_then(|start| clause.get(start..index)).is_some_and(|words| words == phrase)
        };
        // In "remind me to pay", the user pays.
        let is_reminder_text =
            matches!(word, "to" | "di") && (follows(&["remind", "me"]) || follows(&["ricordami"]));
        is_excluded
            || is_reminder_text
            || lexicon.is_in_class("embedded_question", word)
            || lexicon.is_in_class("interrogative", word)
                && (follows(&["tell", "me"]) || follows_inquiry())
            || lexicon.is_in_class("negation", word) && precedes_verb()
    };
    let Some(index) = (0..clause.len()).find(is_boundary) else { return false };
    clause.truncate(index);
    true
}
