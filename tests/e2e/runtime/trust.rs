//! Pinned digests and signatures.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;
use sha2::{Digest, Sha256};
use varco::Source;

use crate::support::*;

const CALM_SETTINGS: &str = "settings.max_marks = 0";

fn generate_key(project: &Project, file: &str) -> String {
    project.run(&["policy", "keygen", file], "").stdout
}

fn sign_policy(project: &Project, key: &str) {
    assert_eq!(project.run(&["policy", "sign", "calm.wasm", "--key", key], "").status, 0);
}

/// Returns the `calm` component with an empty custom section appended, which keeps it valid.
fn build_modified_wasm() -> Vec<u8> {
    [get_guest_wasm("calm"), &[0, 2, 1, b'x']].concat()
}

#[test]
fn keygen_never_overwrites_key() {
    let project = Project::empty();
    generate_key(&project, "ours");
    assert_eq!(project.run(&["policy", "keygen", "ours"], "").status, 2);
}

#[tokio::test]
async fn only_trusted_signature_allows_compilation() {
    let project = Project::empty();
    let trust_table = generate_key(&project, "ours");
    generate_key(&project, "theirs");

    project.write("varco.toml", format_policy("calm.wasm", CALM_SETTINGS) + &trust_table);
    project.write("calm.wasm", get_guest_wasm("calm"));
    let engine = create_engine(None, 4);
    let try_load = async || {
        create_guard_builder().engine(&engine).load(Source::file(project.path("varco.toml"))).await
    };
    let get_load_error = async || try_load().await.err().unwrap().to_string();

    assert_contains(&get_load_error().await, "requires a signature");
    sign_policy(&project, "theirs");
    assert_contains(&get_load_error().await, "not under [trust]");
    sign_policy(&project, "ours");
    project.write("calm.wasm", build_modified_wasm());
    assert_contains(&get_load_error().await, "changed since it was signed");
    assert_contains(
        &project.run(&["policy", "inspect", "calm.wasm"], "").stdout,
        "unverified: the file has changed",
    );
    assert_eq!(engine.compilation_count(), 0);

    project.write("calm.wasm", get_guest_wasm("calm"));
    let guard = try_load().await.unwrap();
    let signer = guard.policy_set().policies().next().unwrap().signer.clone().unwrap();
    assert_contains(&trust_table, &signer);
    let description =
        project.run(&["policy", "inspect", "calm.wasm", "--json"], "").parse_json_lines().remove(0);
    assert_eq!(
        (&description["signer"]["trusted_key"], &description["sha256"]),
        (&json!(signer), &json!(hex::encode(Sha256::digest(get_guest_wasm("calm")))))
    );

    let initial_digest = guard.policy_set().digest.clone();
    let compilation_count = engine.compilation_count();
    let mut status = guard.status();
    project.write("calm.wasm", build_modified_wasm());
    let rejected_status = status.wait_for(|status| status.error.is_some()).await.unwrap().clone();
    assert_eq!(
        (rejected_status.digest, engine.compilation_count()),
        (initial_digest.clone(), compilation_count)
    );
    sign_policy(&project, "ours");
    status
        .wait_for(|status| status.error.is_none() && status.digest != initial_digest)
        .await
        .unwrap();
}

#[tokio::test]
async fn pinned_digest_rejects_modified_file() {
    let pinned = format_policy(
        "calm.wasm",
        &format!(
            "{CALM_SETTINGS}\nsha256 = '{}'",
            hex::encode_upper(Sha256::digest(get_guest_wasm("calm")))
        ),
    );
    load_guard(&pinned).await;
    let engine = create_engine(None, 4);
    let result = create_guard_builder()
        .engine(&engine)
        .load(Source::memory(pinned).with_wasm("calm.wasm", build_modified_wasm()))
        .await;
    assert_contains(&result.err().unwrap().to_string(), "does not match the pinned digest");
    assert_eq!(engine.compilation_count(), 0);
}

#[test]
fn check_command_enforces_signatures() {
    let project = Project::empty();
    project.write(
        "varco.toml",
        format_policy("calm.wasm", CALM_SETTINGS) + &generate_key(&project, "ours"),
    );
    project.write("calm.wasm", get_guest_wasm("calm"));
    let unsigned_output = project.run(&["check", "--layer", "output", "Hi"], "");
    assert_eq!(
        (unsigned_output.status, unsigned_output.stderr.contains("requires a signature")),
        (2, true)
    );

    sign_policy(&project, "ours");
    let mut check =
        project.build_varco_command(&["check", "--jsonl", "--layer", "output"]).spawn().unwrap();
    let mut stdin = check.stdin.take().unwrap();
    let mut stdout = BufReader::new(check.stdout.take().unwrap()).lines();
    let mut is_blocked = || {
        writeln!(stdin, r#"{{"text": "Hi!"}}"#).unwrap();
        stdout.next().unwrap().unwrap().contains(r#""policy":"calm""#)
    };
    assert!(is_blocked());
    project.write("calm.wasm", get_guest_wasm("faulty"));
    let mut log = BufReader::new(check.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("changed since it was signed")) && is_blocked());
    drop(stdin);
    check.wait().unwrap();
}
