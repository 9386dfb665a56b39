//! Runs the detectors that use a local model on a batch of records. Tool calls wait for the audit's
//! writer, so the records are read concurrently and under one timeout.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinSet;
use varco_runtime::PolicySet;

use super::pending_record::PendingRecord;
use crate::types::record::StoredText;

const BATCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Leaves most of the inference queue to the checks of new events.
const MAX_CONCURRENT_RECORDS: usize = 64;

/// Adds the values that models detect to each record's `detected_values`. If detection fails or
/// times out for a record, its redaction will fail. Each policy set must have such a detector.
pub(super) async fn add_model_detections(mut records: Vec<(&mut PendingRecord, Arc<PolicySet>)>) {
    records.retain(|(pending, _)| pending.record.text != StoredText::Full);
    if records.is_empty() {
        return;
    }
    let mut requests = Vec::new();
    for (record_index, (pending, policy_set)) in records.iter_mut().enumerate() {
        requests.push((record_index, Arc::clone(policy_set), list_contents(pending)));
    }
    // Small records go first, so that one caller's large ones cannot use up the timeout.
    requests
        .sort_by_cached_key(|(.., contents)| contents.iter().map(count_text_bytes).sum::<usize>());
    let mut detections = vec![None; records.len()];
    let run_requests = async {
        let mut requests = requests.into_iter();
        let mut tasks = JoinSet::new();
        loop {
            while tasks.len() < MAX_CONCURRENT_RECORDS
                && let Some((record_index, policy_set, contents)) = requests.next()
            {
                tasks.spawn(async move {
                    (record_index, policy_set.detect_values_with_models(contents).await)
                });
            }
            let Some(result) = tasks.join_next().await else { break };
            if let Ok((record_index, values)) = result
                && let Some(detection) = detections.get_mut(record_index)
            {
                *detection = values;
            }
        }
    };
    if tokio::time::timeout(BATCH_TIMEOUT, run_requests).await.is_err() {
        tracing::warn!(
            "local models did not read a batch of audit records within {} s; the unread records \
             are stored with no text",
            BATCH_TIMEOUT.as_secs()
        );
    }
    for ((pending, _), values) in records.into_iter().zip(detections) {
        match values {
            Some(values) => pending.detected_values.add_values(values),
            None => pending.detected_values.mark_incomplete(),
        }
    }
}

/// Returns the total length of the strings and keys in `content`.
fn count_text_bytes(content: &Value) -> usize {
    match content {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(count_text_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len() + count_text_bytes(value)).sum()
        }
        _ => 0,
    }
}

fn list_contents(pending: &mut PendingRecord) -> Vec<Value> {
    let mut contents = Vec::<Value>::new();
    for (step, truncation) in pending.record.iter_all_steps_mut().zip(&pending.truncations) {
        contents.extend(step.content.clone());
        // An edit that shortens the content moves later text into the stored prefix.
        if truncation.is_original_truncated {
            contents.extend(step.edited.clone());
        }
    }
    for text in pending.record.iter_free_text_mut() {
        contents.push(Value::from(text.as_str()));
    }
    contents
}
