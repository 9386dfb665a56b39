//! Helpers that the tests share. `use crate::support::*` imports the general ones.

pub mod fake_models;
mod guards;
mod jsonl_process;
pub mod local_models;
pub mod manual;
pub mod mock;
pub mod network;
mod project;
pub mod refund_agent;
pub mod stores;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use guards::*;
pub use jsonl_process::JsonlProcess;
pub use project::*;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// Timeout for operations that should complete immediately. It detects a hang, not slowness.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(120);

/// The code cache directory that all tests share.
pub fn get_cache_directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// Reads the environment variable `name`, which locates an external service or tool.
///
/// If the variable is not set, prints `SKIPPED` with the test's name and returns `None`; the test
/// must then return. Panics instead if `CI` is set, because CI must run every test.
pub fn get_service_variable(name: &str) -> Option<String> {
    if let Ok(value) = std::env::var(name) {
        return Some(value);
    }
    assert!(std::env::var_os("CI").is_none(), "{name} is not set, and is required when CI is set");
    let thread = std::thread::current();
    let message = format!("SKIPPED {}: {name} is not set\n", thread.name().unwrap_or("test"));
    // The test harness captures `eprintln!`, but not a direct write to stderr.
    std::io::stderr().write_all(message.as_bytes()).unwrap();
    None
}

#[track_caller]
pub fn assert_contains(text: &str, substring: &str) {
    assert!(text.contains(substring), "expected {substring:?} in {text:?}");
}

/// Creates a runner with a fixed seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override
/// `case_count` and the seed.
pub fn create_proptest_runner(case_count: u32) -> TestRunner {
    let config = Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new(contextualize_config(config))
}

/// Calls `poll` until it returns `Some`. Panics after [`TEST_TIMEOUT`].
pub async fn wait_until<T>(mut poll: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll().await {
            return value;
        }
        assert!(start.elapsed() < TEST_TIMEOUT, "`poll` returned no value in {TEST_TIMEOUT:?}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
