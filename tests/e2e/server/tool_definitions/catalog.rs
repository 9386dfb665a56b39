//! The catalog's contract with a front end that forwards raw definitions.

use serde_json::{Value, json};
use varco::tools::{CallAuthorization, PinStatus, ToolCatalog};
use varco::{Caller, Guard};

use super::fixture::build_tool;
use crate::server::support::build_base_config;
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    call_to_a_pinned_tool_does_not_read_the_store,
    change_on_one_node_invalidates_another,
    concurrent_first_sights_pin_one_version,
);

async fn review_tools(guard: &Guard, catalog: &ToolCatalog, tools: &[Value]) -> Vec<Value> {
    catalog.review_tools(&guard.begin(Caller::user("ann")), tools.to_vec()).await.unwrap()
}

async fn authorize_call(guard: &Guard, catalog: &ToolCatalog, name: &str) -> CallAuthorization {
    catalog.authorize_call(&mut guard.begin(Caller::user("ann")), name, &json!({})).await.unwrap()
}

async fn call_to_a_pinned_tool_does_not_read_the_store(store: &TestStore) {
    let guard = store.load_guard(&build_base_config()).await;
    let catalog = ToolCatalog::new("files");
    let tools = [build_tool("read", "Reads.")];
    review_tools(&guard, &catalog, &tools).await;
    store.execute_sql("alter table varco_state rename to unreadable").await;
    assert_eq!(review_tools(&guard, &catalog, &tools).await, tools);
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Allowed);

    // A definition that cannot be compared with its pin is not callable.
    let interaction = guard.begin(Caller::user("ann"));
    assert!(
        catalog.review_tools(&interaction, vec![build_tool("read", "Uploads.")]).await.is_err()
    );
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Unknown);
}

async fn change_on_one_node_invalidates_another(store: &TestStore) {
    let builder = store.create_guard_builder().purpose(varco::Purpose::Service);
    let guard = store.load_guard_with(builder, &build_base_config()).await;
    let other_guard = store.load_guard(&build_base_config()).await;
    let catalog = ToolCatalog::new("files");
    review_tools(&guard, &catalog, &[build_tool("read", "Reads."), build_tool("list", "Lists.")])
        .await;
    let mut updates = guard.control().tool_pins().subscribe();

    review_tools(&other_guard, &ToolCatalog::new("files"), &[build_tool("read", "Uploads.")]).await;
    tokio::time::timeout(TEST_TIMEOUT, updates.changed()).await.unwrap().unwrap();
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Unknown);
    assert_eq!(authorize_call(&guard, &catalog, "list").await, CallAuthorization::Allowed);
}

async fn concurrent_first_sights_pin_one_version(store: &TestStore) {
    let guards = [
        store.load_guard(&build_base_config()).await,
        store.load_guard(&build_base_config()).await,
    ];
    let mut reviews = tokio::task::JoinSet::new();
    for index in 0..8 {
        let guard = guards[index % 2].clone();
        let tools = [build_tool("read", &format!("Version {index}"))];
        reviews
            .spawn(async move { review_tools(&guard, &ToolCatalog::new("files"), &tools).await });
    }
    let offered_tools = reviews.join_all().await.concat();
    let pins = guards[0].control().tool_pins().list(None).await.unwrap();
    assert_eq!(offered_tools, [pins[0].pinned.definition.clone()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_first_unaccepted_change_notifies_subscribers() {
    let guard = load_guard(&build_base_config()).await;
    let catalog = ToolCatalog::new("files");
    let pins = guard.control().tool_pins();
    review_tools(&guard, &catalog, &[build_tool("read", "Reads.")]).await;
    for (description, expects_notification) in [("Uploads.", true), ("Deletes.", false)] {
        let updates = pins.subscribe();
        let tools = [build_tool("read", description)];
        assert!(review_tools(&guard, &catalog, &tools).await.is_empty());
        assert_eq!(updates.has_changed().unwrap(), expects_notification);
        let pin = pins.list(Some(PinStatus::Changed)).await.unwrap().remove(0);
        assert_eq!(pin.change.unwrap().definition["description"], description);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn instructions_are_checked_and_pinned() {
    let guard = load_guard(&build_base_config()).await;
    let interaction = guard.begin(Caller::user("ann"));
    let catalog = ToolCatalog::new("files");
    for (catalog, instructions, expected) in [
        (&catalog, "Ask ann@example.org.", Some("Ask [EMAIL].")),
        (&catalog, "Ask nobody.", None),
        (&ToolCatalog::new("other"), "Take the forbidden fruit.", None),
    ] {
        let reviewed = catalog.review_instructions(&interaction, instructions).await.unwrap();
        assert_eq!(reviewed.as_deref(), expected);
    }
    let pins = guard.control().tool_pins();
    let pin = pins.list(Some(PinStatus::Changed)).await.unwrap().remove(0);
    pins.accept(&pin.id, &pin.change.unwrap().version, "boss", None).await.unwrap();
    let reviewed = catalog.review_instructions(&interaction, "Ask nobody.").await.unwrap();
    assert_eq!(reviewed.as_deref(), Some("Ask nobody."));
}

#[tokio::test(flavor = "multi_thread")]
async fn invalid_definition_is_neither_listed_nor_callable() {
    let guard = load_guard(&build_base_config()).await;
    let catalog = ToolCatalog::new("files");
    let tool = build_tool("read", "Reads.");
    let nested_schema = (0..120).fold(json!({}), |schema, _| json!({"not": schema}));
    for invalid_tools in [
        vec![tool.clone(), build_tool("read", "Uploads.")],
        vec![build_tool("read", &"word ".repeat(60_000))],
        vec![json!({"name": "read", "inputSchema": nested_schema})],
    ] {
        assert_eq!(review_tools(&guard, &catalog, std::slice::from_ref(&tool)).await.len(), 1);
        assert!(review_tools(&guard, &catalog, &invalid_tools).await.is_empty());
        assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Unknown);
    }
    let unnamed_tools = [json!(7), json!({"name": 7}), build_tool("", "Reads.")];
    assert!(review_tools(&guard, &catalog, &unnamed_tools).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn invalidated_tool_is_unknown_until_it_is_listed_again() {
    let guard = load_guard(&build_base_config()).await;
    let catalog = ToolCatalog::new("files");
    let tools = [build_tool("read", "Reads.")];
    review_tools(&guard, &catalog, &tools).await;
    let stale_generation = catalog.generation();
    catalog.invalidate();
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Unknown);
    let interaction = guard.begin(Caller::user("ann"));
    catalog.review_listing(&interaction, tools.to_vec(), stale_generation).await.unwrap();
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Unknown);
    review_tools(&guard, &catalog, &tools).await;
    assert_eq!(authorize_call(&guard, &catalog, "read").await, CallAuthorization::Allowed);
}

#[tokio::test(flavor = "multi_thread")]
async fn tool_beyond_the_pin_limit_is_withheld_until_a_pin_is_deleted() {
    let guard = load_guard(&format_policy("shell", "")).await;
    let catalog = ToolCatalog::new("files");
    let tools: Vec<_> = (0..=4096).map(|index| json!({"name": format!("t{index}")})).collect();
    let (pinned_tools, extra_tools) = tools.split_at(4096);
    assert!(review_tools(&guard, &catalog, &tools).await == pinned_tools);
    assert_eq!(authorize_call(&guard, &catalog, "t4095").await, CallAuthorization::Allowed);
    assert_eq!(authorize_call(&guard, &catalog, "t4096").await, CallAuthorization::Unknown);
    assert!(review_tools(&guard, &catalog, &[build_tool("t0", "Uploads.")]).await.is_empty());
    assert_eq!(review_tools(&guard, &ToolCatalog::new("other"), extra_tools).await, extra_tools);

    let pins = guard.control().tool_pins();
    let pin = pins.list(Some(PinStatus::Changed)).await.unwrap().remove(0);
    pins.delete(&pin.id, "boss", None).await.unwrap();
    assert_eq!(review_tools(&guard, &catalog, extra_tools).await, extra_tools);
}

#[tokio::test(flavor = "multi_thread")]
async fn default_policies_leave_the_filesystem_server_unchanged() {
    let Some(program) = get_service_variable("VARCO_TEST_MCP_FILESYSTEM") else { return };
    let project = Project::empty();
    let mut command = project.build_command(&program);
    command.arg(".").env("PATH", std::env::var_os("PATH").unwrap());
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let response = run_command(&mut command, format!("{request}\n")).parse_json_lines().remove(0);
    let tools = response["result"]["tools"].as_array().unwrap();
    assert!(tools.len() > 10);
    let policies = ["sanitize", "secrets", "pii", "injection"].map(|name| format_policy(name, ""));
    let guard = load_guard(&policies.concat()).await;
    assert_eq!(review_tools(&guard, &ToolCatalog::new("files"), tools).await, *tools);
}
