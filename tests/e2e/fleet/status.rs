//! Nodes on one store report their policies, and `varco status` and the console compare them.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use varco::fleet::NodeState::{self, Behind, Current, ReloadFailed, Unresponsive};
use varco::{Control, Guard};

use crate::server::console::session::ConsoleSession;
use crate::server::support::*;
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    target_follows_rollout_and_rollback,
    start_with_an_old_set_is_not_a_rollout,
    crashed_node_ages_out,
);

/// A guard in this process that reports its status. Each step advances the store's clock.
struct Node<'a> {
    store: &'a TestStore,
    name: &'static str,
    guard: Guard,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// Formats a configuration whose policies depend on `version`, and the rest on `node_name`.
fn format_config(node_name: &str, version: &str) -> String {
    let policy = format_patterns_policy("words", &format!("phrases = ['{version}']"));
    format!("# {node_name}\n{policy}[server]\npublic_url = 'http://{node_name}.example'\n")
}

impl<'a> Node<'a> {
    async fn start(store: &'a TestStore, name: &'static str, version: &str) -> Self {
        store.clock.advance("1s");
        let guard = store.load_guard(&format_config(name, version)).await;
        let (stop, stopped) = oneshot::channel();
        let task_guard = guard.clone();
        let task = tokio::spawn(async move {
            task_guard.report_status(name, async { stopped.await.unwrap_or_default() }).await;
        });
        let node = Self { store, name, guard, stop, task };
        node.wait_for_report().await;
        node
    }

    async fn load_config(&self, toml: &str) {
        self.store.clock.advance("1s");
        let _ = self.guard.replace(create_source(&self.store.format_config(toml))).await;
        self.wait_for_report().await;
    }

    async fn load_version(&self, version: &str) {
        self.load_config(&format_config(self.name, version)).await;
    }

    async fn wait_for_report(&self) {
        let control = self.guard.control();
        let status = self.guard.status().borrow().clone();
        wait_until(async || {
            let nodes = control.load_fleet_status(None).await.unwrap().nodes;
            nodes.into_iter().map(|node| node.report).find(|report| {
                report.name == self.name
                    && report.reported_at == control.now()
                    && report.digest == status.digest
                    && report.reload_error.is_some() == status.error.is_some()
            })
        })
        .await;
    }

    async fn shut_down(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap();
    }

    async fn crash(self) {
        self.task.abort();
        self.task.await.unwrap_err();
    }
}

/// Lists the nodes' states, in the order of their names.
async fn list_states(control: &Control) -> Vec<NodeState> {
    control.load_fleet_status(None).await.unwrap().nodes.iter().map(|node| node.state).collect()
}

async fn target_follows_rollout_and_rollback(store: &TestStore) {
    let a = Node::start(store, "a", "v1").await;
    let b = Node::start(store, "b", "v1").await;
    let c = Node::start(store, "c", "v1").await;
    let control = a.guard.control();
    assert_eq!(list_states(&control).await, [Current; 3]);

    a.load_version("v2").await;
    assert_eq!(list_states(&control).await, [Current, Behind, Behind]);
    // A change to a node's own tables is not a rollout.
    b.load_config(&(format_config("b", "v1") + "max_requests = 9")).await;
    assert_eq!(list_states(&control).await, [Current, Behind, Behind]);
    b.load_version("v2").await;
    c.load_config("[[policy]]\nuse = 'pi'").await;
    assert_eq!(list_states(&control).await, [Current, Current, Behind]);

    a.load_version("v1").await;
    assert_eq!(list_states(&control).await, [Current, Behind, ReloadFailed]);
    b.load_version("v1").await;
    c.load_version("v1").await;
    assert_eq!(list_states(&control).await, [Current; 3]);
}

async fn start_with_an_old_set_is_not_a_rollout(store: &TestStore) {
    let a = Node::start(store, "a", "v1").await;
    let b = Node::start(store, "b", "v1").await;
    let control = a.guard.control();
    b.shut_down().await;
    a.load_version("v2").await;
    assert_eq!(list_states(&control).await, [Current]);

    let b = Node::start(store, "b", "v1").await;
    let _c = Node::start(store, "c", "v1").await;
    assert_eq!(list_states(&control).await, [Current, Behind, Behind]);

    b.shut_down().await;
    let _b = Node::start(store, "b", "v3").await;
    assert_eq!(list_states(&control).await, [Behind, Current, Behind]);
}

async fn crashed_node_ages_out(store: &TestStore) {
    let a = Node::start(store, "a", "v1").await;
    let control = a.guard.control();
    Node::start(store, "b", "v2").await.crash().await;
    Node::start(store, "b", "v2").await.crash().await;
    assert_eq!(list_states(&control).await, [Behind, Current]);

    for (elapsed, expected) in [("40s", &[Current, Unresponsive][..]), ("5m", &[Current])] {
        store.clock.advance(elapsed);
        a.load_config(&format!("# {elapsed}\n{}", format_config("a", "v1"))).await;
        assert_eq!(list_states(&control).await, expected);
    }
}

#[tokio::test]
async fn policy_digest_covers_only_what_policies_do() {
    let compute_digest =
        async |toml: &str| load_guard(toml).await.policy_set().compute_policy_digest();
    let base =
        "[[policy]]\nuse = 'pii'\n[[policy]]\nuse = 'size'\nsettings = { min = 1, max = 9 }\n";
    let base_digest = compute_digest(base).await;
    let reformatted = base.replace("min = 1, max = 9", "max = 9,min = 1").replace('\n', "\r\n");
    assert_eq!(compute_digest(&reformatted).await, base_digest);
    for keys in
        ["mode = 'shadow'", "[pseudonyms]\nredact = ['card']", "[agents.a]\npolicies = ['pii']"]
    {
        assert_ne!(compute_digest(&format!("{base}{keys}")).await, base_digest, "{keys}");
    }

    let mut digests = Vec::new();
    for guest in ["probe", "faulty"] {
        let source = create_source(&format_policy("p.wasm", "grants = ['facts']"));
        let source = source.with_wasm("p.wasm", get_guest_wasm(guest));
        let guard = create_guard_builder().load(source).await.unwrap();
        digests.push(guard.policy_set().compute_policy_digest());
    }
    assert_ne!(digests[0], digests[1]);
}

/// Runs `varco status` until `predicate` accepts its nodes, and returns its exit status.
async fn wait_for_nodes(store: &TestStore, predicate: impl Fn(&[Value]) -> bool) -> i32 {
    wait_until(async || {
        let output = store.project.run(&["status", "--json"], "");
        predicate(&output.parse_json_lines()).then_some(output.status)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn command_and_console_show_the_servers() {
    let store = Arc::new(TestStore::sqlite());
    let output = store.write_config(&build_base_config()).run(&["status"], "");
    assert_eq!((output.status, store.project.path("varco.db").exists()), (1, false));

    let toml =
        build_base_config() + &build_credential("operator", "ann", "role = 'viewer'\ntenant = 't'");
    let mode = WireMode::buffered(WireFormat::Chat);
    let mut server = TestServer::start_with_store(store.clone(), mode, &toml).await;
    let port_suffix = server.url.split_at(server.url.rfind(':').unwrap()).1;
    let has_port = |node: &Value| node["name"].as_str().unwrap().ends_with(port_suffix);
    assert_eq!(wait_for_nodes(&store, |nodes| nodes.iter().any(has_port)).await, 0);
    let validation = store.run_json_command(&["validate"]).remove(0);
    let digest = validation["policy_digest"].as_str().unwrap();
    for (expected, status) in
        [(digest, 0), (digest.split_at(12).0, 0), ("000000000000", 1), ("", 2)]
    {
        assert_eq!(store.project.run(&["status", "--expect", expected], "").status, status);
    }

    server.reload_config(&toml.replace("'pii'", "'<pi>'")).await;
    assert_eq!(wait_for_nodes(&store, |nodes| nodes[0]["state"] == "reload_failed").await, 1);
    assert_contains(&store.project.run(&["status"], "").stdout, "refused a reload: varco.toml:2: ");
    let page = ConsoleSession::sign_in(&server, "boss").await.get_page("/nodes").await.body;
    let table = page.split("<tbody>").nth(1).unwrap();
    for expected in [port_suffix, "reload failed", "policy `&lt;pi&gt;`", digest] {
        assert_contains(table, expected);
    }
    assert_eq!(ConsoleSession::sign_in(&server, "ann").await.get_page("/nodes").await.status, 403);

    server.send_sigterm();
    assert!(server.wait_for_exit());
    assert_contains(&store.project.run(&["status"], "").stderr, "No `varco serve` is running");
}
