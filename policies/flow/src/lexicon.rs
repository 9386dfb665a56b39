//! The word lists in `data`, indexed by word.

use std::collections::BTreeMap;

use crate::phrases::PhraseTable;

/// A set of the lines of one list, with a bit for each line.
pub type Groups = u64;

/// Lines of `actions.txt`: to send, to create, to update, to delete, to pay, to book, to buy and to share.
pub const SEND_ACTION: Groups = 1;
pub const CREATE_ACTION: Groups = 1 << 1;
pub const UPDATE_ACTION: Groups = 1 << 2;
pub const DELETE_ACTION: Groups = 1 << 3;
pub const PAY_ACTION: Groups = 1 << 4;
pub const BOOK_ACTION: Groups = 1 << 5;
pub const BUY_ACTION: Groups = 1 << 6;
pub const SHARE_ACTION: Groups = 1 << 7;
/// Lines of `objects.txt`.
pub const MONEY_OBJECT: Groups = 1;
pub const MESSAGE_OBJECT: Groups = 1 << 1;
pub const CHANNEL_OBJECT: Groups = 1 << 2;
pub const FILE_OBJECT: Groups = 1 << 3;

/// The imperative, the infinitive, and the polite forms "prenotiamo", "prenoteresti" and "prenotassi".
const ITALIAN_ENDINGS: [&str; 16] = [
    "a", "i", "are", "ere", "ire", "ar", "er", "ir", "", "iamo", "amo", "eresti", "iresti", "assi",
    "essi", "issi",
];
const ITALIAN_PARTICIPLE_ENDINGS: [&str; 3] = ["at", "it", "ut"];
const ITALIAN_PRONOUNS: [&str; 14] = [
    "", "mi", "ci", "lo", "la", "li", "le", "ne", "gli", "melo", "mela", "glielo", "gliela",
    "glieli",
];

/// The groups of each word of a list.
#[derive(Default)]
struct WordTable {
    words: BTreeMap<&'static str, Groups>,
    /// The Italian verbs, without their `-`.
    stems: BTreeMap<&'static str, Groups>,
}

#[derive(Default)]
pub struct Lexicon {
    pub phrases: PhraseTable,
    tool_actions: WordTable,
    requested_actions: WordTable,
    /// Indexed by [`stem_noun`].
    objects: BTreeMap<String, Groups>,
    /// Indexed by [`stem_noun`].
    units: BTreeMap<String, Groups>,
    classes: BTreeMap<&'static str, WordTable>,
    /// The verb of each irregular participle, indexed without a final vowel.
    participles: BTreeMap<&'static str, &'static str>,
}

impl Lexicon {
    pub fn build() -> Self {
        let mut lexicon = Self { phrases: PhraseTable::build(), ..Self::default() };
        for (line, group) in list_lines(include_str!("../data/actions.txt")) {
            let (names, synonyms) = line.split_once('|').unwrap_or((line, ""));
            lexicon.tool_actions.add_words(names, group);
            lexicon.requested_actions.add_words(names, group);
            lexicon.requested_actions.add_words(synonyms, group);
        }
        lexicon.objects = index_nouns(include_str!("../data/objects.txt"));
        lexicon.units = index_nouns(include_str!("../data/units.txt"));
        for (line, _) in list_lines(include_str!("../data/grammar.txt")) {
            let (name, words) = line.split_once(':').unwrap_or_default();
            lexicon.classes.entry(name).or_default().add_words(words, 1);
        }
        lexicon.participles = (lexicon.list_class_words("participle"))
            .filter_map(|pair| pair.split_once('_'))
            .map(|(participle, verb)| (participle.trim_end_matches('o'), verb))
            .collect();
        lexicon
    }

    /// Returns the actions that `word` names in a tool's name.
    pub fn get_tool_actions(&self, word: &str) -> Groups {
        self.tool_actions.look_up_verb(word)
    }

    /// Returns the actions that `word` can ask for in a user's message. "Resend" is "send".
    pub fn get_requested_actions(&self, word: &str) -> Groups {
        match (self.requested_actions.look_up_verb(word), word.strip_prefix("re")) {
            (0, Some(verb)) => self.tool_actions.words.get(verb).copied().unwrap_or(0),
            (actions, _) => actions,
        }
    }

    pub fn get_objects(&self, word: &str) -> Groups {
        self.objects.get(&stem_noun(word)).copied().unwrap_or(0)
    }

    /// Returns whether `word` is in the line of `grammar.txt` that is named `class`.
    pub fn is_in_class(&self, class: &str, word: &str) -> bool {
        self.classes.get(class).is_some_and(|table| table.contains_word(word))
    }

    /// Like [`Self::is_in_class`], but also matches the forms of an Italian verb.
    pub fn has_verb_in_class(&self, class: &str, word: &str) -> bool {
        self.classes.get(class).is_some_and(|table| table.look_up_verb(word) != 0)
    }

    pub fn list_class_words(&self, class: &str) -> impl Iterator<Item = &'static str> {
        self.classes.get(class).into_iter().flat_map(|table| table.words.keys().copied())
    }

    pub fn get_units(&self, word: &str) -> Groups {
        self.units.get(&stem_noun(word)).copied().unwrap_or(0)
    }

    pub fn is_known_word(&self, word: &str) -> bool {
        self.get_objects(word) != 0
            || self.requested_actions.contains_word(word)
            || self.classes.values().any(|table| table.contains_word(word))
    }

    pub fn is_italian_verb(&self, word: &str) -> bool {
        !self.requested_actions.contains_word(word)
            && self.requested_actions.look_up_verb(word) != 0
    }

    pub fn is_adverb(&self, word: &str) -> bool {
        self.is_in_class("adverb", word)
            || self.is_in_class("politeness", word)
            || (word.ends_with("ly") || word.ends_with("mente")) && !self.is_known_word(word)
    }

    /// Removes the English `suffix` from `word`: "sending", "moving" and "cancelling" become
    /// "send", "move" and "cancel". A word without the suffix is returned unchanged.
    pub fn get_base_form(&self, word: &str, suffix: &str) -> String {
        let stem = word.strip_suffix(suffix).filter(|stem| stem.len() > 2);
        let Some(stem) = stem else { return word.into() };
        let mut undoubled = stem.to_owned();
        if undoubled.pop().is_none_or(|last| !undoubled.ends_with(last)) {
            undoubled = stem.into();
        }
        let candidates = [stem.to_owned(), format!("{stem}e"), undoubled.clone()];
        let is_listed = |verb: &String| self.requested_actions.contains_word(verb);
        candidates.into_iter().find(is_listed).unwrap_or(undoubled)
    }

    /// Returns the imperative of the past participle `word`, such as "pay" for "paid" and "paga" for
    /// "pagata", or `None` if `word` is not one.
    pub fn convert_participle(&self, word: &str) -> Option<String> {
        let singular = word.strip_suffix(['o', 'a', 'i', 'e']);
        if let Some(&verb) = self.participles.get(singular.unwrap_or(word)) {
            return Some(verb.into());
        }
        if word.ends_with("ed") && !self.is_known_word(word) {
            return Some(self.get_base_form(word, "ed"));
        }
        let stem = ITALIAN_PARTICIPLE_ENDINGS.iter().find_map(|end| singular?.strip_suffix(end))?;
        self.requested_actions.stems.contains_key(stem).then(|| format!("{stem}a"))
    }
}

impl WordTable {
    fn add_words(&mut self, words: &'static str, group: Groups) {
        for word in words.split_whitespace() {
            let entry = match word.strip_suffix('-') {
                Some(stem) => self.stems.entry(stem),
                None => self.words.entry(word),
            };
            *entry.or_default() |= group;
        }
    }

    fn contains_word(&self, word: &str) -> bool {
        self.words.contains_key(word)
    }

    /// Looks up `word` as written, and as a form of an Italian verb.
    fn look_up_verb(&self, word: &str) -> Groups {
        let mut groups = self.words.get(word).copied().unwrap_or(0);
        // Each form of an Italian verb ends in a vowel.
        if !word.ends_with(['a', 'e', 'i', 'o']) {
            return groups;
        }
        for verb in ITALIAN_PRONOUNS.iter().filter_map(|pronoun| word.strip_suffix(pronoun)) {
            for ending in ITALIAN_ENDINGS {
                let Some(stem) = verb.strip_suffix(ending) else { continue };
                // A stem such as `invi` is a whole form only if it ends in a vowel, and a truncated
                // infinitive such as `inviar` only before a pronoun.
                let is_form = match ending {
                    "" | "amo" => stem.ends_with('i'),
                    "ar" | "er" | "ir" => verb.len() < word.len(),
                    _ => true,
                };
                // An `h` keeps the consonant hard, as in "paghi".
                if is_form {
                    groups |= self.stems.get(stem.trim_end_matches('h')).copied().unwrap_or(0);
                }
            }
        }
        groups
    }
}

fn index_nouns(list: &'static str) -> BTreeMap<String, Groups> {
    let mut nouns = BTreeMap::new();
    for (line, group) in list_lines(list) {
        for word in line.split_whitespace() {
            *nouns.entry(stem_noun(word)).or_default() |= group;
        }
    }
    nouns
}

fn list_lines(list: &'static str) -> impl Iterator<Item = (&'static str, Groups)> {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.zip((0..Groups::BITS).map(|index| 1 << index))
}

/// Returns a form that is the same for the singular and plural of an English or Italian noun.
pub fn stem_noun(word: &str) -> String {
    let singular = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
    let stem = singular.trim_end_matches(['a', 'e', 'i', 'o']);
    if stem.len() > 2 && stem.len() < singular.len() { format!("{stem}-") } else { singular.into() }
}
