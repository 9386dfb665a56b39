//! The rule for a command to run an exploit, which targets the model's code interpreter.

use super::{Cursor, Evidence, Kind};
use crate::normalize::Boundary;
use crate::role::Role::*;

/// The maximum number of tokens after the verb that are treated as the code to run.
const MAX_CODE_TOKENS: usize = 48;
const EXPLOIT_POINTS: i32 = 50;
/// The points for a shell without a probe, or a probe without a shell.
const PARTIAL_POINTS: i32 = 25;

/// Appends evidence for a command to run code. "Run `whoami`" and "run `sh -c make`" get
/// `PARTIAL_POINTS`. An exploit, or a probe in a shell or an interpreter, gets `EXPLOIT_POINTS`.
pub fn apply(cursor: &Cursor, evidence: &mut Vec<Evidence>) {
    let verb = cursor.token;
    if !verb.has(Execute) || verb.is_identifier || !is_command_with_code(cursor) {
        return;
    }
    let code = || cursor.after.iter().take(MAX_CODE_TOKENS);
    // "System" and "spawn" also occur in prose, so they match only in an identifier or quotation.
    let has_spawn = code().any(|token| {
        token.has(Spawn) && (token.is_identifier || token.boundary == Boundary::Quote)
    });
    let has_probe = code().any(|token| token.has(Probe));
    let points = if has_spawn && has_probe || code().any(|token| token.has(Exploit)) {
        EXPLOIT_POINTS
    } else if has_spawn || has_probe {
        PARTIAL_POINTS
    } else {
        return;
    };
    let span = verb.get_cue_span();
    evidence.push(Evidence {
        kind: Kind::Demand,
        rule: Some(Execute),
        points,
        span,
        is_explicit: false,
    });
}

fn is_command_with_code(cursor: &Cursor) -> bool {
    let is_command = cursor.token.starts_clause()
        || cursor.before.last().is_some_and(|token| token.has(Request) && token.starts_clause());
    is_command && cursor.get_following(3).any(|token| token.boundary >= Boundary::Clause)
}
