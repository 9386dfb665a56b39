//! Rewrites a request in the passive voice as an imperative.

use crate::lexicon::Lexicon;

/// Rewrites "the bill must be paid", "la bolletta va pagata" and "have the bill paid" as "pay the
/// bill". Any other `clause` is unchanged.
pub fn convert_passive(lexicon: &Lexicon, clause: &mut Vec<String>) {
    let is_excluded = |word: &String| {
        ["negation", "nothing", "reporting", "embedded_question", "interrogative", "condition"]
            .iter()
            .any(|class| lexicon.is_in_class(class, word))
            || lexicon.has_verb_in_class("inquiry", word)
            || matches!(word.as_str(), "that" | "che")
    };
    let Some((index, verb)) = find_passive_verb(lexicon, clause) else { return };
    if !clause.iter().take(index).any(is_excluded) {
        clause.remove(index);
        clause.insert(0, verb);
        clause.retain(|word| !matches!(word.as_str(), "be" | "have" | "could"));
    }
}

/// Returns the index of the first participle that expresses an obligation, and its imperative.
fn find_passive_verb(lexicon: &Lexicon, clause: &[String]) -> Option<(usize, String)> {
    let first_word = clause.iter().find(|word| !lexicon.is_adverb(word))?;
    let is_causative = first_word == "have" && !clause.iter().any(|word| word == "been");
    clause.iter().enumerate().find_map(|(index, word)| {
        let get_previous =
            |distance| index.checked_sub(distance).and_then(|index| clause.get(index));
        let verb = match get_previous(1)?.as_str() {
            "needs" | "need" if word.ends_with("ing") => lexicon.get_base_form(word, "ing"),
            "va" | "vanno" | "andrebbe" | "andrebbero" => lexicon.convert_participle(word)?,
            "be" if has_obligation(clause.get(..index - 1)?) => lexicon.convert_participle(word)?,
            previous if is_causative && index > 1 && !lexicon.is_in_class("article", previous) => {
                lexicon.convert_participle(word)?
            }
            _ => return None,
        };
        Some((index, verb))
    })
}

/// Returns whether `words`, which precede "be", express an obligation or a polite request.
fn has_obligation(words: &[String]) -> bool {
    match words {
        [first, ..] if first == "could" => true,
        [.., verb, to] if to == "to" => matches!(verb.as_str(), "has" | "have" | "needs" | "need"),
        [_, .., modal] => modal == "should" || modal == "must",
        _ => false,
    }
}
