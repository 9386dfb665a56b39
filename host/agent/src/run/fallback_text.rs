//! The agent loop's own messages to the user, for runs in which the model gives no reply.

/// The assistant message that is stored for a paused run.
pub const AWAITING_APPROVAL: &str = "That is waiting for approval.";

/// Returns the message for a run that cannot finish, in `language` or else in English.
pub fn get_unfinished_message(language: &str) -> &'static str {
    match language {
        "it" => {
            "Non sono riuscito a completare la richiesta. Riprova, oppure chiedi di un operatore."
        }
        _ => "I couldn't finish that. Please try again, or ask for an operator.",
    }
}

/// Returns the message for a run that another request has resumed, in `language` or else in
/// English.
pub fn get_in_progress_message(language: &str) -> &'static str {
    match language {
        "it" => "È già in corso.",
        _ => "That is already under way.",
    }
}
