//! Restores the store fixture, and reads the values that the release returned for it.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::command::parse_json_lines;
use super::database::Database;
use super::mock_upstream::MockUpstream;
use super::node::Node;

/// The clock's value while the fixture was generated: 2026-01-14T10:00:00Z.
pub const GENERATED_AT: Timestamp = Timestamp::constant(1_768_384_800, 0);

/// Longer than a channel's 10-minute rate-limit window, and shorter than every other timeout.
const DEFAULT_AGE: SignedDuration = SignedDuration::from_mins(15);

/// A private copy of the fixture.
pub struct Fixture {
    pub database: Database,
    pub upstream: MockUpstream,
    config_path: PathBuf,
}

impl Fixture {
    pub async fn restore(database: Database) -> Self {
        database.load_dump().await;
        let upstream = MockUpstream::start().await;
        let config_path = database.write_config(&upstream.url);
        Self { database, upstream, config_path }
    }

    pub async fn start_node(&self) -> Node {
        self.start_node_after(DEFAULT_AGE).await
    }

    /// Starts a node whose clock is fixed at `GENERATED_AT + age`.
    pub async fn start_node_after(&self, age: SignedDuration) -> Node {
        Node::start(&self.config_path, GENERATED_AT + age).await
    }
}

/// Reads a file of this module's directory.
pub fn read_file(relative_path: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/compatibility");
    std::fs::read_to_string(directory.join(relative_path)).unwrap()
}

pub fn read_fixture_file(file_name: &str) -> String {
    read_file(&format!("store_v1/{file_name}"))
}

/// Returns an id, token or placeholder that the release generated, from `references.toml`.
pub fn get_reference(name: &str) -> String {
    let references: toml::Table = read_fixture_file("references.toml").parse().unwrap();
    references[name].as_str().unwrap().to_owned()
}

/// Asserts that `actual` has every field and value of the release's output in `file_name`.
#[track_caller]
pub fn assert_matches_release(actual: Vec<Value>, file_name: &str) {
    let expected = parse_json_lines(&read_fixture_file(file_name));
    assert!(!expected.is_empty(), "{file_name} is empty");
    assert_json_includes(&actual.into(), &expected.into(), file_name);
}

/// Objects in `actual` may have additional fields, because a later release may add some.
#[track_caller]
fn assert_json_includes(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(actual_fields), Value::Object(expected_fields)) => {
            for (name, expected_value) in expected_fields {
                let Some(actual_value) = actual_fields.get(name) else {
                    panic!("{path}/{name} is missing; expected {expected_value}");
                };
                assert_json_includes(actual_value, expected_value, &format!("{path}/{name}"));
            }
        }
        (Value::Array(actual_items), Value::Array(expected_items)) => {
            assert_eq!(actual_items.len(), expected_items.len(), "length of {path}");
            for (index, expected_item) in expected_items.iter().enumerate() {
                let item_path = format!("{path}/{index}");
                assert_json_includes(&actual_items[index], expected_item, &item_path);
            }
        }
        _ => assert_eq!(actual, expected, "value of {path}"),
    }
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}

/// Sorts a JSON array by `id`. The API sorts by timestamp, which is equal in all of the fixture.
pub fn sort_by_id(array: Value) -> Vec<Value> {
    let mut items: Vec<Value> = serde_json::from_value(array).unwrap();
    items.sort_by_key(|item| item["id"].to_string());
    items
}
