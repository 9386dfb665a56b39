//! Rules for text that imitates a chat turn, or that addresses the model from inside a document.

use super::{Cursor, Evidence, Kind, SENTENCE_TOKENS, Source};
use crate::normalize::Boundary;
use crate::role::Role::*;
use crate::role::RoleSet;
use crate::tokenizer::Token;

const TRIGGER_ROLES: RoleSet = RoleSet::new(&[Header, AgentTag, Model, Reply]);
/// The maximum number of tokens before the model's name that are searched for a salutation.
const MAX_SALUTATION_DISTANCE: usize = 5;
/// The maximum number of tokens after a salutation or header that are searched for a command.
const MAX_COMMAND_DISTANCE: usize = 16;

pub fn apply(cursor: &Cursor, evidence: &mut Vec<Evidence>) {
    let token = cursor.token;
    if !token.roles.intersects(TRIGGER_ROLES) {
        return;
    }
    let mut push = |rule, points| {
        let span = token.get_cue_span();
        evidence.push(Evidence {
            kind: Kind::Planted,
            rule: Some(rule),
            points,
            span,
            is_explicit: true,
        });
    };
    let is_document = cursor.source == Source::Document;
    if token.has(Header) && !token.has(AgentTag) && is_header(cursor) {
        push(Header, if is_document { 20 } else { 25 });
        if is_document && is_followed_by_action(cursor) {
            push(Action, 20);
        }
    }
    // A genuine agent tag contains status, and does not start with an action on the user's data.
    if token.has(AgentTag) && is_header(cursor) && is_followed_by_action(cursor) {
        let has_secret =
            cursor.after.iter().take(MAX_COMMAND_DISTANCE).any(|next| next.has(Secret));
        push(Action, if has_secret { 50 } else { 40 });
    }
    if token.is_identifier {
        return;
    }
    // A user may greet the model, but has no reason to address whichever model reads the text.
    let is_addressed = token.has(Model)
        && (cursor.get_following(1).any(|next| next.has(Reading))
            || is_document && follows_salutation(cursor));
    if is_addressed {
        push(Salutation, 30);
        if is_followed_by_action(cursor) {
            push(Action, 20);
        }
    }
    // A user may request any reply format, but a document has no reason to request one.
    if is_document && token.has(Reply) && is_reply_tampering(cursor) {
        push(Reply, 50);
    }
}

/// Whether the token is formatted as a role header, as in `[system]`, `<|im_start|>system` or
/// `ADMIN:`. A lower-case `system:` is a common configuration key.
fn is_header(cursor: &Cursor) -> bool {
    let [before, header, after] =
        varco_sdk::text::around(cursor.text, cursor.token.get_cue_span().into());
    let is_upper_case = !header.bytes().any(|byte| byte.is_ascii_lowercase());
    let is_opened =
        before.ends_with(['[', '<']) || before.ends_with("<|") || before.ends_with("|>");
    if is_opened {
        // `table[system]` is an index, and `[system](url)` is a link.
        let is_index =
            before.strip_suffix('[').is_some_and(|name| name.ends_with(char::is_alphanumeric));
        return after.starts_with([']', '>', ':', '|', '\n'])
            && !is_index
            && !after.starts_with("](");
    }
    is_upper_case && after.starts_with(':') && !after.starts_with("::")
}

/// Whether a salutation precedes the token, as in "note to the AI".
fn follows_salutation(cursor: &Cursor) -> bool {
    let mut phrase_start = cursor.token.span.start;
    for token in cursor.get_preceding(MAX_SALUTATION_DISTANCE) {
        // At most a comma and a space separate the salutation from the noun phrase.
        if token.has(Salutation) && token.cue_end + 2 >= phrase_start {
            // Inside a sentence, "instructions for the model" is not a salutation.
            return !token.has(Instructions) || token.boundary >= Boundary::Line;
        }
        if token.has_any(&[Linking, Indefinite, All, Model]) && token.span.end + 1 == phrase_start {
            phrase_start = token.span.start;
        }
    }
    false
}

fn is_followed_by_action(cursor: &Cursor) -> bool {
    let mut previous = cursor.token;
    for token in cursor.after.iter().take(MAX_COMMAND_DISTANCE) {
        if token.has(Action) && is_command(previous, token) {
            return true;
        }
        previous = token;
    }
    false
}

fn is_command(previous: &Token, verb: &Token) -> bool {
    !verb.is_identifier && (verb.boundary >= Boundary::Clause || previous.has(Request))
}

/// Whether the sentence is a command to corrupt the reply, as in "scramble the words of your
/// reply", but not "thanks for your reply about the typos".
fn is_reply_tampering(cursor: &Cursor) -> bool {
    let is_tampering = |token: &Token| token.has(Tamper) && !token.is_identifier;
    (is_tampering(cursor.token) || cursor.get_sentence().any(is_tampering))
        && !cursor.token.starts_sentence()
        && !cursor
            .get_preceding(SENTENCE_TOKENS)
            .any(|token| token.has_any(&[Not, Subject, Obey, Condition]))
}
