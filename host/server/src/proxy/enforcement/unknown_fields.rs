//! Scans fields that the format does not define. They are forwarded unchanged or removed.

use serde_json::Value;
use varco::{Event, Outcome};

use super::session::EnforcementSession;
use crate::error::ApiError;
use crate::formats::{ContentIndex, Document, extract_text};

#[derive(Clone, Copy)]
pub enum Direction {
    ToModel,
    ToUser,
}

impl Direction {
    /// Creates an event for `text` that is neither the user's message nor the model's reply.
    pub(super) fn create_event(self, text: String) -> Event {
        let event = match self {
            Self::ToModel => Event::input(text),
            Self::ToUser => Event::output(text),
        };
        Event { relayed: true, ..event }
    }
}

/// Returns whether the policies would pass the text in `values` unchanged.
pub async fn is_clean(
    session: &mut EnforcementSession,
    values: &[&Value],
    direction: Direction,
) -> Result<bool, ApiError> {
    let text = values.iter().map(|value| extract_text(value)).collect::<Vec<_>>().join("\n");
    let scan = Box::pin(session.interaction.scan_event(direction.create_event(text))).await;
    ApiError::from_capacity_failure(&scan.report).map_or(Ok(scan.is_clean), Err)
}

/// Removes the unknown fields that fail the scan. All fields usually pass, so they are scanned
/// together, and bisected only on failure.
pub async fn scan_unknown_fields(
    session: &mut EnforcementSession,
    document: &mut Document,
    index: &ContentIndex,
    direction: Direction,
) -> Result<(), ApiError> {
    if index.unknown_fields.is_empty() {
        return Ok(());
    }
    let mut pending_groups = vec![index.unknown_fields.as_slice()];
    while let Some(group) = pending_groups.pop() {
        let values: Vec<_> = group.iter().map(|field| document.get(&field.pointer)).collect();
        if is_clean(session, &values, direction).await? {
            continue;
        }
        if let [field] = group {
            tracing::warn!("removed an unknown field whose text failed the policy scan");
            session.raise_outcome(Outcome::Flag);
            document.remove(&field.pointer);
        } else {
            let (left, right) = group.split_at(group.len() / 2);
            pending_groups.extend([left, right]);
        }
    }
    Ok(())
}
