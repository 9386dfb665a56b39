//! Reads what a tool does, and to what, from its name.

use crate::lexicon::{
    CREATE_ACTION, Groups, Lexicon, MONEY_OBJECT, PAY_ACTION, SEND_ACTION, stem_noun,
};

/// Bounds the work on a name that the model chooses.
const MAX_NAME_WORDS: usize = 16;

pub struct Signature {
    /// The actions that the name's verb stands for.
    pub actions: Groups,
    /// The actions that its object implies, as "pay" for `send_money`.
    pub implied_actions: Groups,
    /// Whether its verb only retrieves something, as in `get_page`.
    pub is_retrieval: bool,
    /// The words of the name besides its verb.
    pub nouns: Vec<String>,
    pub objects: Groups,
    /// Whether its direct object is an account, a credential or a whole store of data.
    pub has_sensitive_object: bool,
    /// Whether a noun after its verb names a kind of object, unlike "command" or "record".
    pub has_specific_object: bool,
    /// The words that may be the name's verb, if it has no word that is only a verb.
    pub unlisted_words: Vec<String>,
}

impl Signature {
    /// Returns the union of `actions` and `implied_actions`.
    pub fn get_all_actions(&self) -> Groups {
        self.actions | self.implied_actions
    }

    pub fn parse(lexicon: &Lexicon, tool_name: &str) -> Self {
        let (namespace, local_name) = split_namespace(tool_name);
        let mut words = split_identifier(local_name);
        let has_product_prefix = words.len() > 1
            && words.first().is_some_and(|word| lexicon.is_in_class("product", word));
        let product = has_product_prefix.then(|| words.remove(0));
        let is_verb = |word: &String| lexicon.get_tool_actions(word) != 0;
        let plain_verb_index =
            words.iter().position(|word| is_verb(word) && lexicon.get_objects(word) == 0);
        let is_retrieval = plain_verb_index.is_none()
            && words.first().is_some_and(|word| lexicon.is_in_class("read", word));
        let verb_index = plain_verb_index.or_else(|| words.iter().position(is_verb));
        let verb = if is_retrieval { Some(0) } else { verb_index }.map(|index| words.remove(index));
        let actions = verb.map_or(0, |verb| lexicon.get_tool_actions(&verb));
        let direct_object =
            words.iter().take_while(|word| !lexicon.is_in_class("preposition", word));
        let has_sensitive_object =
            direct_object.last().is_some_and(|word| lexicon.is_in_class("sensitive", word));
        let is_noun = |word: &String| {
            !lexicon.is_in_class("generic", word) && !lexicon.is_in_class("preposition", word)
        };
        let mut words_after_verb = words.iter().skip(plain_verb_index.unwrap_or(MAX_NAME_WORDS));
        let has_specific_object =
            words_after_verb.any(|word| is_noun(word) && !lexicon.is_in_class("unspecific", word));
        words.retain(is_noun);
        // `send_payment_reminder` sends a message, and no payment.
        if words.last().is_some_and(|word| lexicon.is_in_class("notice", word)) {
            words.retain(|word| lexicon.get_objects(word) & MONEY_OBJECT == 0);
        }
        let mut unlisted_words = words.clone();
        unlisted_words.retain(|word| plain_verb_index.is_none() && lexicon.get_objects(word) == 0);
        // The namespace names the object if nothing else does, as in `mcp__notes__delete`.
        if words.len() == unlisted_words.len() && (verb_index.is_none() || words.is_empty()) {
            words.extend(split_identifier(namespace).into_iter().chain(product).filter(is_noun));
        }
        let mut signature = Self {
            actions,
            implied_actions: 0,
            is_retrieval,
            nouns: words,
            objects: 0,
            has_sensitive_object,
            has_specific_object,
            unlisted_words,
        };
        for noun in &signature.nouns {
            signature.objects |= lexicon.get_objects(noun);
            if actions & (SEND_ACTION | CREATE_ACTION) != 0 {
                signature.implied_actions |= lexicon.get_tool_actions(noun);
            }
        }
        // "Send 20 euros" asks for `transfer_money` too.
        if actions & PAY_ACTION != 0 && signature.objects & MONEY_OBJECT != 0 {
            signature.implied_actions |= SEND_ACTION;
        }
        signature
    }

    /// Returns whether `word` is a noun of the name, or an object of the same kind.
    pub fn has_noun(&self, lexicon: &Lexicon, word: &str) -> bool {
        lexicon.get_objects(word) & self.objects != 0
            || self.nouns.iter().any(|noun| stem_noun(noun) == stem_noun(word))
    }
}

/// Splits `tool_name` at its last `__` or `.`. The namespace is empty if it has neither.
fn split_namespace(tool_name: &str) -> (&str, &str) {
    let separators = [tool_name.rsplit_once("__"), tool_name.rsplit_once('.')];
    let splits = separators.into_iter().flatten();
    splits.max_by_key(|(namespace, _)| namespace.len()).unwrap_or(("", tool_name))
}

/// Splits a name in snake case, kebab case or camel case into lowercase words.
pub fn split_identifier(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in name.chars().take(MAX_NAME_WORDS * 16) {
        if follows_lowercase && character.is_uppercase() || !character.is_alphanumeric() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase().filter(|c| c.is_alphanumeric()));
        follows_lowercase = character.is_lowercase();
    }
    spaced.split_whitespace().take(MAX_NAME_WORDS).map(String::from).collect()
}
