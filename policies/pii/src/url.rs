//! Finds the `user:password@` of a URL. This policy leaves that range unmodified for `secrets`, so
//! that the result is independent of the order of the two policies.

use varco_sdk::text::{head, tail};

use crate::context::Context;
use crate::tokens::{measure_prefix, starts_with_digit};

const MAX_USER_INFO_BYTES: usize = 256;
/// The maximum number of `@` in a user name and password, which bounds the backward search.
const MAX_INNER_AT_SIGNS: usize = 3;

/// Returns where the user information starts, if the `@` at `at_sign` belongs to a URL whose host
/// ends at `host_end`.
pub fn find_user_info(context: &Context, at_sign: usize, host_end: usize) -> Option<usize> {
    let start = find_token_start(context, at_sign);
    let token = context.slice(start..at_sign);
    let after_host = head(context.slice_after(host_end), MAX_USER_INFO_BYTES);
    let Some((_, user_info)) = token.rsplit_once("://") else {
        // A connection string without a scheme: `ann:password@db.example:5432`.
        let has_port = after_host.strip_prefix(':').is_some_and(starts_with_digit);
        let (user, password) = token.split_once(':')?;
        let is_credential = has_port
            && !user.contains(['@', ','])
            && !password.contains(['@', ','])
            && !matches!(user, "sip" | "sips" | "mailto");
        return is_credential.then_some(start);
    };
    let is_user_info = match user_info.split_once(':') {
        Some((user, password)) => {
            let after_digits = password.get(measure_prefix(password, u8::is_ascii_digit)..)?;
            let is_port =
                starts_with_digit(password) && after_digits.starts_with(['/', '?', ',', ';']);
            // In `//host:80/?to=ann@…` the colon precedes a port, and the address is in the query.
            let has_address_in_path = is_port && (user.contains('.') || user == "localhost");
            let has_passed_host = password
                .split_once('@')
                .is_some_and(|(_, rest)| rest.contains(['/', '?']) && rest.contains('.'));
            !user.contains(['/', '?', '#', ',']) && !has_address_in_path && !has_passed_host
        }
        None => {
            // In `//ann@shop.example:password@host` the user is an email address.
            let authority = after_host
                .split(|character: char| character == '/' || character.is_whitespace())
                .next()?;
            let is_email = authority.starts_with(':') && authority.contains('@');
            !is_email && !user_info.contains(['/', '?', '#', ',', ';', '|', ' '])
        }
    };
    is_user_info.then(|| at_sign - user_info.len())
}

/// Returns the start of the token that ends at `end`. Whitespace and `"` delimit the token, unless
/// they are percent-encoded.
fn find_token_start(context: &Context, end: usize) -> usize {
    let before = tail(context.slice_before(end), MAX_USER_INFO_BYTES);
    let start = end - before.len();
    let mut at_sign_count = 0;
    for (index, byte) in before.bytes().enumerate().rev() {
        let offset = start + index;
        at_sign_count += usize::from(byte == b'@');
        if at_sign_count > MAX_INNER_AT_SIGNS {
            return offset + 1;
        }
        if (byte.is_ascii_whitespace() || byte == b'"')
            && !context.document.plain.source(context.to_span(offset..offset + 1)).starts_with('%')
        {
            return offset + 1;
        }
    }
    start
}
