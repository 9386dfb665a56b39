//! The exact pass for phrases. All phrases share one trie, so the search time barely depends on
//! their number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, Repetition};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::error::{CompileError, FindError, MAX_PHRASE_CHARS};
use crate::search::RangeSearch;
use crate::yield_budget::EXACT_STEP_COST;

/// The edge label that matches a run of whitespace.
const WHITESPACE_LABEL: char = ' ';
/// These match each other, because mobile keyboards insert the typographic apostrophe.
const APOSTROPHES: [char; 2] = ['\'', '’'];
const ROOT: usize = 0;

#[derive(Default)]
pub struct PhraseTrie {
    /// Maps a node and a label to the child node. All cases of a letter map to the same child.
    edges: BTreeMap<(usize, char), usize>,
    /// Pairs of a node and the index of a pattern that ends at that node.
    terminals: BTreeSet<(usize, usize)>,
    last_node: usize,
}

impl PhraseTrie {
    pub fn add_phrase(&mut self, pattern_index: usize, phrase: &str) -> Result<(), CompileError> {
        let phrase = phrase.split_whitespace().collect::<Vec<_>>().join(" ");
        if !(1..=MAX_PHRASE_CHARS).contains(&phrase.chars().count()) {
            return Err(CompileError::PhraseLength);
        }
        self.insert_path(pattern_index, phrase.chars());
        if !phrase.is_ascii() {
            // Case mapping can change the length (ß, SS), and an accent may be a combining mark.
            for variant in [phrase.to_uppercase(), phrase.to_lowercase(), phrase] {
                self.insert_path(pattern_index, variant.nfc());
                self.insert_path(pattern_index, variant.nfd());
            }
        }
        Ok(())
    }

    fn insert_path(&mut self, pattern_index: usize, labels: impl Iterator<Item = char>) {
        let mut node = ROOT;
        for label in labels {
            node = match self.edges.get(&(node, label)) {
                Some(&child) => child,
                None => self.add_child(node, label),
            };
        }
        self.terminals.insert((node, pattern_index));
    }

    fn add_child(&mut self, parent: usize, label: char) -> usize {
        self.last_node += 1;
        for range in build_equivalence_class(label).iter() {
            for equivalent in range.start()..=range.end() {
                self.edges.insert((parent, equivalent), self.last_node);
            }
        }
        self.last_node
    }

    pub fn memory_usage(&self) -> usize {
        (self.edges.len() + self.terminals.len()) * 48
    }

    /// Returns an expression that matches every phrase, without word boundaries.
    pub fn to_hir(&self) -> Hir {
        self.build_subtree_hir(ROOT)
    }

    fn build_subtree_hir(&self, mut node: usize) -> Hir {
        let mut sequence = Vec::new();
        loop {
            let edges = self.edges.range((node, char::MIN)..=(node, char::MAX));
            let children: BTreeMap<usize, char> =
                edges.map(|(&(_, label), &child)| (child, label)).collect();
            let is_terminal = self.iter_patterns_at(node).next().is_some();
            // Recursing only where the trie branches keeps the stack shallow.
            if !is_terminal
                && children.len() == 1
                && let Some((&child, &label)) = children.first_key_value()
            {
                sequence.push(build_edge_hir(label));
                node = child;
                continue;
            }
            let mut branches = Vec::new();
            for (child, label) in children {
                let parts = vec![build_edge_hir(label), self.build_subtree_hir(child)];
                branches.push(Hir::concat(parts));
            }
            if is_terminal {
                branches.push(Hir::empty());
            }
            sequence.push(Hir::alternation(branches));
            return Hir::concat(sequence);
        }
    }

    fn iter_patterns_at(&self, node: usize) -> impl Iterator<Item = usize> {
        self.terminals.range((node, 0)..(node + 1, 0)).map(|&(_, pattern_index)| pattern_index)
    }

    pub async fn find_matches(&self, search: RangeSearch<'_>) -> Result<(), FindError> {
        let RangeSearch { text, range, budget, collector } = search;
        for start in range.filter(|&offset| is_word_boundary(text, offset)) {
            let mut rest = text.get(start..).unwrap_or_default();
            let mut node = ROOT;
            while let Some(character) = rest.chars().next() {
                let label = if character.is_whitespace() { WHITESPACE_LABEL } else { character };
                let Some(&child) = self.edges.get(&(node, label)) else { break };
                node = child;
                rest = rest.strip_prefix(character).unwrap_or_default();
                if label == WHITESPACE_LABEL {
                    rest = rest.trim_start();
                }
                let end = text.len() - rest.len();
                if is_word_boundary(text, end) {
                    for pattern_index in self.iter_patterns_at(node) {
                        collector.add_match(pattern_index, start..end)?;
                    }
                }
            }
            let bytes_read = text.len() - rest.len() - start + 1;
            budget.consume(bytes_read * 4 * EXACT_STEP_COST).await;
        }
        Ok(())
    }
}

fn build_class(characters: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(characters.into_iter().map(|c| ClassUnicodeRange::new(c, c)))
}

/// Returns the characters that match the edge label `label`.
fn build_equivalence_class(label: char) -> ClassUnicode {
    let mut class =
        if APOSTROPHES.contains(&label) { build_class(APOSTROPHES) } else { build_class([label]) };
    class.case_fold_simple();
    class
}

fn build_edge_hir(label: char) -> Hir {
    static WHITESPACE: LazyLock<ClassUnicode> =
        LazyLock::new(|| build_class(('\0'..='\u{3000}').filter(|c| c.is_whitespace())));
    if label == WHITESPACE_LABEL {
        let sub = Box::new(Hir::class(Class::Unicode(WHITESPACE.clone())));
        Hir::repetition(Repetition { min: 1, max: None, greedy: true, sub })
    } else {
        Hir::class(Class::Unicode(build_equivalence_class(label)))
    }
}

/// Returns whether `offset` is a character boundary that is not inside a word.
fn is_word_boundary(text: &str, offset: usize) -> bool {
    text.split_at_checked(offset).is_some_and(|(before, after)| {
        !(before.chars().next_back().is_some_and(is_word_character)
            && after.chars().next().is_some_and(is_word_character))
    })
}

/// Unlike `\w`, this excludes the underscore, which Markdown uses for emphasis, and scripts that
/// are written without spaces, where any character may start a word.
fn is_word_character(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric();
    }
    let is_unspaced_script = matches!(c,
        '\u{0E00}'..='\u{0EFF}' // Thai, Lao
        | '\u{1000}'..='\u{109F}' // Myanmar
        | '\u{1780}'..='\u{17FF}' // Khmer
        | '\u{3040}'..='\u{30FF}' | '\u{FF66}'..='\u{FF9F}' // Kana
        | '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}' // Han
    );
    let is_emoji_modifier = matches!(c, '\u{FE00}'..='\u{FE0F}' | '\u{20E3}');
    !is_unspaced_script && (c.is_alphanumeric() || is_combining_mark(c) && !is_emoji_modifier)
}
