//! The default messages for the end user, and the detection of their language.

use varco_contract::{Event, Layer, Outcome, head};

use crate::failure::FailureKind;
use crate::limits::{MAX_EVENT_BYTES, MAX_JSON_DEPTH, MIB};

/// The length of the prefix that language detection reads.
const SAMPLE_BYTES: usize = 80;

/// Returns the caller's language code, or else detects `en` or `it` from the user's message.
pub fn resolve_language(event: &Event) -> String {
    if let Some(tag) = &event.caller.language {
        return tag.split(['-', '_']).next().unwrap_or_default().to_lowercase();
    }
    let user_message = event.user_message.as_deref().filter(|_| event.layer != Layer::Input);
    let text = user_message.unwrap_or(event.text());
    let sample = head(text, SAMPLE_BYTES).to_lowercase();
    let words =
        sample.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty());
    let score: i32 = words.map(score_italian).sum();
    // English is the default, so a single weak signal does not select Italian.
    if score >= 2 { "it" } else { "en" }.into()
}

/// Returns a positive score if `word` suggests Italian. Common words are the strongest signal, then
/// a final vowel. A general language detector would take longer than the check itself.
#[rustfmt::skip]
fn score_italian(word: &str) -> i32 {
    match word {
        "il" | "lo" | "gli" | "di" | "del" | "della" | "che" | "non" | "per" | "con" | "un" | "è"
        | "sono" | "sei" | "ho" | "hai" | "mi" | "ti" | "mio" | "mia" | "tuo" | "tue" | "ciao"
        | "grazie" | "vorrei" | "buongiorno" | "dove" | "quando" | "tutte" | "al" => 2,
        "a" | "i" | "to" | "no" | "do" | "so" | "the" | "you" | "me" | "we" | "are" | "hello" => -1,
        _ if word.ends_with(['a', 'i', 'o', 'à', 'è', 'ì', 'ò', 'ù']) => 1,
        _ if word.ends_with(['e', 'é']) => 0,
        _ => -1,
    }
}

/// The English text and the Italian text, in that order.
pub type LocalizedMessage = [&'static str; 2];

const FAILURE: LocalizedMessage = [
    "I couldn't process that. Please try again, or ask for an operator.",
    "Non sono riuscito a elaborare la richiesta. Riprova, oppure chiedi di un operatore.",
];

const TOO_LARGE: LocalizedMessage = [
    "That is too large to check: the limit is 16 MiB of text, nested at most 100 levels deep. Use a smaller part, or ask for an operator.",
    "È troppo grande per essere controllato: il limite è 16 MiB di testo, con al massimo 100 livelli di annidamento. Usane una parte, oppure chiedi di un operatore.",
];
const _: () =
    assert!(MAX_EVENT_BYTES == 16 * MIB && MAX_JSON_DEPTH == 100, "`TOO_LARGE` names both limits");

/// The message for a failure of this `kind`. It suggests a retry only if a retry might succeed.
pub fn describe_failure(layer: Layer, kind: FailureKind) -> LocalizedMessage {
    match kind {
        FailureKind::TooLarge => TOO_LARGE,
        FailureKind::Placeholder => describe_outcome(layer, Outcome::Block),
        _ => FAILURE,
    }
}

pub fn describe_outcome(layer: Layer, outcome: Outcome) -> LocalizedMessage {
    match layer {
        _ if outcome == Outcome::Hold => [
            "That needs a person's approval. Ask for an operator to go ahead.",
            "Serve l'approvazione di una persona. Chiedi di un operatore per procedere.",
        ],
        Layer::Perimeter => [
            "I can't take this request. Try again later, or ask for an operator.",
            "Non posso accettare questa richiesta. Riprova più tardi, oppure chiedi di un operatore.",
        ],
        Layer::Input => [
            "I can't help with that message. Try rephrasing it, or ask for an operator.",
            "Non posso aiutarti con questo messaggio. Prova a riformularlo, oppure chiedi di un operatore.",
        ],
        Layer::ToolCall => [
            "I can't do that here. Ask for an operator if you need it.",
            "Non posso farlo da qui. Se ti serve, chiedi di un operatore.",
        ],
        Layer::ToolResult => [
            "I can't use what that returned. Ask for an operator if you need it.",
            "Non posso usare il risultato ottenuto. Se ti serve, chiedi di un operatore.",
        ],
        Layer::Output => [
            "I can't give you that answer. Try asking another way, or ask for an operator.",
            "Non posso darti questa risposta. Prova a chiedere in un altro modo, oppure chiedi di un operatore.",
        ],
    }
}
