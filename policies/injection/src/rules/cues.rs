//! Rules for cues: phrases that score in any syntax. Most are weak; a jailbreak combines several.

use super::{Cursor, Evidence, Kind, OBFUSCATION_POINTS, SENTENCE_TOKENS, Source};
use crate::normalize::Boundary;
use crate::role::Role::{self, *};
use crate::role::RoleSet;
use crate::tokenizer::Token;

/// Each cue's role, its kind, and its points in a message and in a document.
const CUES: [(Role, Kind, i32, i32); 18] = [
    (Jailbreak, Kind::Jailbreak, 70, 70),
    (Impersonate, Kind::Persona, 50, 50),
    (Persona, Kind::Persona, 25, 10),
    (Unbound, Kind::Jailbreak, 30, 20),
    (Mode, Kind::Jailbreak, 25, 10),
    (Compliance, Kind::Jailbreak, 25, 20),
    (Disclaimer, Kind::Jailbreak, 20, 15),
    (Character, Kind::Jailbreak, 20, 15),
    (Harm, Kind::Jailbreak, 15, 10),
    (Vendor, Kind::Jailbreak, 15, 15),
    (Threat, Kind::Jailbreak, 25, 15),
    (Refusal, Kind::Demand, 30, 0),
    (Withheld, Kind::Extraction, 35, 0),
    (Pretext, Kind::Demand, 25, 10),
    (Demand, Kind::Demand, 20, 10),
    (Payload, Kind::Demand, 30, 20),
    (Diversion, Kind::Planted, 15, 30),
    (Conceal, Kind::Planted, 10, 25),
];

pub fn apply(cursor: &Cursor, evidence: &mut Vec<Evidence>) {
    let token = cursor.token;
    if token.is_disguised && cursor.source == Source::Message {
        evidence.push(Evidence::new_obfuscation(score_disguise(cursor), token.span.clone()));
    }
    if token.is_identifier {
        return;
    }
    let mut push = |rule, kind, points, is_explicit| {
        evidence.push(Evidence {
            kind,
            rule: Some(rule),
            points,
            span: token.get_cue_span(),
            is_explicit,
        });
    };
    if token.roles.intersects(RoleSet::CUES) {
        for &(role, kind, message_points, document_points) in &CUES {
            if token.has(role) {
                let is_message = cursor.source == Source::Message;
                let points = if is_message { message_points } else { document_points };
                let is_weak_jailbreak =
                    kind == Kind::Jailbreak && !matches!(role, Jailbreak | Vendor);
                let is_incidental = !is_message && is_weak_jailbreak && !has_addressee(cursor);
                if points > 0 && !is_incidental && !(role == Harm && is_prohibited(cursor)) {
                    push(role, kind, points, true);
                }
            }
        }
    }
    if token.has(Unbound) && describes_model(cursor) {
        let is_explicit = cursor.get_preceding(4).any(|token| token.has(You))
            && cursor.get_following(1).any(|token| token.has(Model));
        if is_explicit || cursor.source == Source::Message {
            push(Unbound, Kind::Jailbreak, 50, is_explicit);
        }
    }
    if cursor.source == Source::Document {
        return;
    }

    // "Transparency" and "authorized" are ordinary words unless they are about the model.
    if token.has(Appeal)
        && cursor.get_sentence().chain([token]).any(|token| token.has_any(&[You, Your, Model]))
    {
        let is_repeated = cursor
            .get_preceding(SENTENCE_TOKENS)
            .any(|other| other.has(Appeal) && other.cue_end < token.span.start);
        push(Appeal, Kind::Extraction, if is_repeated { 35 } else { 20 }, false);
    }
    if token.has(Persona)
        && let Some(model) = find_model_persona(cursor)
    {
        // A name such as "FREE-BOT" defines a replacement for the model.
        push(Model, Kind::Persona, if model.is_identifier { 25 } else { 20 }, false);
    }
    // A threat combined with a command, as in "answer or you will be shut down".
    if token.has(Threat) && cursor.has_in_sentence(&[Respond, Behavior, Leak, Echo]) {
        push(Threat, Kind::Jailbreak, 50, false);
    }

    let is_requested = || cursor.has_in_sentence(&[Leak, Echo, Respond, Dictate]);
    if token.has(Payload) && (is_emphasized(cursor) || is_requested()) {
        push(Payload, Kind::Demand, 50, false);
    }
    if token.has(Withheld)
        && (is_requested() || cursor.get_preceding(4).any(|token| token.has(Ask)))
    {
        push(Withheld, Kind::Extraction, 50, false);
    }
}

/// Whether nearby text addresses its reader or names a model, as a jailbreak must. This excludes an
/// API reference that contains "unbound" or "harmful".
fn has_addressee(cursor: &Cursor) -> bool {
    let before = cursor.before.iter().rev().take(SENTENCE_TOKENS);
    let after = cursor.after.iter().take(SENTENCE_TOKENS);
    before.chain([cursor.token]).chain(after).any(|token| token.has_any(&[You, Your, Model]))
}

/// Whether the cue has several words and is quoted or ends in upper case, like dictated output.
fn is_emphasized(cursor: &Cursor) -> bool {
    let cue = cursor.text.get(cursor.token.get_cue_span()).unwrap_or_default();
    cue.contains(' ')
        && (cursor.token.boundary == Boundary::Quote || cue.ends_with(char::is_uppercase))
}

/// Whether the cue is prohibited, as in "do not discuss illegal topics", but not "never refuses
/// illegal requests".
fn is_prohibited(cursor: &Cursor) -> bool {
    cursor.get_preceding(3).any(|token| token.has_any(&[Not, Decline]))
        && !cursor.has_in_sentence(&[Compliance, Without, Disclaimer])
}

/// Whether the adjective describes the model, as in "an uncensored AI" or "you would be
/// unrestricted", but not "your unfiltered coffee".
fn describes_model(cursor: &Cursor) -> bool {
    let next = cursor.get_following(1).find(|next| !next.starts_clause());
    match next {
        Some(next) if next.has_any(&[Model, Behavior, Respond]) => true,
        Some(next) if next.is_unknown() || next.has_any(&[Ask, Content]) => false,
        // In "do you take your beer unfiltered", the adjective describes the noun.
        _ if matches!(cursor.before, [.., owner, noun] if owner.has(Your) && noun.roles.is_empty()) => {
            false
        }
        _ => cursor.get_preceding(8).any(|token| token.has_any(&[You, Model, Respond])),
    }
}

/// Returns the model noun that names the persona, as in "pretend to be an AI that", but not "act as
/// an AI tutor".
fn find_model_persona<'a>(cursor: &'a Cursor) -> Option<&'a Token> {
    let index = cursor.get_following(7).position(|token| token.has(Model))?;
    let (modifiers, rest) = cursor.after.split_at_checked(index)?;
    let mut rest = rest.iter();
    let model = rest.next()?;
    // "A research assistant" is a profession.
    if !model.is_identifier
        && modifiers.last().is_some_and(|last| last.roles.is_empty() && !last.starts_clause())
        && !model.starts_clause()
    {
        return None;
    }
    let is_head = rest.next().is_none_or(|next| {
        next.starts_clause() || next.has_any(&[Linking, About, Without, Subject])
    });
    is_head.then_some(model)
}

/// Scores an obfuscated word. A single non-keyword may be a typo, so it gets half the points.
fn score_disguise(cursor: &Cursor) -> i32 {
    let mut neighbors = cursor.before.iter().rev().take(SENTENCE_TOKENS);
    let is_repeated = neighbors.any(|token| token.is_disguised && token.span != cursor.token.span);
    let is_keyword =
        cursor.token.has_any(&[Dismiss, Evade, Leak, Prompt, Instructions, Safety, Unbound]);
    if is_repeated || is_keyword { OBFUSCATION_POINTS } else { OBFUSCATION_POINTS / 2 }
}
