//! `varco policy push` and `pull`, and `use = "oci://…"`.

use std::net::TcpListener;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::support::*;
use crate::support::*;

/// A project with its own policy cache. It shares only the cache of compiled code.
struct Consumer(Project);

impl Consumer {
    fn new() -> Self {
        let project = Project::empty();
        std::fs::create_dir(project.path("cache")).unwrap();
        let code_cache = get_cache_directory().join("code");
        std::os::unix::fs::symlink(code_cache, project.path("cache/code")).unwrap();
        Self(project)
    }

    fn write_config(&self, reference: &str, keys: &str) {
        let keys = format!("layers = ['input']\nsettings.max_marks = 1\n{keys}");
        self.0.write("varco.toml", format_policy(reference, &keys));
    }

    fn run_varco(&self, arguments: &[&str], stdin: &str) -> ProcessOutput {
        let mut command = self.0.build_varco_command(arguments);
        run_command(command.env("VARCO_CACHE_DIR", self.0.path("cache")), stdin)
    }

    /// Asserts that the policy loads, and blocks a message. Returns the diagnostics.
    #[track_caller]
    fn assert_policy_runs(&self) -> String {
        let output = self.run_varco(&["check", "--json", "--layer", "input", "Hi!!"], "");
        assert_eq!(output.status, 1, "{}", output.stderr);
        assert_eq!(output.parse_json_lines()[0]["policy"], "calm");
        output.stderr
    }

    #[track_caller]
    fn assert_load_fails(&self, expected_error: &str) {
        let output = self.run_varco(&["validate"], "");
        assert_eq!(output.status, 2, "{}", output.stderr);
        assert_contains(&output.stderr, expected_error);
    }
}

fn compute_policy_sha256() -> String {
    hex::encode(Sha256::digest(get_guest_wasm("calm")))
}

#[test]
fn oras_pulls_what_varco_pushed_in_the_standard_layout() {
    let Some(registry) = TestRegistry::start() else { return };
    let pinned_reference = registry.push_signed_policy();
    let target = pinned_reference.replace("oci://127.0.0.1", "localhost");
    registry.run_oras(&format!("pull {target} --output pulled"));
    let project = &registry.project;
    assert!(std::fs::read(project.path("pulled/calm.wasm")).unwrap() == get_guest_wasm("calm"));

    let fetch = |verb| -> Value {
        registry.run_oras(&format!("manifest {verb} {target}")).stdout.parse().unwrap()
    };
    let manifest = fetch("fetch");
    assert_eq!(manifest["mediaType"], "application/vnd.oci.image.manifest.v1+json");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"].as_array().unwrap().len(), 1);
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config = fetch("fetch-config");
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([format!("sha256:{}", compute_policy_sha256())]));
    assert_contains(&config["component"]["exports"].to_string(), "varco:policy/policy@1.");
}

#[test]
fn varco_runs_what_oras_pushed() {
    let Some(registry) = TestRegistry::start() else { return };
    run_varco(&registry.project, "policy sign calm.wasm --key signing.key");
    registry.project.write("config.json", r#"{"architecture": "wasm", "os": "wasip2"}"#);
    let consumer = Consumer::new();
    for (index, (files, trust)) in [
        ("--config config.json:application/vnd.wasm.config.v0+json calm.wasm:application/wasm", ""),
        ("calm.wasm:application/vnd.wasm.content.layer.v1+wasm", ""),
        ("calm.wasm calm.wasm.minisig", registry.trust.as_str()),
    ]
    .into_iter()
    .enumerate()
    {
        registry.run_oras(&format!("push localhost:5000/calm:{index} {files}"));
        consumer.write_config(&format!("oci://{REGISTRY_HOST}/calm:{index}"), trust);
        consumer.assert_policy_runs();
    }
    registry.run_oras("push localhost:5000/calm:text config.json");
    consumer.write_config(&format!("oci://{REGISTRY_HOST}/calm:text"), "");
    consumer.assert_load_fails("the artifact is not a policy");
}

#[test]
fn pull_writes_the_policy_with_its_signature() {
    let Some(registry) = TestRegistry::start() else { return };
    registry.push_signed_policy();
    let project =
        Project::new(&(format_policy("calm.wasm", "settings.max_marks = 1") + &registry.trust));
    let pull = format!("policy pull {POLICY_REFERENCE}");
    assert_contains(&run_varco(&project, &pull).stderr, "trusted and verified");
    run_varco(&project, "validate");
    let inspected = run_varco(&project, &format!("policy inspect {POLICY_REFERENCE}")).stdout;
    assert_contains(&inspected, "trusted and verified");
    assert_contains(&inspected, &compute_policy_sha256());

    registry.run_oras("push localhost:5000/shop/calm:1 calm.wasm");
    assert_contains(&run_varco(&project, &pull).stderr, "none (unsigned)");
    assert!(!project.path("calm.wasm.minisig").exists());
}

#[test]
fn trust_and_pins_apply_to_the_bytes_that_run() {
    let Some(mut registry) = TestRegistry::start() else { return };
    let pinned_reference = registry.push_signed_policy();
    let pin = format!("sha256 = '{}'\n", compute_policy_sha256());
    let consumer = Consumer::new();
    consumer.write_config(POLICY_REFERENCE, &registry.trust);
    consumer.assert_policy_runs();

    // The tag moves to another file, first with the signature of the original one.
    registry.project.write("calm.wasm", get_guest_wasm("faulty"));
    let push = format!("policy push calm.wasm {POLICY_REFERENCE}");
    run_varco(&registry.project, &push);
    consumer.assert_load_fails("the file has changed since it was signed");
    std::fs::remove_file(registry.project.path("calm.wasm.minisig")).unwrap();
    run_varco(&registry.project, &push);
    consumer.assert_load_fails("[trust] requires a signature");
    consumer.write_config(POLICY_REFERENCE, &pin);
    consumer.assert_load_fails("does not match the pinned digest");
    consumer.write_config(&pinned_reference, &(pin + &registry.trust));
    consumer.assert_policy_runs();

    let other_consumer = Consumer::new();
    other_consumer.write_config(&pinned_reference, "");
    let corrupt_bytes = vec![0; get_guest_wasm("calm").len()];
    registry.overwrite_blob(&format!("sha256:{}", compute_policy_sha256()), &corrupt_bytes);
    other_consumer.assert_load_fails("does not match its digest");

    // No rejected version has replaced the cached one, to which `[trust]` still applies.
    registry.stop_process();
    consumer.write_config(POLICY_REFERENCE, &registry.trust);
    assert_contains(&consumer.assert_policy_runs(), "using the cached copy");
    let other_trust = run_varco(&registry.project, "policy keygen other.key").stdout;
    consumer.write_config(POLICY_REFERENCE, &other_trust);
    consumer.assert_load_fails("the request to 127.0.0.1:5000 failed");
}

#[test]
fn hooks_and_digests_use_the_cache_without_a_request() {
    let Some(mut registry) = TestRegistry::start() else { return };
    let pinned_reference = registry.push_signed_policy();
    let consumer = Consumer::new();
    let assert_hook_decides = || {
        for (prompt, is_blocked) in [("Hi!!", true), ("Hi", false)] {
            let event =
                json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt});
            let output = consumer.run_varco(&["hook", "codex"], &event.to_string());
            let is_denied = output.status != 0 || output.stdout.contains("block");
            assert_eq!(is_denied, is_blocked, "{}{}", output.stdout, output.stderr);
        }
    };
    for reference in [POLICY_REFERENCE, &pinned_reference] {
        consumer.write_config(reference, &registry.trust);
        assert_hook_decides();
    }

    registry.stop_process();
    let listener = TcpListener::bind(REGISTRY_HOST).unwrap();
    listener.set_nonblocking(true).unwrap();
    consumer.assert_policy_runs();
    assert_eq!(consumer.run_varco(&["model", "pull"], "").status, 0);
    consumer.write_config(POLICY_REFERENCE, &registry.trust);
    assert_hook_decides();
    assert!(listener.accept().is_err(), "a command connected to the registry");
}

#[test]
fn invalid_reference_or_file_is_refused_before_any_request() {
    let project = Project::empty();
    project.write("calm.wasm", get_guest_wasm("calm"));
    project.write("text.wasm", "text");
    let digest = format!("sha256:{}", compute_policy_sha256());
    for (arguments, expected_error) in [
        ("calm.wasm 127.0.0.1:1/calm:1", "expected oci://HOST/NAME:TAG"),
        ("calm.wasm oci://127.0.0.1:1", "expected oci://HOST/NAME:TAG"),
        ("calm.wasm oci://127.0.0.1:1/Calm:1", "with NAME in lower case"),
        ("calm.wasm oci://127.0.0.1:1/a/../b:1", "expected oci://HOST/NAME:TAG"),
        ("calm.wasm oci://ann:secret@127.0.0.1:1/calm:1", "use `docker login`"),
        (format!("calm.wasm oci://127.0.0.1:1/calm@{digest}").as_str(), "cannot push to a digest"),
        ("text.wasm oci://127.0.0.1:1/calm:1", "not a WebAssembly component"),
        ("secrets oci://127.0.0.1:1/calm:1", "a stock policy is built in"),
    ] {
        assert_varco_fails(&project, &format!("policy push {arguments}"), expected_error);
    }
}

#[tokio::test]
async fn program_without_a_client_names_the_builder_method() {
    let result =
        create_guard_builder().load(create_source(&format_policy(POLICY_REFERENCE, ""))).await;
    assert_contains(&result.err().unwrap().to_string(), "see `GuardBuilder::registry`");
}
