//! A node under constant pushes and rollbacks of its bundle, and restarts of its registry.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use walkdir::WalkDir;

use super::assertions::{
    MAX_IDLE_DESCRIPTORS, assert_clean_log, get_record_id, list_unrecorded_keys,
};
use super::resources::{count_descriptors, monitor_resources};
use super::run::SoakRun;
use crate::registry::node::{Node, NodeClient, format_node_config};
use crate::registry::support::{BUNDLE_REFERENCE, TestRegistry, format_versioned_policies};
use crate::server::support::CARD_NUMBER;
use crate::support::stores::TestStore;
use crate::support::*;

const CLIENT_COUNT: usize = 4;
const REQUIRED_EVENTS: [&str; 5] =
    ["failing bundles", "pushes", "registry restarts", "rollbacks", "version changes"];
const CASES: &str = "{\"text\": \"Hello\", \"expect\": \"allow\"}\n";

/// The version of each valid publication, in order. It is appended before the tag moves.
type Publications = Arc<Mutex<Vec<String>>>;

fn format_bundle(version: &str) -> String {
    let policies = format_policy("pii", "name = 'pii'") + &format_versioned_policies(version);
    format!("cases = ['cases.jsonl']\n{policies}")
}

/// Asserts that each decision comes from one whole, valid bundle, and from none older than that of
/// the previous decision. Returns the decisions' record IDs.
async fn run_client(node: NodeClient, run: Arc<SoakRun>, versions: Publications) -> Vec<String> {
    let mut record_ids = Vec::new();
    let mut publication_index = 0;
    while run.is_running() {
        let text = format!("left right {CARD_NUMBER} #{}", run.count_event("requests"));
        let event = json!({"layer": "input", "text": text, "return_interaction": true});
        let decision = node.check_event(&event).await;
        assert_eq!(decision["outcome"], "allow", "{decision}");
        let words: Vec<_> = decision["text"].as_str().unwrap().split(' ').collect();
        assert_eq!(words[1..3], [words[0], "[CARD]"], "{decision}");
        let distance = versions.lock().unwrap()[publication_index..]
            .iter()
            .position(|version| version == words[0])
            .unwrap_or_else(|| panic!("the bundle is stale or invalid: {decision}"));
        if distance > 0 {
            publication_index += distance;
            run.count_event("version changes");
        }
        record_ids.push(decision["interaction"].as_str().unwrap().into());
        sleep(Duration::from_millis(2)).await;
    }
    record_ids
}

struct Publisher {
    registry: TestRegistry,
    versions: Publications,
    /// The versions that successive rollbacks restore, the next one last.
    rollback_stack: Vec<String>,
}

impl Publisher {
    /// Returns the new digest.
    fn push_version(&mut self, number: u64) -> String {
        let version = format!("v{number}");
        let mut versions = self.versions.lock().unwrap();
        self.rollback_stack.extend(versions.last().cloned());
        versions.push(version.clone());
        drop(versions);
        self.registry.push_bundle(&format_bundle(&version))
    }

    /// Pushes a bundle that fails its case, so that no node may activate it.
    fn push_failing_bundle(&mut self) {
        self.rollback_stack.extend(self.versions.lock().unwrap().last().cloned());
        let policy = format_patterns_policy("greetings", "phrases = ['hello']");
        self.registry.project.write("bundle.toml", format_bundle("invalid") + &policy);
        let arguments = format!("push bundle.toml {BUNDLE_REFERENCE} --no-verify");
        self.registry.run_bundle_command(&arguments);
    }

    /// Returns the new digest.
    fn roll_back(&mut self) -> String {
        self.versions.lock().unwrap().push(self.rollback_stack.pop().unwrap());
        self.registry.run_bundle_command(&format!("rollback {BUNDLE_REFERENCE}"))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn node_runs_only_whole_valid_bundles_in_order() {
    let Some(registry) = TestRegistry::start() else { return };
    registry.project.write("cases.jsonl", CASES);
    let store = TestStore::sqlite();
    let project = store.write_config(&format_node_config(&registry.trust));
    let versions = Publications::default();
    let mut publisher =
        Publisher { registry, versions: versions.clone(), rollback_stack: Vec::new() };
    publisher.push_version(0);
    let node = Node::start(project);

    // The clients and the monitor are tasks, because publishing blocks this thread.
    let run = Arc::new(SoakRun::start("bundles", 3, &REQUIRED_EVENTS));
    let clients = [(); CLIENT_COUNT]
        .map(|()| tokio::spawn(run_client(node.client.clone(), run.clone(), versions.clone())));
    let process_id = node.process_id();
    let monitored_run = run.clone();
    let monitor = tokio::spawn(async move { monitor_resources(&monitored_run, process_id).await });
    let mut rng = fastrand::Rng::with_seed(1);
    while run.is_running() && !clients.iter().any(|client| client.is_finished()) {
        publisher.push_version(run.count_event("pushes"));
        // The node polls every 50 ms, so the registry stops before, during or after its download.
        sleep(Duration::from_millis(rng.u64(..80))).await;
        publisher.registry.stop_process();
        publisher.registry.start_process(&[]);
        run.count_event("registry restarts");

        let digest = publisher.push_version(run.count_event("pushes"));
        node.wait_for_bundle(&digest).await;
        publisher.push_failing_bundle();
        run.count_event("failing bundles");
        node.wait_for_error("cases.jsonl:1", &digest).await;
        for _ in 0..2 {
            node.wait_for_bundle(&publisher.roll_back()).await;
            run.count_event("rollbacks");
        }
    }
    let mut record_ids = Vec::new();
    for client in clients {
        record_ids.extend(client.await.unwrap());
    }
    monitor.await.unwrap();
    run.print_counts();

    let last_version = versions.lock().unwrap().pop().unwrap();
    assert_eq!(node.client.get_serving_version().await, last_version);
    assert!(count_descriptors(process_id) < MAX_IDLE_DESCRIPTORS);
    // The node keeps one bundle on disk: a manifest, a description, two files and a lock.
    let list_saved_files = || WalkDir::new(project.path("varco.bundles")).min_depth(2).into_iter();
    wait_until(async || (list_saved_files().count() <= 5).then_some(())).await;
    assert_clean_log(&std::fs::read_to_string(project.path("log")).unwrap());
    wait_until(async || {
        list_unrecorded_keys(project, &record_ids, get_record_id).is_empty().then_some(())
    })
    .await;
}
