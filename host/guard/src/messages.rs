//! The built-in messages for end users.

/// One message in each supported language.
#[derive(Clone, Copy)]
pub(crate) struct LocalizedMessage {
    english: &'static str,
    italian: &'static str,
}

impl LocalizedMessage {
    /// Returns the text for the ISO 639-1 code `language`. The fallback is English.
    pub fn localize(self, language: &str) -> &'static str {
        if language == "it" { self.italian } else { self.english }
    }
}

pub(crate) const APPROVAL_PENDING: LocalizedMessage = LocalizedMessage {
    english: "That needs a person's approval. I have asked for it, and nothing happens until they decide.",
    italian: "Serve l'approvazione di una persona. L'ho chiesta, e non succede nulla finché non decide.",
};
pub(crate) const APPROVAL_REJECTED: LocalizedMessage = LocalizedMessage {
    english: "A colleague has declined that. Ask for an operator if you would like to know more.",
    italian: "Un collega non l'ha approvato. Se vuoi saperne di più, chiedi di un operatore.",
};
pub(crate) const APPROVAL_EXPIRED: LocalizedMessage = LocalizedMessage {
    english: "That was not approved in time, so it was not done. Ask again if you still need it.",
    italian: "L'approvazione non è arrivata in tempo, quindi non è stato fatto. Se ti serve ancora, chiedilo di nuovo.",
};
pub(crate) const CONFIRMATION_PROMPT: LocalizedMessage =
    LocalizedMessage { english: "Please confirm:", italian: "Conferma, per favore:" };
pub(crate) const CONFIRMATION_INSTRUCTION: LocalizedMessage = LocalizedMessage {
    english: "To go ahead, reply CONFIRM",
    italian: "Per procedere, rispondi CONFERMA",
};
pub(crate) const HANDOVER_SUCCEEDED: LocalizedMessage = LocalizedMessage {
    english: "I can't help with this myself, so I have passed it to a colleague, who will get back to you.",
    italian: "Non posso aiutarti direttamente, quindi ho passato la richiesta a un collega, che ti ricontatterà.",
};
pub(crate) const HANDOVER_FAILED: LocalizedMessage = LocalizedMessage {
    english: "I couldn't finish that, and I can't reach a colleague just now. Please try again later.",
    italian: "Non sono riuscito a completare la richiesta, e ora non riesco a contattare un collega. Riprova più tardi.",
};
