//! Splits text into words of normalized symbols, so that matching ignores case, accents, leetspeak
//! digits and homoglyphs.

use std::ops::Range;

use crate::folding::{FoldingCache, NO_LETTER};
use crate::markup::measure_formatting_tag;

/// The number of symbols: 26 ASCII letters, then 16 nibbles that encode other letters.
pub const SYMBOL_COUNT: usize = 42;
const FIRST_NIBBLE_SYMBOL: u8 = 26;
const NO_SYMBOL: u8 = u8::MAX;
/// A longer word is split, which bounds the memory that a batch of words needs.
const MAX_WORD_SYMBOLS: usize = 256;

const GREEK_AND_CYRILLIC: Range<char> = '\u{370}'..'\u{530}';

/// The symbol of each ASCII character. `l`, `i` and `1` are confusable, so they share a symbol.
static ASCII_SYMBOLS: [u8; 128] = {
    let mut table = [NO_SYMBOL; 128];
    let mut remaining: &mut [u8] = &mut table;
    let mut byte = 0_u8;
    while let [symbol, rest @ ..] = remaining {
        *symbol = match byte.to_ascii_lowercase() {
            b'0' => b'o' - b'a',
            b'1' | b'l' => b'i' - b'a',
            b'2' => b'z' - b'a',
            b'3' => b'e' - b'a',
            b'4' => 0,
            b'5' => b's' - b'a',
            b'6' | b'9' => b'g' - b'a',
            b'7' => b't' - b'a',
            b'8' => 1,
            letter @ b'a'..=b'z' => letter - b'a',
            _ => NO_SYMBOL,
        };
        remaining = rest;
        byte += 1;
    }
    table
};

/// The separator between a word and the previous word, in ascending order of strength.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Boundary {
    #[default]
    Space,
    Hyphen,
    Line,
    Clause,
    Quote,
    Sentence,
}

pub struct Word {
    /// The range in [`WordBatch::symbols`].
    pub symbols: Range<usize>,
    /// The byte range in the text.
    pub span: Range<usize>,
    pub boundary: Boundary,
    /// Whether punctuation marks the word as code, as in `a_b`, `a.b` or `a(`.
    pub is_identifier: bool,
    /// Whether the word has a Greek or Cyrillic homoglyph of a Latin letter.
    pub has_homoglyph: bool,
}

/// Consecutive words of a text. The buffers are reused from batch to batch.
#[derive(Default)]
pub struct WordBatch {
    /// The symbols of all words, without separators.
    pub symbols: Vec<u8>,
    pub words: Vec<Word>,
    folding_cache: FoldingCache,
    is_in_word: bool,
    next_boundary: Boundary,
    is_next_identifier: bool,
}

impl WordBatch {
    /// Replaces the batch with about `max_words` words from byte offset `start` of `text`. Returns
    /// whether the end of `text` was reached.
    pub fn read(&mut self, text: &str, start: usize, max_words: usize) -> bool {
        self.symbols.clear();
        self.words.clear();
        self.is_in_word = false;
        self.is_next_identifier = false;
        self.next_boundary = Boundary::Sentence;
        let mut offset = start;
        while let Some(remaining @ [byte, following @ ..]) = text.as_bytes().get(offset..) {
            if self.words.len() >= max_words {
                return false;
            }
            if byte.is_ascii_alphanumeric() {
                offset += self.push_ascii_run(remaining, offset);
            } else if *byte == b' ' {
                self.is_in_word = false;
                offset += 1;
            } else if *byte == b'<'
                && let Some(length) = measure_formatting_tag(text, offset)
            {
                self.is_in_word = false;
                offset += length;
            } else if byte.is_ascii() {
                self.push_punctuation(*byte, following.first().copied().unwrap_or(b' '), offset);
                offset += 1;
            } else if let Some(character) = text.get(offset..).and_then(|rest| rest.chars().next())
            {
                self.push_non_ascii(character, offset..offset + character.len_utf8());
                offset += character.len_utf8();
            } else {
                break;
            }
        }
        true
    }

    pub fn get_symbols(&self, range: Range<usize>) -> &[u8] {
        self.symbols.get(range).unwrap_or_default()
    }

    /// Appends the letters and digits that `bytes` starts with, and returns their count.
    fn push_ascii_run(&mut self, bytes: &[u8], offset: usize) -> usize {
        let start = self.symbols.len();
        for &byte in bytes.get(..MAX_WORD_SYMBOLS).unwrap_or(bytes) {
            match ASCII_SYMBOLS.get(usize::from(byte)) {
                Some(&symbol) if symbol != NO_SYMBOL => self.symbols.push(symbol),
                _ => break,
            }
        }
        let length = self.symbols.len() - start;
        self.extend_word(start, offset..offset + length);
        length
    }

    fn push_punctuation(&mut self, byte: u8, next: u8, offset: usize) {
        if matches!(byte, b'@' | b'$') && next.is_ascii_alphabetic() {
            return self.push_letter(if byte == b'@' { 'a' } else { 's' }, offset..offset + 1);
        }
        let follows_word = std::mem::take(&mut self.is_in_word);
        let joins_words = follows_word && next.is_ascii_alphanumeric();
        let is_identifier_join = joins_words && matches!(byte, b'_' | b'.' | b'/');
        if (is_identifier_join || follows_word && matches!(byte, b'(' | b'='))
            && let Some(word) = self.words.last_mut()
        {
            word.is_identifier = true;
        }
        // In "Thanks.Now do this" the period ends a sentence.
        let is_missing_space = byte == b'.' && next.is_ascii_uppercase();
        self.is_next_identifier = is_identifier_join && !is_missing_space;
        self.raise_boundary(match byte {
            b'.' | b'!' | b'?' | b';' if !joins_words || is_missing_space => Boundary::Sentence,
            b'\n' if matches!(next, b'\n' | b'\r') => Boundary::Sentence,
            b'\n' => Boundary::Line,
            b'"' | b'\'' | b'`' if !follows_word => Boundary::Quote,
            b'-' if joins_words => Boundary::Hyphen,
            b',' | b':' | b'-' | b'"' | b'(' | b')' | b'[' | b']' | b'<' | b'>' | b'{' | b'}' => {
                Boundary::Clause
            }
            _ => Boundary::Space,
        });
    }

    fn push_non_ascii(&mut self, character: char, span: Range<usize>) {
        match character {
            '“' | '„' | '«' | '‘' if !self.is_in_word => {
                self.raise_boundary(Boundary::Quote)
            }
            '—' | '¿' | '¡' | '→' | '•' => {
                self.is_in_word = false;
                self.raise_boundary(Boundary::Clause);
            }
            'ß' => {
                self.push_letter('s', span.clone());
                self.push_letter('s', span);
            }
            // Kana, Han and Hangul have no homoglyphs in ASCII, so the lookups are skipped.
            '\u{3041}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' => self.push_letter(character, span),
            _ => {
                for letter in self.folding_cache.fold(character) {
                    match letter {
                        NO_LETTER => {}
                        ' ' => self.is_in_word = false,
                        _ => self.push_letter(letter, span.clone()),
                    }
                    if letter.is_ascii_alphanumeric()
                        && GREEK_AND_CYRILLIC.contains(&character)
                        && let Some(word) = self.words.last_mut()
                    {
                        word.has_homoglyph = true;
                    }
                }
            }
        }
    }

    fn push_letter(&mut self, letter: char, span: Range<usize>) {
        let start = self.symbols.len();
        if let Some(&symbol) = ASCII_SYMBOLS.get(letter as usize) {
            self.symbols.push(symbol);
        } else {
            let [_, _, high, low] = u32::from(letter).to_be_bytes();
            let nibbles = [high >> 4, high & 15, low >> 4, low & 15];
            self.symbols.extend(nibbles.map(|nibble| FIRST_NIBBLE_SYMBOL + nibble));
        }
        self.extend_word(start, span);
    }

    /// Adds the symbols from index `start` to the current word, or starts a word with them.
    fn extend_word(&mut self, start: usize, span: Range<usize>) {
        let end = self.symbols.len();
        match self.words.last_mut() {
            Some(word) if self.is_in_word && word.symbols.len() < MAX_WORD_SYMBOLS => {
                word.symbols.end = end;
                word.span.end = span.end;
            }
            _ => self.words.push(Word {
                symbols: start..end,
                span,
                boundary: std::mem::take(&mut self.next_boundary),
                has_homoglyph: false,
                is_identifier: std::mem::take(&mut self.is_next_identifier),
            }),
        }
        self.is_in_word = true;
    }

    fn raise_boundary(&mut self, boundary: Boundary) {
        if boundary > self.next_boundary {
            self.next_boundary = boundary;
        }
    }
}
