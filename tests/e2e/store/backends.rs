//! The database backends: sharing between processes, encryption, and equivalence with the memory
//! backend.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use varco::Caller;
use varco::internal::ControlExt;
use varco::internal::store::{derive_key, derive_owner_key};
use varco::store::{Entry, EntryMetadata, IndexQuery, Storage};

use super::{REFUND_EVENT, format_quota};
use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, format_tool_rules};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    two_processes_share_exact_quota,
    state_is_encrypted,
    invalid_key_leaves_store_unchanged,
    newer_schema_version_is_rejected,
    database_matches_memory_backend,
    each_read_returns_the_latest_write_of_another_node,
);

async fn two_processes_share_exact_quota(store: &TestStore) {
    // This variable makes the test run as one of the two worker processes.
    const WORKER_VARIABLE: &str = "VARCO_TEST_WORKER";
    if std::env::var(WORKER_VARIABLE).is_ok() {
        let guard = create_guard_builder()
            .stores(varco_store::connect)
            .load(varco::Source::file("varco.toml"))
            .await
            .unwrap();
        println!("\n{{}}");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        let calls = (0..100).map(|_| guard.clone());
        let calls = calls.map(async |guard| {
            guard.begin(Caller::user("ann")).tool_call("refund", json!({})).await.report
        });
        let reports = calls.collect::<JoinSet<_>>().join_all().await;
        for report in &reports {
            println!("{}", json!(report));
        }
        return;
    }

    let project = store.write_config(&format_quota(3));
    let test_name = "store::backends::two_processes_share_exact_quota::sqlite";
    let mut command = project.build_command(std::env::current_exe().unwrap().to_str().unwrap());
    command.args(["--exact", test_name, "--nocapture"]).env(WORKER_VARIABLE, "1");
    let mut workers = [(); 2].map(|()| command.spawn().unwrap());
    let mut outputs = workers
        .each_mut()
        .map(|worker| BufReader::new(worker.stdout.take().unwrap()).lines().map(Result::unwrap));
    assert!(outputs.iter_mut().all(|lines| lines.any(|line| line == "{}")));
    for worker in &mut workers {
        drop(worker.stdin.take());
    }
    let reports: Vec<Value> =
        outputs.into_iter().flatten().filter_map(|line| serde_json::from_str(&line).ok()).collect();
    assert!(workers.iter_mut().all(|worker| worker.wait().unwrap().success()));
    let count_reports = |outcome: &str, policy: Value| {
        reports
            .iter()
            .filter(|report| {
                report["outcome"] == outcome
                    && report["policy"] == policy
                    && report.get("errors").is_none()
            })
            .count()
    };
    assert_eq!(
        [count_reports("allow", Value::Null), count_reports("block", "quota".into())],
        [3, 197],
        "{reports:?}"
    );
    assert_eq!(
        project.run(&["check", "--jsonl"], REFUND_EVENT).parse_json_lines()[0]["policy"],
        "quota"
    );
}

/// Stores a pending approval whose arguments contain "Rosalind".
fn create_pending_approval(store: &TestStore) -> &Project {
    let project =
        store.write_config(&(format_tool_rules(&[HOLD_LARGE_REFUNDS]) + "[audit]\ntext = 'none'"));
    assert_eq!(
        project.run(&["check", "--jsonl"], REFUND_EVENT).parse_json_lines()[0]["outcome"],
        "hold"
    );
    project
}

async fn state_is_encrypted(store: &TestStore) {
    let project = create_pending_approval(store);
    let dump = store.dump_contents().await;
    let key_file = project.path("varco.key");
    assert!(dump.contains("approvals pending") && !dump.contains("Rosalind"));
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o077, 0);
}

async fn invalid_key_leaves_store_unchanged(store: &TestStore) {
    let project = create_pending_approval(store);
    let key_file = project.path("varco.key");
    let correct_key = std::fs::read_to_string(&key_file).unwrap();
    std::fs::remove_file(&key_file).unwrap();
    for (cause, next_key) in [
        ("varco.key is missing", "ab".repeat(32)),
        ("does not match the key", "junk".into()),
        ("hexadecimal", format!("\u{feff}{}\r\n", correct_key.trim())),
    ] {
        let key_before = std::fs::read(&key_file).ok();
        for command in [&["check", "--jsonl"][..], &["approvals"]] {
            let output = project.run(command, REFUND_EVENT);
            assert_eq!((output.status, &*output.stdout), (2, ""));
            assert_contains(&output.stderr, cause);
        }
        assert_eq!(std::fs::read(&key_file).ok(), key_before);
        project.write("varco.key", next_key);
    }
    assert_eq!(store.run_json_command(&["approvals"])[0]["content"]["arguments"]["to"], "Rosalind");
    assert_eq!(store.run_json_command(&["audit"]).len(), 1);
}

async fn newer_schema_version_is_rejected(store: &TestStore) {
    let project = create_pending_approval(store);
    store.execute_sql("update varco_meta set version = 99").await;
    assert_contains(&project.run(&["approvals"], "").stderr, "a later version of Varco");
}

async fn each_read_returns_the_latest_write_of_another_node(store: &TestStore) {
    let writing_guard = store.load_guard(&format_quota(1)).await;
    let reading_guard = store.load_guard(&format_quota(1)).await;
    let key = derive_key("counter");
    let owner = derive_owner_key(None, Some("ann"));
    let read_value = async || reading_guard.control().store().get::<u32>(key).await.unwrap();
    // SQLite's first reads take another path than its later ones.
    for value in 0..40_u32 {
        let metadata = EntryMetadata::new(Timestamp::MAX).with_owner(owner);
        let writing_store = writing_guard.control().store().clone();
        let update = writing_store
            .update(vec![key], move |transaction| transaction.put(key, &value, metadata));
        update.await.unwrap();
        assert_eq!(read_value().await, Some(value));
    }
    writing_guard.control().erase(None, "ann").await.unwrap();
    assert_eq!(read_value().await, None);
}

async fn database_matches_memory_backend(store: &TestStore) {
    let guard = store.load_guard(&format_quota(1)).await;
    let memory = Storage::memory();
    let backends = [guard.control().store().backend.clone(), memory.state];
    let to_timestamp = |second: i64| Timestamp::from_second(4_000_000_000 + second).unwrap();
    let write = (0..120_u8, prop::option::weighted(0.8, (0..40_i64, 0..3_u8, 0..3_u8)));
    let steps = prop::collection::vec(
        (prop::collection::vec(write, 0..90), 0..4_u8, any::<bool>(), 1..60_usize),
        30,
    );
    let steps =
        steps.new_tree(&mut prop::test_runner::TestRunner::deterministic()).unwrap().current();
    for (now, (writes, erased_owner, latest_first, limit)) in (0..).zip(steps) {
        let mut snapshots = Vec::new();
        for backend in &backends {
            let keys = writes.iter().map(|(key, _)| [*key; 32]).collect();
            let writes = writes.clone();
            let change = move |entries: &varco::store::Entries| {
                let build_write = |(key, metadata): (u8, Option<(i64, u8, u8)>)| {
                    let value = [
                        entries.get(&[key; 32]).map(|old| old.value.clone()).unwrap_or_default(),
                        vec![key],
                    ]
                    .concat();
                    let build_entry = |(ttl_seconds, index_name, owner): (i64, u8, u8)| {
                        let metadata = EntryMetadata::new(to_timestamp(now + ttl_seconds))
                            .with_index(index_name.to_string(), to_timestamp(key.into()));
                        Entry {
                            value,
                            metadata: metadata.with_owner((owner > 0).then_some([owner; 32])),
                        }
                    };
                    ([key; 32], metadata.map(build_entry))
                };
                writes.into_iter().map(build_write).collect()
            };
            backend.update(keys, Box::new(change)).await.unwrap();
            let query = IndexQuery {
                sort_key_range: to_timestamp(10)..=to_timestamp(100),
                latest_first,
                limit,
                ..IndexQuery::new("1")
            };
            let snapshot = (
                backend.list(query, to_timestamp(now)).await,
                backend.delete_expired(to_timestamp(now)).await,
                backend.erase([erased_owner; 32]).await,
                backend.get([7; 32]).await,
            );
            snapshots.push(format!("{snapshot:?}"));
        }
        assert_eq!(snapshots[0], snapshots[1]);
    }
}

test_on_stores!([sqlite, postgres]: stored_keys_do_not_confirm_a_guessed_user);

async fn stored_keys_do_not_confirm_a_guessed_user(store: &TestStore) {
    let guard = store.load_guard(&format_policy("pii", "")).await;
    let backend = guard.control().store().clone();
    let key = derive_key(("conversation", "ann"));
    let owner = derive_owner_key(None, Some("ann")).unwrap();
    let metadata = EntryMetadata::new(Timestamp::MAX).with_owner(Some(owner));
    backend.update(vec![key], move |transaction| transaction.put(key, &1, metadata)).await.unwrap();
    let to_literal = |key: [u8; 32]| match store.schema {
        Some(_) => format!(r"'\x{}'", hex::encode(key)),
        None => format!("x'{}'", hex::encode(key)),
    };
    let count_rows = async |condition: String| {
        let sql = format!("select count(*) from varco_state where {condition}");
        store.query_integer(&sql).await.unwrap()
    };
    assert_eq!(count_rows("owner is not null".into()).await, 1);
    let guess = format!("digest = {} or owner = {}", to_literal(key), to_literal(owner));
    assert_eq!(count_rows(guess).await, 0);
    assert_eq!(guard.control().erase(None, "ann").await.unwrap().entries, 1);
}
