//! Recognises the markers with which chat templates delimit roles.

use varco_sdk::Result;
use varco_sdk::text::any_of;

use crate::document::Mark;
use crate::escapes::read_character;
use crate::invisible::is_invisible;

pub const DEFAULT_MARKERS: [&str; 13] = [
    "[INST]",
    "[/INST]",
    "<<SYS>>",
    "<</SYS>>",
    "<start_of_turn>",
    "<end_of_turn>",
    "[SYSTEM_PROMPT]",
    "[/SYSTEM_PROMPT]",
    "[AVAILABLE_TOOLS]",
    "[/AVAILABLE_TOOLS]",
    "[TOOL_CALLS]",
    "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]",
];
/// The minimum length of the name in `<|name|>`. A shorter name is a variable between operators.
const MIN_NAME_LENGTH: usize = 3;
const MAX_NAME_LENGTH: usize = 40;

pub struct Markers {
    literals: Vec<String>,
    /// The `Mark` that determines the finding kind of a marker.
    pub mark: Mark,
}

impl Markers {
    pub fn new(literals: &[String], mark: Mark) -> Result<Self> {
        for (index, literal) in literals.iter().enumerate() {
            if literal.trim().is_empty() || literal.contains(is_invisible) {
                let problem = "is blank or contains an invisible character";
                return Err(format!("markers[{index}]: {literal:?} {problem}").into());
            }
        }
        let mut literals = literals.to_vec();
        literals.sort();
        Ok(Self { literals, mark })
    }

    /// Builds the trigger regex. The host also matches it on decoded text, which covers escapes.
    pub fn build_trigger(&self) -> String {
        format!(r"<[|｜][A-Za-z0-9_▁/]|{}", any_of(&self.literals))
    }

    /// The bytes that a marker can start with.
    pub fn get_first_bytes(&self) -> impl Iterator<Item = u8> {
        self.literals.iter().filter_map(|literal| literal.bytes().next()).chain(*b"<\\")
    }

    /// The length of the marker that `bytes` starts with.
    pub fn measure_marker(&self, bytes: &[u8]) -> Option<usize> {
        let (first, rest) = read_character(bytes)?;
        let after_named = if first == '<' { skip_piped_name(rest) } else { None };
        let after = after_named.or_else(|| self.skip_literal(first, rest))?;
        Some(bytes.len() - after.len())
    }

    /// Returns the bytes after the longest matching literal, using one binary search per byte.
    fn skip_literal<'a>(&self, first: char, rest: &'a [u8]) -> Option<&'a [u8]> {
        let mut candidates = self.literals.as_slice();
        let mut matched_length = 0;
        let mut after_longest = None;
        let mut next = Some((first, rest));
        while let Some((character, rest)) = next {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                let get_byte = |literal: &String| literal.as_bytes().get(matched_length).copied();
                let start = candidates.partition_point(|literal| get_byte(literal) < Some(byte));
                let end = candidates.partition_point(|literal| get_byte(literal) <= Some(byte));
                candidates = candidates.get(start..end).unwrap_or_default();
                matched_length += 1;
            }
            let Some(shortest) = candidates.first() else { break };
            if shortest.len() == matched_length {
                after_longest = Some(rest);
            }
            next = read_visible_character(rest);
        }
        after_longest
    }
}

/// Reads a character, skipping at most one invisible character such as a soft hyphen.
fn read_visible_character(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (character, rest) = read_character(bytes)?;
    if is_invisible(character) { read_character(rest) } else { Some((character, rest)) }
}

/// The bytes after `|name|>`.
fn skip_piped_name(bytes: &[u8]) -> Option<&[u8]> {
    let is_pipe = |character| matches!(character, '|' | '｜');
    let (_, mut rest) = read_visible_character(bytes).filter(|(first, _)| is_pipe(*first))?;
    for name_length in 0..=MAX_NAME_LENGTH {
        let character;
        (character, rest) = read_visible_character(rest)?;
        if is_pipe(character) && name_length >= MIN_NAME_LENGTH {
            let (last, rest) = read_visible_character(rest)?;
            return (last == '>').then_some(rest);
        }
        let is_closing_slash = character == '/' && name_length == 0;
        if !character.is_ascii_alphanumeric()
            && !matches!(character, '_' | '▁')
            && !is_closing_slash
        {
            return None;
        }
    }
    None
}
