//! What a node refuses in a validly signed bundle. These tests need no registry.

use std::sync::Arc;

use minisign::{KeyAlgorithm, KeyPair};
use proptest::prelude::*;
use serde_json::json;
use varco::registry::{BUNDLE_CONFIG_FILE, Bundle, BundleInfo, normalize_bundle_path};
use varco::{Caller, Guard, LoadError, Outcome, Ruling, Source};

use crate::support::mock::format_model;
use crate::support::*;

/// Creates a bundle that has every test guest.
fn create_bundle(key_pair: &KeyPair, bundle_toml: &str) -> Bundle {
    let guests = varco_test_guests::POLICIES.iter();
    let files = guests.map(|(name, bytes)| (format!("{name}.wasm"), Arc::from(*bytes)));
    let signed_bytes = b"description".as_slice();
    Bundle {
        info: BundleInfo {
            reference: "oci://registry/guard:prod".into(),
            digest: String::new(),
            published_at: jiff::Timestamp::UNIX_EPOCH,
        },
        signed_bytes: signed_bytes.into(),
        signature: minisign::sign(None, &key_pair.sk, signed_bytes, None, None)
            .unwrap()
            .into_string(),
        files: files.chain([(BUNDLE_CONFIG_FILE.into(), bundle_toml.as_bytes().into())]).collect(),
    }
}

/// Loads a bundle with a node's file, beside which `local.wasm` and `local.jsonl` exist.
async fn load_with_bundle(node_toml: &str, bundle_toml: &str) -> Result<Guard, LoadError> {
    let key_pair = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519).unwrap();
    let project =
        Project::new(&format!("{node_toml}\n[trust]\nkeys = ['{}']", key_pair.pk.to_base64()));
    project.write("local.wasm", get_guest_wasm("calm"));
    project.write("local.jsonl", r#"{"text": "Hi", "expect": "allow"}"#);
    let source = Source::file(project.path("varco.toml"))
        .unwatched()
        .with_bundle(create_bundle(&key_pair, bundle_toml));
    create_guard_builder().load(source).await
}

async fn assert_rejected(node_toml: &str, bundle_toml: &str, expected_error: &str) {
    let result = load_with_bundle(node_toml, bundle_toml).await;
    assert_contains(&result.err().expect(bundle_toml).to_string(), expected_error);
}

fn format_required_policy(source: &str, keys: &str) -> String {
    format_policy(source, &format!("required = true\n{keys}"))
}

#[tokio::test]
async fn bundle_cannot_set_any_other_top_level_key() {
    let schema = create_guard_builder().generate_config_schema([]);
    let keys = schema["properties"].as_object().unwrap().keys();
    let keys = Vec::from_iter(keys.filter(|key| !["policy", "cases"].contains(&key.as_str())));
    assert!(keys.len() >= 20, "{keys:?}");
    for key in keys {
        let toml = format!("{key} = {{}}\n{}", format_policy("secrets", ""));
        assert_rejected("", &toml, &format!("a bundle sets policies only: unknown field `{key}`"))
            .await;
    }
}

#[tokio::test]
async fn bundle_gets_only_the_grants_and_limits_that_the_node_allows() {
    let model = format_model("openai", "http://127.0.0.1:1");
    let calm = |keys| format_policy("calm.wasm", &format!("settings.max_marks = 1\n{keys}"));
    for (toml, allowance, expected_error) in [
        (calm("grants = ['facts']"), "grants = ['facts']", "needs the grant `facts`"),
        (format_policy("judge", ""), "grants = ['model']", "needs the grant `model`"),
        (calm("timeout_ms = 101"), "max_timeout_ms = 101", "`timeout_ms` is 101"),
        (calm("memory_mb = 65"), "max_memory_mb = 65", "`memory_mb` is 65"),
    ] {
        assert_rejected(&model, &toml, expected_error).await;
        load_with_bundle(&format!("{model}[bundle]\n{allowance}"), &toml).await.unwrap();
    }
    let toml = format_policy("paraphrase.wasm", "");
    assert_rejected("[bundle]\ngrants = ['inference']", &toml, "which it was not granted").await;
}

#[tokio::test]
async fn bundle_cannot_read_the_nodes_files() {
    let policy = format_policy("secrets", "");
    for (toml, expected_error) in [
        (format_policy("local.wasm", ""), "the bundle has no file `local.wasm`"),
        (format_policy("a/../calm.wasm", ""), "not a relative path inside"),
        (format_policy("oci://127.0.0.1:1/a:1", ""), "the bundle has no file"),
        (format!("cases = ['local.jsonl']\n{policy}"), "the bundle has no file `local.jsonl`"),
        (format!("cases = ['/etc/passwd']\n{policy}"), "not a relative path inside"),
    ] {
        assert_rejected("", &toml, expected_error).await;
    }
}

#[test]
fn normalized_path_stays_inside_its_directory() {
    let paths = r"(oci://)?(/|\.|\.\.|a|b\.wasm){0,8}";
    let result = create_proptest_runner(500).run(&paths, |path| {
        if let Ok(name) = normalize_bundle_path(&path) {
            prop_assert!(name.split('/').all(|segment| !["", ".", ".."].contains(&segment)));
            prop_assert_eq!(normalize_bundle_path(&name).unwrap(), name);
        }
        Ok(())
    });
    result.unwrap();
}

#[tokio::test]
async fn bundle_cannot_take_the_name_of_a_nodes_policy() {
    let phrases = "settings.phrases = ['forbidden']";
    for (keys, name) in [("", "patterns"), ("name = 'words'", "words")] {
        let node_toml = format_required_policy("patterns", &format!("{keys}\n{phrases}"));
        let toml = format_patterns_policy(name, "phrases = ['other']");
        assert_rejected(&node_toml, &toml, &format!("has a policy named `{name}`")).await;
    }
}

#[tokio::test]
async fn bundle_cannot_edit_text_past_a_required_policy() {
    let node_toml = format_required_policy("patterns", "settings.phrases = ['forbidden']");
    for (phrase, replacement) in [("forbidden", "harmless"), ("harmless", "forbidden")] {
        let settings =
            format!("phrases = ['{phrase}'], action = 'redact', replacement = '{replacement}'");
        let toml = format_policy("patterns", &format!("settings = {{ {settings} }}"));
        let guard = load_with_bundle(&node_toml, &toml).await.unwrap();
        assert_decided(&check_input(&guard, phrase).await.report, Outcome::Block, Some("patterns"));
    }
}

#[tokio::test]
async fn bundle_cannot_overwrite_a_label_that_a_required_policy_reads() {
    let format_labeller = |phrase, mood| {
        format!("settings = {{ phrases = ['{phrase}'], action = 'label', labels.mood = '{mood}' }}")
    };
    let rule = r#"settings.rules = [{ when = 'labels.mood == "angry"', action = 'block' }]"#;
    let node_toml = format_required_policy("patterns", &format_labeller("furious", "angry"))
        + &format_required_policy("tool-rules", rule);
    let toml = format_policy("patterns", &format_labeller("refund", "calm"));
    let guard = load_with_bundle(&node_toml, &toml).await.unwrap();
    for (messages, expected_outcome) in [
        (["furious refund", "Hi"], Outcome::Block),
        (["furious", "refund"], Outcome::Block),
        (["refund", "furious"], Outcome::Block),
        (["refund", "Hi"], Outcome::Allow),
    ] {
        let mut interaction = guard.begin(Caller::user("u-1"));
        for message in messages {
            assert!(interaction.input(message).await.report.outcome.passes());
        }
        let report = interaction.tool_call("refund", json!({})).await.report;
        assert_eq!(report.outcome, expected_outcome, "{messages:?}");
    }
}

#[tokio::test]
async fn nodes_own_cases_also_gate_a_bundle() {
    let toml = format_patterns_policy("words", "phrases = ['hi']");
    assert_rejected("cases = ['local.jsonl']", &toml, "local.jsonl:1 expects allow").await;
}

#[tokio::test]
async fn new_bundle_does_not_activate_a_truncated_node_file() {
    let key_pair = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519).unwrap();
    let trust = format!("[trust]\nkeys = ['{}']\n", key_pair.pk.to_base64());
    let project = Project::new(&(trust.clone() + &format_required_policy("secrets", "")));
    let create_version = |phrase| {
        create_bundle(
            &key_pair,
            &format_patterns_policy("words", &format!("phrases = ['{phrase}']")),
        )
    };
    let source = Source::file(project.path("varco.toml")).with_bundle(create_version("first"));
    let guard = create_guard_builder().load(source).await.unwrap();
    project.write("varco.toml", trust);
    let error = guard.replace_bundle(create_version("second")).await.unwrap_err();
    assert_contains(&error.to_string(), "removes policy `secrets`");
    assert_eq!(guard.policy_set().policies().count(), 2);
}

#[tokio::test]
async fn bundle_cannot_pseudonymize_a_value_past_a_required_policy() {
    let toml = format_policy("pii", "name = 'pseudonyms'\nsettings.action = 'pseudonymize'");
    let node_toml = format_required_policy("pii", "layers = ['output']");
    assert_rejected(&node_toml, &toml, "could not redact this policy's pseudonyms").await;

    let node_toml = format_required_policy("pii", "layers = ['input', 'tool.result', 'output']");
    let guard = load_with_bundle(&node_toml, &toml).await.unwrap();
    let mut interaction = guard.begin(Caller::user("u-1"));
    let Ruling::Pass(text) = interaction.input("Write to ann@shop.it").await.ruling else {
        panic!()
    };
    assert_eq!(text, "Write to [EMAIL]");
}
