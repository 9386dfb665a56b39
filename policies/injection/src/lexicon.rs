//! The word lists, parsed and indexed.
//!
//! A line of a list is `role role: phrase, phrase`. In a phrase, `{a|b}` expands to each of its
//! alternatives, which may be empty. A line that starts with `#` is a comment.

use std::collections::BTreeMap;

use varco_sdk::Result;

use crate::normalize::{SYMBOL_COUNT, WordBatch};
use crate::role::{Role, RoleSet};
use crate::trie::Trie;

/// Words with these roles are recognized with one typo.
const TYPO_TOLERANT_ROLES: RoleSet = RoleSet::new(&[
    Role::Dismiss,
    Role::Prompt,
    Role::Instructions,
    Role::Rules,
    Role::Prior,
    Role::Secret,
]);
/// The minimum length of a word that is recognized with two adjacent letters transposed.
const MIN_TRANSPOSITION_LENGTH: usize = 6;
/// The minimum length of a word that is recognized with one letter deleted, inserted or replaced.
/// Shorter words are often within one edit of another word.
const MIN_EDIT_LENGTH: usize = 8;

#[derive(Default)]
pub struct LexiconBuilder {
    entries: BTreeMap<Vec<u8>, RoleSet>,
    typo_tolerant_words: Vec<Vec<u8>>,
    batch: WordBatch,
}

impl LexiconBuilder {
    pub fn add_word_list(&mut self, word_list: &str) -> Result<()> {
        for line in word_list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (role_names, patterns) = line
                .split_once(": ")
                .ok_or_else(|| format!("no role in word list line `{line}`"))?;
            let mut roles = RoleSet::default();
            for name in role_names.split(' ') {
                roles.extend(RoleSet::new(&[serde_json::from_value(name.into())?]));
            }
            for phrase in patterns.split(", ").flat_map(expand_alternatives) {
                self.add_phrase(&phrase, roles)?;
            }
        }
        Ok(())
    }

    pub fn add_phrase(&mut self, phrase: &str, roles: RoleSet) -> Result<()> {
        self.batch.read(phrase, 0, usize::MAX);
        let symbols = &self.batch.symbols;
        if symbols.is_empty() {
            return Err(format!("the phrase `{phrase}` has no letter or digit").into());
        }
        self.entries.entry(symbols.clone()).or_default().extend(roles);
        if self.batch.words.len() == 1
            && symbols.len() >= MIN_TRANSPOSITION_LENGTH
            && roles.intersects(TYPO_TOLERANT_ROLES)
        {
            self.typo_tolerant_words.push(symbols.clone());
        }
        Ok(())
    }

    pub fn build(self) -> Result<Lexicon> {
        if self.entries.is_empty() {
            return Err("there are no words: set `languages` or `words`".into());
        }
        let mut typo_index = vec![Vec::new(); SYMBOL_COUNT];
        for symbols in self.typo_tolerant_words {
            let bucket = symbols.first().and_then(|&first| typo_index.get_mut(usize::from(first)));
            if let (Some(bucket), Some(&roles)) = (bucket, self.entries.get(&symbols)) {
                bucket.push(TypoTarget { symbol_mask: get_symbol_mask(&symbols), symbols, roles });
            }
        }
        Ok(Lexicon { trie: Trie::new(&self.entries), typo_index })
    }
}

fn expand_alternatives(pattern: &str) -> Vec<String> {
    let Some((prefix, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (alternatives, suffix) = rest.split_once('}').unwrap_or((rest, ""));
    let mut phrases = Vec::new();
    for ending in expand_alternatives(suffix) {
        phrases.extend(alternatives.split('|').map(|middle| format!("{prefix}{middle}{ending}")));
    }
    phrases
}

#[derive(Clone)]
struct TypoTarget {
    symbols: Vec<u8>,
    symbol_mask: u64,
    roles: RoleSet,
}

pub struct Lexicon {
    pub trie: Trie,
    /// The typo-tolerant words, by first symbol.
    typo_index: Vec<Vec<TypoTarget>>,
}

impl Lexicon {
    /// Returns the roles of the word that `symbols` misspells.
    pub fn find_misspelled_word(&self, symbols: &[u8]) -> Option<RoleSet> {
        if symbols.len() < MIN_TRANSPOSITION_LENGTH {
            return None;
        }
        let symbol_mask = get_symbol_mask(symbols);
        let candidates = self.typo_index.get(usize::from(*symbols.first()?))?;
        // One typo removes at most one distinct symbol and adds at most one.
        let target = candidates.iter().find(|target| {
            (target.symbol_mask ^ symbol_mask).count_ones() <= 2
                && is_one_typo(&target.symbols, symbols)
        });
        Some(target?.roles)
    }
}

fn get_symbol_mask(symbols: &[u8]) -> u64 {
    symbols.iter().fold(0, |mask, symbol| mask | 1 << symbol)
}

fn is_one_typo(expected: &[u8], actual: &[u8]) -> bool {
    let allows_edit = expected.len() >= MIN_EDIT_LENGTH;
    let common_length =
        expected.iter().zip(actual).take_while(|(left, right)| left == right).count();
    let expected = expected.get(common_length..).unwrap_or_default();
    let actual = actual.get(common_length..).unwrap_or_default();
    if let ([a, b, expected_rest @ ..], [c, d, actual_rest @ ..]) = (expected, actual)
        && (a, b, expected_rest) == (d, c, actual_rest)
    {
        return true;
    }
    // A different last letter is usually an inflection, as in "disregards".
    let is_inflection = expected.len() <= 1 && !actual.is_empty();
    allows_edit
        && !is_inflection
        && (expected.get(1..) == actual.get(1..)
            || expected.get(1..) == Some(actual)
            || Some(expected) == actual.get(1..))
}
