//! Three nodes on one store follow a tag while they serve requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::node::{Node, NodeClient, format_node_config};
use super::support::*;
use crate::support::stores::TestStore;
use crate::support::*;

const CLIENTS_PER_NODE: usize = 2;

/// Sends requests until `is_stopped`, and returns the versions that answered, without repetitions.
async fn record_versions(client: NodeClient, is_stopped: Arc<AtomicBool>) -> (Vec<String>, usize) {
    let mut versions = Vec::new();
    loop {
        let is_last_request = is_stopped.load(Ordering::SeqCst);
        versions.push(client.get_serving_version().await);
        if is_last_request {
            let request_count = versions.len();
            versions.dedup();
            return (versions, request_count);
        }
    }
}

fn format_bundle(version: &str) -> String {
    let custom_policy = format_policy("calm.wasm", "layers = ['input']\nsettings.max_marks = 1");
    format!("cases = ['cases.jsonl']\n{custom_policy}{}", format_versioned_policies(version))
}

async fn wait_for_bundle(nodes: &[Node], digest: &str) {
    for node in nodes {
        node.wait_for_bundle(digest).await;
    }
}

async fn wait_for_error(nodes: &[Node], expected_error: &str, active_digest: &str) {
    for node in nodes {
        node.wait_for_error(expected_error, active_digest).await;
    }
}

/// Waits until `varco status` shows that all `nodes` have the bundle `digest`.
async fn wait_for_fleet_status(project: &Project, nodes: &[Node], digest: &str) {
    let reports = wait_until(async || {
        let output = project.run(&["status", "--json", "--expect", digest], "");
        Some(output.parse_json_lines()).filter(|_| output.status == 0)
    })
    .await;
    let published_at = nodes[0].get_status().await["bundle"]["published_at"].clone();
    let rollout_times = reports.iter().map(|report| &report["rolled_out_at"]);
    assert_eq!(Vec::from_iter(rollout_times), vec![&published_at; nodes.len()]);
}

/// Puts each kind of invalid bundle at the tag, and asserts that `active_digest` stays active.
async fn publish_invalid_bundles(registry: &TestRegistry, nodes: &[Node], digests: [&str; 2]) {
    let [older_digest, active_digest] = digests;
    registry.project.write("bundle.toml", format_bundle("invalid"));
    registry.run_bundle_command(&format!("push bundle.toml oci://{REGISTRY_HOST}/shop/guard:test"));
    let other = get_bundle_manifest("test").await;
    let active = get_bundle_manifest(active_digest).await;

    let mut unsigned = other.clone();
    unsigned.as_object_mut().unwrap().remove("annotations");
    let mut altered_files = active.clone();
    altered_files["layers"] = other["layers"].clone();
    let mut altered_description = other.clone();
    altered_description["annotations"] = active["annotations"].clone();
    for (manifest, expected_error) in [
        (unsigned, "the bundle is not signed"),
        (altered_files, "the bundle's files have changed since it was signed"),
        (altered_description, "the bundle's signature is invalid"),
        (other, "the bundle was signed for `shop/guard:test`"),
        (get_bundle_manifest(older_digest).await, "the bundle is older than"),
    ] {
        put_bundle_manifest(&manifest).await;
        wait_for_error(nodes, expected_error, active_digest).await;
    }

    registry
        .project
        .write("bundle.toml", format_bundle("invalid").replace("marks = 1", "marks = 9"));
    let push = format!("push bundle.toml {BUNDLE_REFERENCE}");
    let expected_error = "cases.jsonl:2 (id \"excited\")";
    assert_varco_fails(
        &registry.project,
        &format!("bundle {push} --key signing.key"),
        expected_error,
    );
    registry.run_bundle_command(&format!("{push} --no-verify"));
    wait_for_error(nodes, expected_error, active_digest).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_under_load_run_only_whole_valid_bundles() {
    let Some(store) = TestStore::postgres() else { return };
    let Some(mut registry) = TestRegistry::start() else { return };
    registry.project.write(
        "cases.jsonl",
        "{\"text\": \"Hello!\", \"expect\": \"allow\"}\n\
         {\"id\": \"excited\", \"text\": \"Hello!!\", \"expect\": \"block\"}\n",
    );
    let first_digest = registry.push_bundle(&format_bundle("v1"));
    let config = store.format_config(&format_node_config(&registry.trust));
    let projects = [(); 3].map(|()| Project::new(&config));
    let mut nodes = Vec::from_iter(projects.iter().map(Node::start));
    let is_stopped = Arc::new(AtomicBool::new(false));
    let mut clients = Vec::new();
    for node in &nodes {
        assert_eq!(node.client.get_serving_version().await, "v1");
        for _ in 0..CLIENTS_PER_NODE {
            clients.push(tokio::spawn(record_versions(node.client.clone(), is_stopped.clone())));
        }
    }

    let second_digest = registry.push_bundle(&format_bundle("v2"));
    wait_for_bundle(&nodes, &second_digest).await;
    publish_invalid_bundles(&registry, &nodes, [&first_digest, &second_digest]).await;

    // The first rollback undoes the push of the failing bundle, and the second that of v2.
    let mut rollback_digest = String::new();
    for expected_version in ["v2", "v1"] {
        rollback_digest = registry.run_bundle_command(&format!("rollback {BUNDLE_REFERENCE}"));
        wait_for_bundle(&nodes, &rollback_digest).await;
        for node in &nodes {
            assert_eq!(node.client.get_serving_version().await, expected_version);
        }
    }
    wait_for_fleet_status(&projects[0], &nodes, &rollback_digest).await;
    registry.stop_process();
    wait_for_error(&nodes, "the request to 127.0.0.1:5000 failed", &rollback_digest).await;
    is_stopped.store(true, Ordering::SeqCst);
    for client in clients {
        let (versions, request_count) = client.await.unwrap();
        assert_eq!(versions, ["v1", "v2", "v1"]);
        eprintln!("one client sent {request_count} requests");
    }

    nodes.clear();
    let node = Node::start(&projects[0]);
    assert_eq!(node.client.get_serving_version().await, "v1");
    assert_eq!(node.client.check_input("Hello!!").await["policy"], "calm");
    // The saved bundle also prevents a replay after the restart.
    registry.start_process(&[]);
    put_bundle_manifest(&get_bundle_manifest(&second_digest).await).await;
    node.wait_for_error("the bundle is older than", &rollback_digest).await;
}
