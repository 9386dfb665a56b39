//! Splits a label into words.

/// Returns the words of `label`, in their original case. A word ends at a character that is not
/// alphanumeric, at a change of case, and between letters and digits.
///
/// ```
/// use varco_sdk::fields::split_identifier;
///
/// assert!(split_identifier("x-APIKey_v2").eq(["x", "API", "Key", "v", "2"]));
/// ```
pub fn split_identifier(label: &str) -> impl Iterator<Item = &str> {
    let mut rest = label;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let (word, remainder) = rest.split_at_checked(measure_first_word(rest))?;
        rest = remainder;
        (!word.is_empty()).then_some(word)
    })
}

fn measure_first_word(text: &str) -> usize {
    let mut characters = text.char_indices();
    let Some((_, mut previous)) = characters.next() else { return 0 };
    while let Some((offset, current)) = characters.next() {
        if !current.is_alphanumeric() || current.is_numeric() != previous.is_numeric() {
            return offset;
        }
        if current.is_uppercase()
            && (!previous.is_uppercase() || starts_with_word_tail(characters.as_str()))
        {
            return offset;
        }
        previous = current;
    }
    text.len()
}

/// Whether `text` starts with lowercase letters other than the plural `s` of an acronym (`SSNs`).
fn starts_with_word_tail(text: &str) -> bool {
    text.strip_prefix('s').unwrap_or(text).starts_with(char::is_lowercase)
}
