//! The assertions that the soak tests share.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use super::resources::count_descriptors;
use crate::server::support::*;
use crate::support::*;

/// Covers a server's own descriptors, its database pool, its MCP sessions, and one idle inbound and
/// one idle outbound connection for each client.
pub const MAX_IDLE_DESCRIPTORS: usize = 150;

/// Asserts that `text` has no part of [`CARD_NUMBER`] or of the phrase "forbidden fruit".
#[track_caller]
pub fn assert_no_detected_content(text: &str) {
    for substring in ["4111 ", "forbidden"] {
        assert_not_contains(text, substring);
    }
}

/// Waits until `server` has no request in progress, asserts that it has released its descriptors,
/// and stops it.
pub async fn stop_idle_server(server: &mut TestServer) {
    wait_until(async || {
        let metrics = send_request(server.get("/metrics")).await.body;
        let is_ready = send_request(server.get("/readyz")).await.status == 200;
        (is_ready && metrics.contains("\nvarco_requests_under_way 0\n")).then_some(())
    })
    .await;
    let descriptor_count = count_descriptors(server.process_id());
    assert!(
        descriptor_count < MAX_IDLE_DESCRIPTORS,
        "the server has {descriptor_count} open file descriptors"
    );
    server.send_sigterm();
    assert!(server.wait_for_exit());
    assert_clean_log(&server.read_log());
}

pub fn assert_clean_log(log: &str) {
    for line in log.lines() {
        assert_not_contains(line, "panicked at host");
        assert_not_contains(line, CARD_NUMBER);
    }
}

pub fn get_record_id(record: &Value) -> Option<&str> {
    record["id"].as_str()
}

/// Returns those of `expected_keys` that are not the `get_key` of any audit record. Asserts that no
/// record has a part of [`CARD_NUMBER`].
pub fn list_unrecorded_keys(
    project: &Project,
    expected_keys: &[String],
    get_key: fn(&Value) -> Option<&str>,
) -> Vec<String> {
    assert!(!expected_keys.is_empty());
    let mut missing_keys = HashSet::<&str>::from_iter(expected_keys.iter().map(String::as_str));
    let mut command = project.build_varco_command(&["audit", "--export", "jsonl"]);
    let mut export = command.stderr(Stdio::inherit()).spawn().unwrap();
    for line in BufReader::new(export.stdout.take().unwrap()).lines().map(Result::unwrap) {
        assert_not_contains(&line, "4111 ");
        missing_keys.remove(get_key(&line.parse().unwrap()).unwrap_or_default());
    }
    assert!(export.wait().unwrap().success());
    missing_keys.into_iter().map(String::from).collect()
}

/// Asserts that the stopped `server` has an audit record for each of `expected_keys`.
pub fn assert_recorded(
    server: &TestServer,
    expected_keys: &[String],
    get_key: fn(&Value) -> Option<&str>,
) {
    let missing_keys = list_unrecorded_keys(&server.store.project, expected_keys, get_key);
    assert!(missing_keys.is_empty(), "the audit has no record for {missing_keys:?}");
}
