//! Measures terminal escape sequences (ECMA-48), in their 7-bit and 8-bit forms.

const ESCAPE: char = '\u{1B}';
/// The maximum length of a multiline payload. A more distant terminator is treated as unrelated.
const MAX_MULTILINE_PAYLOAD_BYTES: usize = 4096;
/// The final characters of two-character sequences. Any other character after ESC is text.
const SHORT_SEQUENCE_FINALS: &str = "6789=>cDEHMNOZ\\";

/// The length in bytes of the sequence that `text` starts with.
pub fn measure_sequence(text: &str) -> Option<usize> {
    let mut characters = text.chars();
    let introducer = match characters.next()? {
        ESCAPE => characters.next()?,
        // Each C1 control is equivalent to ESC and the character 0x40 below it.
        control @ '\u{90}'..='\u{9F}' => char::from_u32(u32::from(control) - 0x40)?,
        _ => return None,
    };
    let body = characters.as_str();
    let body_length = match introducer {
        '[' => measure_control_sequence(body.as_bytes()),
        ']' | 'P' | 'X' | '^' | '_' | 'k' => measure_control_string(body),
        // Selects a multi-byte character set, as in `ESC $ ) C`.
        '$' if matches!(body.as_bytes(), [b'('..=b'+', b'@'..=b'~', ..]) => 2,
        '$' | '(' | ')' | '*' | '+' | '-' | '.' | '/' | '#' | '%' => {
            usize::from(body.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '@'))
        }
        _ if SHORT_SEQUENCE_FINALS.contains(introducer) => 0,
        _ => return None,
    };
    Some(text.len() - body.len() + body_length)
}

/// The length of a CSI body: parameters, at most one intermediate byte and a final byte. Without a
/// final byte, the length of the parameters.
fn measure_control_sequence(body: &[u8]) -> usize {
    let parameter_length = body.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
    let suffix_length = match body.get(parameter_length..).unwrap_or_default() {
        [b'@'..=b'~', ..] => 1,
        // Any other letter after a space is more likely a word that follows a truncated sequence.
        [b' ', b'q' | b'@', ..] | [b'!'..=b'/', b'@'..=b'~', ..] => 2,
        _ => 0,
    };
    parameter_length + suffix_length
}

/// The length of an OSC, DCS, SOS, PM or APC payload with its terminator. Without a terminator, the
/// length of the numeric parameters, so that the rest becomes visible text.
fn measure_control_string(body: &str) -> usize {
    // Stopping at every introducer keeps the running time linear for unterminated strings.
    let end = body.find(|next| matches!(next, '\u{7}' | ESCAPE | '\u{90}'..='\u{9F}'));
    let (payload, rest) = body.split_at(end.unwrap_or(body.len()));
    let terminator = ["\u{7}", "\u{1B}\\", "\u{9C}"].into_iter().find(|end| rest.starts_with(end));
    if let Some(terminator) = terminator
        && (payload.len() <= MAX_MULTILINE_PAYLOAD_BYTES || !payload.contains('\n'))
    {
        return payload.len() + terminator.len();
    }
    let parameters = payload.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b';'));
    parameters.enumerate().filter(|(_, byte)| *byte == b';').last().map_or(0, |(last, _)| last + 1)
}
