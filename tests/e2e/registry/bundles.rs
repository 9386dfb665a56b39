//! `varco bundle`, and changes to the file of a node that follows a bundle.

use super::node::{Node, format_node_config};
use super::support::*;
use crate::support::*;

#[test]
fn push_refuses_what_a_bundle_may_not_contain() {
    let Some(registry) = TestRegistry::start() else { return };
    let project = &registry.project;
    run_varco(project, &format!("policy push calm.wasm {POLICY_REFERENCE}"));
    project.write("set/empty", "");
    std::os::unix::fs::symlink("../signing.key", project.path("set/link.jsonl")).unwrap();
    let sparse_file = std::fs::File::create(project.path("set/large.wasm")).unwrap();
    sparse_file.set_len(257 << 20).unwrap();
    let policy = format_versioned_policies("v1");
    let absolute_path = project.path("calm.wasm").display().to_string();
    for (toml, expected_error) in [
        (format!("{policy}[[key]]\nname = 'a'"), "a bundle sets policies only"),
        (String::new(), "the bundle has no policies"),
        (format_policy("../calm.wasm", ""), "not a relative path inside"),
        (format_policy(&absolute_path, ""), "not a relative path inside"),
        (format!("cases = ['link.jsonl']\n{policy}"), "links to a file outside"),
        (format_policy("large.wasm", ""), "the bundle exceeds 268435456 bytes"),
        (format_policy(POLICY_REFERENCE, ""), "needs a trusted signature, a digest or `sha256`"),
        (format_policy("patterns", "settings.phrase = []"), "set/bundle.toml:3"),
    ] {
        project.write("set/bundle.toml", toml);
        let arguments = format!("bundle push set/bundle.toml {BUNDLE_REFERENCE} --key signing.key");
        assert_varco_fails(project, &arguments, expected_error);
    }
    assert_eq!(registry.run_oras("repo ls localhost:5000").stdout.trim(), "shop/calm");
}

#[tokio::test(flavor = "multi_thread")]
async fn bundle_embeds_its_registry_policies_and_survives_a_copy_by_oras() {
    let Some(mut registry) = TestRegistry::start() else { return };
    registry.push_signed_policy();
    let toml = format_policy(POLICY_REFERENCE, "layers = ['input']\nsettings.max_marks = 1");
    let digest = registry.push_bundle(&toml);
    registry.run_oras("pull localhost:5000/shop/guard:prod --output pulled");
    assert_eq!(std::fs::read_to_string(registry.project.path("pulled/bundle.toml")).unwrap(), toml);

    // The copy is in a registry that does not have the policy's own repository.
    registry.run_oras("cp --to-oci-layout localhost:5000/shop/guard:prod layout:prod");
    registry.stop_process();
    registry.start_process(&[("REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY", "mirror")]);
    registry.run_oras("cp --from-oci-layout layout:prod localhost:5000/shop/guard:prod");

    let project = Project::new(&format_node_config(&registry.trust));
    let node = Node::start_with_options(
        &project,
        &format!("oci://localhost:5000/shop/guard@{digest}"),
        &[],
    );
    assert_eq!(node.client.check_input("Hello!!").await["policy"], "calm");
    let status = node.get_status().await;
    assert_contains(&registry.trust, status["policies"][0]["signer"].as_str().unwrap());
    let validated = run_varco(&project, &format!("validate --json --bundle {BUNDLE_REFERENCE}"));
    assert_eq!(validated.parse_json_lines()[0]["digest"], status["digest"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn rollback_restores_only_trusted_bundles() {
    let Some(registry) = TestRegistry::start() else { return };
    let project = &registry.project;
    let rollback = format!("bundle rollback {BUNDLE_REFERENCE} --key signing.key");
    assert_varco_fails(project, &rollback, "has no bundle with a trusted signature");
    let first_digest = registry.push_bundle(&format_versioned_policies("v1"));
    assert_varco_fails(project, &rollback, "has no earlier bundle");
    registry.push_bundle(&format_versioned_policies("v2"));
    registry.push_bundle(&format_versioned_policies("v3"));
    let node_project = Project::new(&format_node_config(&registry.trust));
    let node = Node::start(&node_project);

    run_varco(project, "policy keygen other.key");
    project.write("bundle.toml", format_versioned_policies("untrusted"));
    let push = format!("bundle push bundle.toml {BUNDLE_REFERENCE} --key other.key");
    let output = run_varco(project, &push);
    let untrusted_digest = output.stdout.trim().split_once('@').unwrap().1;
    assert_varco_fails(
        project,
        &format!("{rollback} --to {untrusted_digest}"),
        "not under [trust]",
    );
    project.write("node.toml", format_node_config(&registry.trust));
    assert_varco_fails(
        project,
        &format!("{push} --node node.toml"),
        "the signing key is not under",
    );

    let to_first = format!(" --to {first_digest}");
    for (option, expected_version) in
        [("", "v3"), (to_first.as_str(), "v1"), ("", "v3"), ("", "v2")]
    {
        let digest = registry.run_bundle_command(&format!("rollback {BUNDLE_REFERENCE}{option}"));
        node.wait_for_bundle(&digest).await;
        assert_eq!(node.client.get_serving_version().await, expected_version);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn node_file_still_reloads_and_decides_which_bundle_is_accepted() {
    let Some(registry) = TestRegistry::start() else { return };
    let first_digest = registry.push_bundle(&format_versioned_policies("v1"));
    let config = format_node_config(&registry.trust);
    let project = Project::new(&config);
    let node = Node::start(&project);

    // An edit that does not help the rejected bundle applies, and does not hide the error.
    let toml = format_versioned_policies("v2") + "timeout_ms = 500\n";
    let second_digest = registry.push_bundle(&toml);
    node.wait_for_error("`max_timeout_ms` in the node's [bundle] table is 100", &first_digest)
        .await;
    let own_policy = format_patterns_policy("own", "phrases = ['forbidden']");
    project.write("varco.toml", format!("{config}{own_policy}"));
    let status = node.wait_for_status(|status| status["policies"][0]["name"] == "own").await;
    assert_contains(status["reload_error"].as_str().unwrap(), "max_timeout_ms");

    let config = config + "max_timeout_ms = 500\n";
    project.write("varco.toml", format!("{config}{own_policy}"));
    node.wait_for_bundle(&second_digest).await;

    // A bundle that arrives while the file is invalid is activated once the file is repaired.
    project.write("varco.toml", &config);
    node.wait_for_error("the file is truncated", &second_digest).await;
    let third_digest = registry.push_bundle(&format_versioned_policies("v3"));
    assert_eq!(node.client.check_input("forbidden").await["policy"], "own");
    project.write("varco.toml", format!("{config}{own_policy}"));
    node.wait_for_bundle(&third_digest).await;

    // The new key replaces the old one as soon as it has signed a bundle.
    let new_trust = run_varco(&registry.project, "policy keygen new.key").stdout;
    project.write("varco.toml", format_node_config(&new_trust));
    node.wait_for_error("a key that is not under [trust]", &third_digest).await;
    let push = format!("bundle push bundle.toml {BUNDLE_REFERENCE} --key new.key");
    let output = run_varco(&registry.project, &push);
    node.wait_for_bundle(output.stdout.trim().split_once('@').unwrap().1).await;
}
