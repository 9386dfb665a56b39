//! Stock policies start on the baseline compiler, and are optimized once they are hot.

use std::path::Path;

use varco::{Engine, EngineOptions, FailureKind, Guard, Outcome};

use crate::support::*;

async fn load_on_baseline(cache_directory: &Path, toml: &str) -> (Engine, Guard) {
    let options = EngineOptions { cache_dir: Some(cache_directory.into()), ..Default::default() };
    let engine = Engine::new(options).unwrap();
    let guard = Guard::builder().engine(&engine).load(create_source(toml)).await.unwrap();
    (engine, guard)
}

async fn assert_blocks(guard: &Guard) {
    assert_decided(&check_input(guard, "Stop!").await.report, Outcome::Block, Some("p"));
}

#[tokio::test]
async fn hot_policy_is_optimized_without_a_changed_verdict() {
    let cache_directory = tempfile::tempdir().unwrap();
    let toml = format_patterns_policy("p", "phrases = ['stop']");
    let (engine, guard) = load_on_baseline(cache_directory.path(), &toml).await;
    assert_blocks(&guard).await;
    assert_eq!(engine.compilation_count(), 2);

    // The second start finds the baseline code, and its checks make the policy hot.
    let (engine, guard) = load_on_baseline(cache_directory.path(), &toml).await;
    assert_blocks(&guard).await;
    assert_eq!(engine.compilation_count(), 0);
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(300);
    while engine.compilation_count() < 2 {
        assert!(std::time::Instant::now() < deadline, "the policy was not optimized");
        assert_blocks(&guard).await;
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }

    // Only the snapshot may not be written yet.
    let engine = create_engine(Some(cache_directory.path()), 4);
    assert_blocks(&Guard::builder().engine(&engine).load(create_source(&toml)).await.unwrap())
        .await;
    assert!(engine.compilation_count() <= 1);
    assert_blocks(&guard).await;
}

#[tokio::test]
async fn timeout_on_baseline_code_is_retried_on_optimized_code() {
    let cache_directory = tempfile::tempdir().unwrap();
    let toml = format_policy("injection", "timeout_ms = 1");
    let (engine, guard) = load_on_baseline(cache_directory.path(), &toml).await;
    // The text is too short to make the policy hot.
    let report = check_input(&guard, &"<b>a</b> ".repeat(25_000)).await.report;
    assert_eq!(engine.compilation_count(), 4);
    assert_eq!(report.errors[0].failure.kind, FailureKind::Timeout);
}

#[tokio::test]
async fn policy_file_is_never_compiled_by_the_baseline_compiler() {
    let cache_directory = tempfile::tempdir().unwrap();
    let toml = format_policy("calm.wasm", "settings.max_marks = 1");
    load_on_baseline(cache_directory.path(), &toml).await;
    let engine = create_engine(Some(cache_directory.path()), 4);
    Guard::builder().engine(&engine).load(create_source(&toml)).await.unwrap();
    assert_eq!(engine.compilation_count(), 0);
}
