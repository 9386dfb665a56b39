//! The on-disk cache of compiled code.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use varco::internal::STOCK_POLICIES;
use varco::{Guard, Outcome};

use crate::support::*;

/// Loads a policy on a new engine, asserts that it works, and returns the number of compilations.
async fn count_startup_compilations(cache_directory: &Path) -> u64 {
    let engine = create_engine(Some(cache_directory), 4);
    let toml = format_patterns_policy("p", "phrases = ['stop']");
    let guard = Guard::builder().engine(&engine).load(create_source(&toml)).await.unwrap();
    assert_decided(&check_input(&guard, "Stop!").await.report, Outcome::Block, Some("p"));
    assert_decided(&check_input(&guard, "Go!").await.report, Outcome::Allow, None);
    engine.compilation_count()
}

fn list_entries(cache_directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache_directory.join("code")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn get_permission_bits(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn second_start_compiles_nothing() {
    let cache_directory = tempfile::tempdir().unwrap();
    assert_eq!(count_startup_compilations(cache_directory.path()).await, 2);
    assert_eq!(count_startup_compilations(cache_directory.path()).await, 0);
}

#[tokio::test]
async fn loaded_policy_survives_deletion_of_cache() {
    let cache_directory = tempfile::tempdir().unwrap();
    count_startup_compilations(cache_directory.path()).await;
    let engine = create_engine(Some(cache_directory.path()), 4);
    let toml = format_patterns_policy("p", "phrases = ['stop']");
    let guard = Guard::builder().engine(&engine).load(create_source(&toml)).await.unwrap();
    assert_eq!(engine.compilation_count(), 0);
    cache_directory.close().unwrap();
    assert_decided(&check_input(&guard, "Stop!").await.report, Outcome::Block, Some("p"));
}

#[tokio::test]
async fn stock_policy_has_digest_of_its_bytes() {
    let guard =
        load_guard(&["injection", "pii", "secrets"].map(|name| format_policy(name, "")).concat())
            .await;
    for policy in guard.policy_set().policies() {
        let (_, bytes) = STOCK_POLICIES.iter().find(|(name, _)| **name == *policy.name).unwrap();
        assert_eq!(policy.sha256, Some(hex::encode(Sha256::digest(bytes))));
    }
}

#[tokio::test]
async fn cache_is_accessible_only_to_owner() {
    let cache_directory = tempfile::tempdir().unwrap();
    count_startup_compilations(cache_directory.path()).await;
    assert_eq!(get_permission_bits(&cache_directory.path().join("code")), 0o700);
    assert_eq!(
        list_entries(cache_directory.path())
            .iter()
            .map(|entry| get_permission_bits(entry))
            .collect::<Vec<_>>(),
        [0o600; 4]
    );
}

#[tokio::test]
async fn corrupted_entry_is_recompiled() {
    let cache_directory = tempfile::tempdir().unwrap();
    count_startup_compilations(cache_directory.path()).await;
    let corruptions: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[50] ^= 1,
        |bytes| *bytes.iter_mut().take(20_000).next_back().unwrap() ^= 1,
        |bytes| *bytes.iter_mut().nth_back(12).unwrap() ^= 1,
    ];
    for corrupt in corruptions {
        for entry in list_entries(cache_directory.path()) {
            let mut bytes = fs::read(&entry).unwrap();
            corrupt(&mut bytes);
            fs::write(entry, bytes).unwrap();
        }
        assert_eq!(count_startup_compilations(cache_directory.path()).await, 2);
    }
    assert_eq!(count_startup_compilations(cache_directory.path()).await, 0);
}

#[tokio::test]
async fn entry_writable_by_others_is_not_loaded() {
    let cache_directory = tempfile::tempdir().unwrap();
    count_startup_compilations(cache_directory.path()).await;
    for entry in list_entries(cache_directory.path()) {
        fs::set_permissions(entry, Permissions::from_mode(0o666)).unwrap();
    }
    assert_eq!(count_startup_compilations(cache_directory.path()).await, 2);
    fs::set_permissions(cache_directory.path().join("code"), Permissions::from_mode(0o777))
        .unwrap();
    assert_eq!(count_startup_compilations(cache_directory.path()).await, 2);
}
