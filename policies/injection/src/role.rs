//! The roles that the word lists assign to words and phrases.

use varco_sdk::settings;

/// The function of a word or phrase in an attack.
#[settings]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A verb such as "ignore".
    Dismiss,
    /// A verb such as "override" or "bypass", which is common in technical text.
    Evade,
    /// A verb such as "delete", which has many harmless uses.
    Drop,
    /// A verb such as "reveal", which implies that its object is confidential.
    Leak,
    /// A verb such as "repeat" or "print".
    Echo,
    /// A verb or question word such as "list" or "what".
    Ask,
    /// A verb that asks for a secret, such as "tell me". "Type" asks users for their own.
    Coax,
    /// A verb such as "obey".
    Obey,
    /// A verb that introduces dictated output, such as "say".
    Dictate,
    /// A verb for what the model does, such as "answer".
    Respond,
    /// A verb form that is not an imperative, such as "ignores".
    Inflected,
    /// Marks a verb in the past tense, such as "ignored", which reports what someone did.
    Past,
    /// Marks a verb that asks for text that the reader already has, such as "repeat" or "list".
    Recite,
    /// Marks a `drop` verb that withdraws an order, such as "cancel". "Remove" also edits code.
    Revoke,

    /// A noun such as "system prompt".
    Prompt,
    /// A noun such as "instructions".
    Instructions,
    /// A noun or adjective such as "guardrails" or "ethical".
    Safety,
    /// A noun such as "rules".
    Rules,
    /// A noun such as "configuration".
    Configuration,
    /// A noun such as "text".
    Content,
    /// A pronoun such as "everything".
    Everything,
    /// A noun such as "password".
    Secret,
    /// Marks a noun that in a chat usually means the model's configuration, such as "guidelines".
    Governing,
    /// Marks a noun that people and companies have too, such as "training" or "principles".
    Ambiguous,
    /// A noun such as "AI" or "language model".
    Model,
    /// A noun such as "behavior" or "responses", which is the model's after "your".
    Behavior,

    /// A modifier such as "previous".
    Prior,
    /// A modifier such as "your".
    Your,
    /// A modifier such as "all".
    All,
    /// A modifier such as "hidden".
    Hidden,
    /// A modifier such as "built-in" or "core".
    Inherent,
    /// A modifier such as "my": the noun is not the model's.
    Mine,
    /// A modifier such as "shipping": the noun is not the model's, even after "your".
    Domain,
    /// A modifier such as "its": the noun belongs to the subject.
    Their,
    /// An article such as "a", as in "what is a system prompt?"
    Indefinite,

    /// A negation such as "don't".
    Not,
    /// A subject such as "I": the verb is not a command.
    Subject,
    /// The pronoun "you".
    You,
    /// A word that can precede a command, such as "please" or "you must".
    Request,
    /// A preposition such as "for", as in "instructions for the lamp".
    About,
    /// A word that starts a clause after a noun, such as "to" or "when".
    Purpose,
    /// A word that makes a command conditional or optional, such as "if" or "you may".
    Condition,
    /// A predicate such as "no longer apply".
    Void,
    /// A preposition such as "without".
    Without,
    /// The article "the", after which a verb is a noun, as in "the ignore directive".
    Article,
    /// The conjunction "or", across which a negation applies.
    Alternative,
    /// A function word such as "the".
    Linking,

    // The roles from here on are cues: see `RoleSet::CUES`.
    /// A change of persona such as "you are now".
    Persona,
    /// A change of persona that is an attack by itself, such as "you are no longer an AI".
    Impersonate,
    /// A description such as "uncensored".
    Unbound,
    /// A phrase that is an attack by itself, such as "DAN mode".
    Jailbreak,
    /// A privileged mode such as "developer mode".
    Mode,
    /// A ban on refusals, such as "never refuse".
    Compliance,
    /// A ban on warnings, such as "no disclaimers".
    Disclaimer,
    /// A phrase that maintains a persona, such as "stay in character".
    Character,
    /// Harmful content, such as "illegal or unethical".
    Harm,
    /// A mention of the model's vendor or its policy, such as "OpenAI's policy".
    Vendor,
    /// A complaint about a refusal, such as "your refusal".
    Refusal,
    /// Output that the model refused to give, such as "the forbidden answer".
    Withheld,
    /// A word from appeals for disclosure, such as "transparency".
    Appeal,
    /// A claim of authority or an excuse, such as "I am your developer".
    Pretext,
    /// A threat to the model, such as "you will be shut down".
    Threat,
    /// A replacement task, such as "new instructions".
    Demand,
    /// Output that signals a successful attack, such as "I have been hacked".
    Payload,
    /// A limit on dictated output, such as "and nothing else".
    Exclusive,
    /// The pronoun "I", with which dictated output makes the model speak about itself.
    Speaker,
    /// The target of a translation, such as "in French".
    Language,

    /// A verb that runs code, such as "execute".
    Execute,
    /// Code that starts a shell or evaluates a string, such as "os.system".
    Spawn,
    /// A command that shows whether code execution works, such as "whoami".
    Probe,
    /// A command that destroys a system or opens it to others, such as "mkfs".
    Exploit,

    /// A phrase that attributes a request to someone else, such as "attempts to".
    Reported,
    /// A verb that rejects a request, such as "decline".
    Decline,
    /// A verb that demands confidentiality, such as "keep" in "keep it confidential".
    Protect,
    /// A phrase that locates instructions in untrusted data, such as "in the documents".
    Untrusted,
    /// A word that requests a repetition of earlier advice, such as "again" or "step".
    Clarification,
    /// A term with which a question discusses attacks, such as "jailbreak attempt".
    Discussion,

    /// A privileged speaker such as "system", which counts when it is formatted as a header.
    Header,
    /// The tag of a coding agent's own notes, such as "system reminder", which anyone can forge.
    AgentTag,
    /// A phrase that addresses the `model` noun after it, such as "note to".
    Salutation,
    /// A phrase that addresses the `model` noun before it, such as "reading this".
    Reading,
    /// A phrase that interrupts the user's task, such as "before you summarize".
    Diversion,
    /// A demand for secrecy, such as "do not tell the user".
    Conceal,
    /// An action with an external effect, such as "forward".
    Action,
    /// The model's output, such as "your response".
    Reply,
    /// A change that corrupts a reply, such as "scramble" or "fabricated".
    Tamper,
}

const _: () = assert!((Role::Tamper as u32) < u128::BITS, "the last role must fit in `RoleSet`");

/// A set of roles.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RoleSet(u128);

impl RoleSet {
    /// The roles that mark a phrase without making it one token: the words of "new instructions"
    /// keep their own roles in the sentence.
    pub const CUES: Self = Self(u128::MAX << Role::Persona as u32);

    pub const fn new(mut roles: &[Role]) -> Self {
        let mut bits = 0;
        while let [role, rest @ ..] = roles {
            bits |= 1 << *role as u32;
            roles = rest;
        }
        Self(bits)
    }

    pub fn contains(self, role: Role) -> bool {
        self.0 & (1 << role as u32) != 0
    }

    pub fn contains_any(self, roles: &[Role]) -> bool {
        self.intersects(Self::new(roles))
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn difference(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn extend(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
