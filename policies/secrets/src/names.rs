//! Decides whether a label names a secret, and of which class.

use varco_sdk::Result;
use varco_sdk::fields::split_identifier;
use varco_sdk::text::any_of;

use crate::data::{WordSet, read_list};

const NAMES_FILE: &str = include_str!("../data/names.txt");
const MODIFIERS_FILE: &str = include_str!("../data/name_modifiers.txt");
/// The lists of `data/names.txt`.
const CLASSES: [(&str, NameClass); 6] = [
    ("password", NameClass::Password),
    ("credential", NameClass::Credential),
    ("secret", NameClass::Secret),
    ("abbreviation", NameClass::Abbreviation),
    ("token", NameClass::Token),
    ("key", NameClass::Key),
];
/// The header names that are detected regardless of the `names` setting.
const HEADERS: [(&str, NameClass); 2] =
    [("authorization", NameClass::Authorization), ("cookie", NameClass::Cookie)];
/// The minimum length of a name that matches as a word's suffix: `PGPASSWORD`, but not `monkey`.
const MIN_SUFFIX_NAME_BYTES: usize = 5;
/// The maximum length of a label. Longer text is treated as a sentence.
pub const MAX_LABEL_BYTES: usize = 96;

/// The class of a name, which determines the values that are accepted as secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameClass {
    /// The value may be ordinary words.
    Password,
    /// The value may be one word, but not a phrase or an identifier.
    Credential,
    /// Like `Credential`, but excludes a value that may be the name of a stored secret.
    Secret,
    /// A password's name that has other meanings, such as `pass`.
    Abbreviation,
    /// The value must be random, or mix letters and digits.
    Token,
    /// The value must be random, and another word must precede the name.
    Key,
    /// The value is a scheme and credentials.
    Authorization,
    /// The value is a list of cookies.
    Cookie,
}

struct Name {
    /// The configured name, in lowercase.
    spelling: String,
    /// The name's lowercase words, concatenated.
    letters: String,
    last_letter: Option<char>,
    class: NameClass,
}

impl Name {
    fn new(spelling: &str, class: NameClass) -> Self {
        let letters = extract_letters(spelling);
        Self {
            spelling: spelling.to_lowercase(),
            last_letter: letters.chars().next_back(),
            letters,
            class,
        }
    }
}

/// The configured names.
pub struct Names {
    /// Longest first, so that `api key` is preferred to `key`.
    names: Vec<Name>,
    excluded_prefixes: WordSet,
    excluded_password_prefixes: WordSet,
    neutral_suffixes: WordSet,
    excluded_suffixes: WordSet,
}

fn list_built_in_names() -> impl Iterator<Item = (&'static str, NameClass)> {
    CLASSES.into_iter().flat_map(|(list_name, class)| {
        read_list(NAMES_FILE, list_name)
            .flat_map(|row| row.split(", "))
            .map(move |name| (name, class))
    })
}

/// The default of the `names` setting.
pub fn list_default_names() -> Vec<String> {
    list_built_in_names().map(|(name, _)| name.into()).collect()
}

impl Names {
    /// Builds the list from `configured`. A name that is not built in has the class `Password`.
    pub fn new(configured: &[String]) -> Result<Self> {
        let built_in: Vec<_> =
            list_built_in_names().map(|(name, class)| (extract_letters(name), class)).collect();
        let mut names = Vec::new();
        for spelling in configured.iter().filter(|spelling| !spelling.is_empty()) {
            let letters = extract_letters(spelling);
            if letters.is_empty() {
                return Err(
                    format!("`names` has `{spelling}`, which contains no letter or digit").into()
                );
            }
            let known = built_in.iter().find(|(known_letters, _)| *known_letters == letters);
            let class = known.map_or(NameClass::Password, |&(_, class)| class);
            names.push(Name::new(spelling, class));
        }
        for (header, class) in HEADERS {
            names.push(Name::new(header, class));
        }
        names.sort_by_key(|name| std::cmp::Reverse(name.letters.len()));
        Ok(Self {
            names,
            excluded_prefixes: WordSet::load(MODIFIERS_FILE, &["excluded_prefixes"]),
            excluded_password_prefixes: WordSet::load(
                MODIFIERS_FILE,
                &["excluded_password_prefixes"],
            ),
            neutral_suffixes: WordSet::load(MODIFIERS_FILE, &["neutral_suffixes"]),
            excluded_suffixes: WordSet::load(MODIFIERS_FILE, &["excluded_suffixes"]),
        })
    }

    /// Builds a small set of literal regexes, one of which matches in the last word of each name.
    /// The host matches literals fastest.
    pub fn build_stem_regexes(&self) -> Vec<String> {
        let mut stems: Vec<&str> = Vec::new();
        for name in self.names.iter().rev() {
            let last_word = name.spelling.rsplit([' ', '_', '-']).next().unwrap_or_default();
            if !stems.iter().any(|stem| last_word.contains(stem)) {
                stems.push(&name.spelling);
            }
        }
        stems.into_iter().map(build_name_regex).collect()
    }

    /// A regex for the names whose class satisfies `is_selected`.
    pub fn build_regex(&self, is_selected: impl Fn(NameClass) -> bool) -> Option<String> {
        let selected = self.names.iter().filter(|name| is_selected(name.class));
        let regexes: Vec<_> = selected.map(|name| build_name_regex(&name.spelling)).collect();
        (!regexes.is_empty()).then(|| format!("(?:{})", regexes.join("|")))
    }

    /// The class of `label`, which is an identifier or a few words.
    pub fn classify(&self, label: &str) -> Option<NameClass> {
        // `Service::ApiKey` is a type, and `[SECRET]` is this policy's replacement.
        if label.len() > MAX_LABEL_BYTES || label.contains("::") || label.contains("[SECRET") {
            return None;
        }
        let words: Vec<_> = split_identifier(label).collect();
        let mut has_unknown_suffix = false;
        for (index, word) in words.iter().enumerate().rev() {
            if let Some((class, prefix)) = self.find_name(words.get(..=index)?) {
                return self.apply_modifiers(class, prefix, has_unknown_suffix);
            }
            if self.excluded_suffixes.contains(word) {
                return None;
            }
            has_unknown_suffix |= !is_number(word) && !self.neutral_suffixes.contains(word);
        }
        None
    }

    /// The class of the longest name that `words` end with, and the word before that name.
    fn find_name<'a>(&self, words: &[&'a str]) -> Option<(NameClass, &'a str)> {
        let last_letter = words.last()?.chars().next_back().map(fold_case);
        for name in self.names.iter().filter(|name| name.last_letter == last_letter) {
            if let Some(prefix) = strip_name(words, &name.letters) {
                return Some((name.class, prefix));
            }
        }
        None
    }

    fn apply_modifiers(
        &self,
        class: NameClass,
        prefix: &str,
        has_unknown_suffix: bool,
    ) -> Option<NameClass> {
        let excluded_prefixes = match class {
            NameClass::Abbreviation | NameClass::Token | NameClass::Key => &self.excluded_prefixes,
            _ => &self.excluded_password_prefixes,
        };
        if excluded_prefixes.contains(prefix) {
            return None;
        }
        match class {
            _ if !has_unknown_suffix => Some(class),
            NameClass::Password => Some(NameClass::Token),
            NameClass::Credential | NameClass::Secret | NameClass::Token => Some(NameClass::Key),
            _ => None,
        }
    }
}

fn build_name_regex(spelling: &str) -> String {
    let words: Vec<_> = spelling.split([' ', '_', '-']).map(|word| any_of([word])).collect();
    // Unicode case folding adds the Kelvin sign to `k`, and so states to the DFA.
    let flags = if spelling.is_ascii() { "i-u" } else { "i" };
    format!("(?{flags}:{})", words.join("(?u:[ _-])?"))
}

/// The word before `letters`, if `words` end with them.
fn strip_name<'a>(words: &[&'a str], letters: &str) -> Option<&'a str> {
    let mut expected = letters.chars();
    for word in words.iter().rev() {
        if expected.as_str().is_empty() && is_number(word) {
            continue;
        }
        let mut actual = word.chars();
        while !actual.as_str().is_empty() {
            let Some(letter) = expected.next_back() else {
                let is_whole_word = actual.as_str().len() == word.len();
                return (is_whole_word || letters.len() >= MIN_SUFFIX_NAME_BYTES)
                    .then_some(actual.as_str());
            };
            if actual.next_back().map(fold_case) != Some(letter) {
                return None;
            }
        }
    }
    expected.as_str().is_empty().then_some("")
}

fn fold_case(c: char) -> char {
    if c.is_ascii() { c.to_ascii_lowercase() } else { c.to_lowercase().next().unwrap_or(c) }
}

/// The letters and digits of `name`, in lowercase.
fn extract_letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).map(fold_case).collect()
}

fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric)
}
