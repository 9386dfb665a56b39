//! The result type and the number parser that all escape syntaxes share.

/// An escape at the start of a text.
pub struct Escape {
    /// The length in the source, in bytes.
    pub length: usize,
    /// The decoded character, or `None` if the escape displays as nothing.
    pub character: Option<char>,
}

impl Escape {
    pub fn new(length: usize, character: char) -> Self {
        Self { length, character: Some(character) }
    }
}

/// Parses `digits` in `radix`. Unlike `from_str_radix`, it accepts no sign.
pub fn parse_number(digits: &[u8], radix: u32) -> Option<u32> {
    let mut number = None;
    for &digit in digits {
        let shifted = number.unwrap_or(0_u32).checked_mul(radix)?;
        number = Some(shifted.checked_add(char::from(digit).to_digit(radix)?)?);
    }
    number
}
