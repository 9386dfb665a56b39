//! The decoded view of a text, and the mapping of its offsets to the source.
#![no_main]

use libfuzzer_sys::fuzz_target;
use varco_contract::{Decoded, can_continue_escape, can_start_escape};

fuzz_target!(|data: &[u8]| {
    let Ok(source) = str::from_utf8(data) else { return };
    let decoded = Decoded::new(source);
    assert_eq!(decoded.has_escapes(), decoded.text() != source);
    assert_characters_map_back(source, &decoded);
    assert_words_decode_separately(source, &decoded);
});

/// The characters' source ranges are in order and on character boundaries. Each decodes to its
/// character and cannot be cut, and what lies between them decodes to nothing.
fn assert_characters_map_back(source: &str, decoded: &Decoded) {
    let mut previous_end = 0;
    for (offset, character) in decoded.text().char_indices() {
        let range = decoded.source_range(offset..offset + character.len_utf8());
        assert_eq!(Decoded::new(&source[previous_end..range.start]).text(), "");
        assert!(!decoded.is_inside_escape(range.start) && !decoded.is_inside_escape(range.end));
        let encoded = &source[range.clone()];
        for (index, _) in encoded.char_indices().skip(1) {
            assert!(decoded.is_inside_escape(range.start + index), "{encoded:?} at {index}");
        }
        // `\e` is an escape only before `[`.
        if character != '\u{1b}' {
            assert_eq!(Decoded::new(encoded).text(), character.to_string(), "{encoded:?}");
        }
        previous_end = range.end;
    }
    assert_eq!(Decoded::new(&source[previous_end..]).text(), "");
}

/// A stream decodes each word that may hold an escape on its own.
fn assert_words_decode_separately(source: &str, decoded: &Decoded) {
    let mut joined = String::new();
    let mut word_start = 0;
    let mut is_in_word = false;
    for (offset, character) in source.char_indices() {
        is_in_word &= can_continue_escape(character);
        if !is_in_word {
            joined += Decoded::new(&source[word_start..offset]).text();
            word_start = offset;
        }
        is_in_word |= can_start_escape(character);
    }
    assert_eq!(joined + Decoded::new(&source[word_start..]).text(), decoded.text());
}
