//! HTML and XML character references. The names are those that can occur in or around a detected
//! value; the full HTML table would add 100 KB to every policy.

use super::token::{Escape, parse_number};

const MAX_NAME_BYTES: usize = 16;

/// The names of U+00C0 to U+00FF, in order.
const LATIN_1_NAMES: &str = "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc \
    Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave \
    Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave \
    eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide \
    oslash ugrave uacute ucirc uuml yacute thorn yuml";

/// Parses the reference at the start of `bytes`, which begins with `&`.
pub fn parse(bytes: &[u8]) -> Option<Escape> {
    let body = bytes.get(1..)?;
    let name_length = body
        .iter()
        .take(MAX_NAME_BYTES)
        .position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'#')?;
    let (name, [b';', ..]) = body.split_at_checked(name_length)? else { return None };
    let character = match name {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(parse_number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(parse_number(digits, 10)?)?,
        _ => look_up_name(str::from_utf8(name).ok()?)?,
    };
    Some(Escape::new(name_length + 2, character))
}

fn look_up_name(name: &str) -> Option<char> {
    Some(match name {
        "amp" | "AMP" => '&',
        "lt" | "LT" => '<',
        "gt" | "GT" => '>',
        "quot" | "QUOT" => '"',
        "apos" => '\'',
        "colon" => ':',
        "comma" => ',',
        "commat" => '@',
        "dollar" => '$',
        "equals" => '=',
        "excl" => '!',
        "lowbar" => '_',
        "lpar" => '(',
        "rpar" => ')',
        "num" => '#',
        "percnt" => '%',
        "period" => '.',
        "plus" => '+',
        "quest" => '?',
        "semi" => ';',
        "sol" => '/',
        "bsol" => '\\',
        "NewLine" => '\n',
        "Tab" => '\t',
        "nbsp" | "ensp" | "emsp" | "thinsp" | "numsp" | "hairsp" => ' ',
        "hyphen" | "dash" | "ndash" | "minus" => '-',
        "mdash" => '—',
        "lsquo" => '‘',
        "rsquo" => '’',
        "ldquo" => '“',
        "rdquo" => '”',
        "shy" | "zwnj" | "zwj" | "lrm" | "rlm" | "ZeroWidthSpace" => '\u{200B}',
        _ => {
            let mut letters = LATIN_1_NAMES.split(' ').zip('\u{C0}'..='\u{FF}');
            letters.find(|(letter_name, _)| *letter_name == name)?.1
        }
    })
}
