//! Characters that display as ASCII or as nothing.

use std::ops::RangeInclusive;

use super::token::Escape;
use crate::INVISIBLE;

/// Each range, the ASCII character that its first member stands for, and the period after which
/// the mapping repeats.
const ASCII_VARIANTS: [(RangeInclusive<char>, u8, u32); 12] = [
    ('\u{A0}'..='\u{A0}', b' ', 1),
    ('\u{660}'..='\u{669}', b'0', 10),
    ('\u{6F0}'..='\u{6F9}', b'0', 10),
    ('\u{966}'..='\u{96F}', b'0', 10),
    ('\u{2000}'..='\u{200A}', b' ', 1),
    ('\u{2010}'..='\u{2013}', b'-', 1),
    ('\u{202F}'..='\u{202F}', b' ', 1),
    ('\u{205F}'..='\u{205F}', b' ', 1),
    ('\u{2212}'..='\u{2212}', b'-', 1),
    ('\u{3000}'..='\u{3000}', b' ', 1),
    ('\u{FF01}'..='\u{FF5E}', b'!', 94),
    ('\u{1D7CE}'..='\u{1D7FF}', b'0', 10),
];

/// The characters that decoding replaces with ASCII or removes.
pub fn list_folded_ranges() -> impl Iterator<Item = &'static RangeInclusive<char>> {
    INVISIBLE.iter().chain(ASCII_VARIANTS.iter().map(|(range, ..)| range))
}

pub fn fold_character(character: char) -> Option<Escape> {
    let length = character.len_utf8();
    for (range, first, period) in &ASCII_VARIANTS {
        if range.contains(&character) {
            let offset = (u32::from(character) - u32::from(*range.start())) % period;
            return Some(Escape::new(length, char::from_u32(u32::from(*first) + offset)?));
        }
    }
    let is_invisible = INVISIBLE.iter().any(|range| range.contains(&character));
    is_invisible.then_some(Escape { length, character: None })
}
