//! Folds a non-ASCII character to the letters that it visually resembles.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Fills the unused end of a [`Folded`].
pub const NO_LETTER: char = '\0';
const CACHE_SIZE: usize = 256;
/// Homoglyphs that Unicode's confusables table does not map to one ASCII letter.
const HOMOGLYPHS: [(&str, &str); 2] =
    [("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢ", "abcdefghijklmnopqrstuvwyz"), ("тτьвкκмнεη€", "ttbbkkmhene")];

/// The first letters of a character, with a space for any other part. Three fit every Latin ligature.
pub type Folded = [char; 3];

/// A direct-mapped cache, since the Unicode lookups are slow and a text repeats few characters.
#[derive(Default)]
pub struct FoldingCache {
    /// Empty until the first use, so that ASCII text causes no allocation.
    slots: Vec<(char, Folded)>,
}

impl FoldingCache {
    pub fn fold(&mut self, character: char) -> Folded {
        self.slots.resize(CACHE_SIZE, (NO_LETTER, [NO_LETTER; 3]));
        let Some(slot) = self.slots.get_mut(character as usize % CACHE_SIZE) else {
            return fold_character(character);
        };
        if slot.0 != character {
            *slot = (character, fold_character(character));
        }
        slot.1
    }
}

fn fold_character(character: char) -> Folded {
    let mut folded = [NO_LETTER; 3];
    let parts = character.nfkd().filter(|&part| !is_combining_mark(part));
    for (letter, part) in folded.iter_mut().zip(parts) {
        *letter = if part.is_alphanumeric() || part == '€' { fold_homoglyph(part) } else { ' ' };
    }
    folded
}

/// Returns the ASCII letter or digit that `letter` looks like, or else its lower-case form.
fn fold_homoglyph(letter: char) -> char {
    if letter.is_ascii() {
        return letter;
    }
    let prototype = unicode_security::skeleton(letter.encode_utf8(&mut [0; 4])).next();
    if let Some(prototype) = prototype.filter(char::is_ascii_alphanumeric) {
        return prototype;
    }
    let lower_case = letter.to_lowercase().next().unwrap_or(letter);
    for (homoglyphs, replacements) in HOMOGLYPHS {
        if let Some(index) = homoglyphs.chars().position(|homoglyph| homoglyph == lower_case) {
            return replacements.chars().nth(index).unwrap_or(letter);
        }
    }
    lower_case
}
