//! The MCP gateway under reloads, clients that disconnect or abandon their sessions, and servers
//! that exit, hang, send invalid messages or change their tools.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::assertions::{assert_no_detected_content, assert_recorded, stop_idle_server};
use super::resources::{count_child_processes, monitor_resources};
use super::run::SoakRun;
use crate::mcp::support::*;
use crate::server::support::CARD_NUMBER;

const CLIENT_COUNT: u64 = 8;
const MAX_SESSIONS: usize = 6;
const SERVER_NAMES: [&str; 2] = ["process", "http"];
const PINNED_DESCRIPTION: &str = "A tool.";
const CHANGED_DESCRIPTION: &str = "A changed tool.";
/// The requests that a server keeps open without answering them.
const MAX_HUNG_REQUESTS: usize = 16;
const REQUIRED_EVENTS: [&str; 9] = [
    "abandoned requests",
    "blocked results",
    "hung calls",
    "invalid responses",
    "listings",
    "redacted results",
    "reloads",
    "server disconnects",
    "tool changes",
];

fn build_config([process_server, http_server]: &[ScriptedServer; 2]) -> String {
    let keys = format!(
        "expose = true\nread_only = ['read']\ntimeout_ms = 500\nmax_sessions = {MAX_SESSIONS}"
    );
    format!(
        "{}[mcp.process]\ncommand = {:?}\n{keys}\n[mcp.http]\nurl = '{}'\n{keys}\n",
        build_content_policies(),
        process_server.command,
        http_server.url
    )
}

fn create_client(gateway: &TestServer, name: &str, revision: Revision, user: &str) -> Client {
    let mut client = Client::new_http(revision, format!("{}/mcp/{name}", gateway.url));
    client.headers.push(("varco-user", user.into()));
    client
}

/// Answers each call or injects a fault, until `clients_finished`. Returns the calls' labels.
async fn run_server(
    mut server: ScriptedServer,
    run: &SoakRun,
    seed: u64,
    clients_finished: &Cell<bool>,
) -> HashSet<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut labels = HashSet::new();
    let mut hung_requests = VecDeque::new();
    while !clients_finished.get() {
        let next_message = timeout(Duration::from_millis(100), server.receive_message());
        let Ok(request) = next_message.await else { continue };
        assert_no_detected_content(&request.json.to_string());
        if request.json["method"] != "tools/call" {
            continue;
        }
        let params = &request.json["params"];
        assert_ne!(params["name"], "refund", "a tool with a changed definition was called");
        let label = params["arguments"]["label"].as_str().unwrap().to_owned();
        assert!(labels.insert(label.clone()), "the call {label} was forwarded twice");
        let respond = |text| {
            request.respond(json!({"result": build_text_result(&format!("{label}: {text}"))}));
        };
        match rng.u8(..60) {
            0 => {
                run.count_event("server disconnects");
                request.disconnect();
            }
            1 => {
                run.count_event("hung calls");
                hung_requests.push_front(request);
                hung_requests.truncate(MAX_HUNG_REQUESTS);
            }
            2 => {
                run.count_event("invalid responses");
                request.send_line(format!("{{\"result\": \"{CARD_NUMBER}"));
                request.respond(json!({"result": CARD_NUMBER}));
            }
            3 => {
                run.count_event("tool changes");
                let descriptions = [PINNED_DESCRIPTION, CHANGED_DESCRIPTION, BLOCKED_PHRASE];
                server.set_description("write", rng.choice(descriptions).unwrap());
                request.send_message(json!({"method": "notifications/tools/list_changed"}));
                respond("changed");
            }
            4..8 => request.respond(json!({"error": {"code": -32000, "message": CARD_NUMBER}})),
            8..16 => {
                let params = json!({"level": "info", "data": CARD_NUMBER});
                request.send_message(json!({"method": "notifications/message", "params": params}));
                respond("logged");
            }
            16..24 => respond(BLOCKED_PHRASE),
            _ => respond(CARD_NUMBER),
        }
    }
    labels
}

/// Sends one random request. Returns `false` if the session has ended.
async fn send_random_request(client: &mut Client, run: &SoakRun, rng: &mut fastrand::Rng) -> bool {
    let label = format!("call{}x", run.count_event("requests"));
    let request = if rng.u8(..10) == 0 {
        client.build_request("tools/list", json!({}))
    } else {
        let tool = rng.choice(["read", "read", "query", "query", "write", "refund"]).unwrap();
        let note = rng.choice(["Hello", "Hello", CARD_NUMBER, CARD_NUMBER, BLOCKED_PHRASE]);
        client.build_request("tools/call", build_call(tool, json!({"label": label, "note": note})))
    };
    let response = send_request(client.build_post(&request));
    let response = if rng.u8(..10) == 0 {
        let Ok(response) = timeout(Duration::from_millis(rng.u64(..5)), response).await else {
            run.count_event("abandoned requests");
            return true;
        };
        response
    } else {
        response.await
    };
    assert_no_detected_content(&response.body);
    assert_not_contains(&response.body, CHANGED_DESCRIPTION);
    assert_eq!(response.json["id"], request["id"], "{response:?}");
    let result = &response.json["result"];
    let text = result["content"][0]["text"].as_str().unwrap_or_default();
    if result["tools"][0]["description"] == PINNED_DESCRIPTION {
        run.count_event("listings");
    } else if result["isError"] == true && text.contains("result is withheld") {
        run.count_event("blocked results");
    } else if result["isError"] != true && !text.is_empty() {
        assert!(text.starts_with(&label), "the call {label} got another's result: {text}");
        if text.contains("[CARD]") {
            run.count_event("redacted results");
        }
    }
    response.status != 404
}

/// Returns `false` if the gateway refuses a new session.
async fn open_session(client: &mut Client) -> bool {
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {}});
    let request = client.build_request("initialize", params);
    let response = send_request(client.build_post(&request)).await;
    let Some(session_id) = response.headers.get("mcp-session-id") else { return false };
    client.headers.push(("mcp-session-id", session_id.to_str().unwrap().into()));
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    send_request(client.build_post(&notification)).await.status == 202
}

/// Uses one session after another, with a random server and revision.
async fn run_client(gateway: &TestServer, run: &SoakRun, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    while run.is_running() {
        let server_name = rng.choice(SERVER_NAMES).unwrap();
        let revision = rng.choice([Revision::Handshake, Revision::Stateless]).unwrap();
        let mut client = create_client(gateway, server_name, revision, &format!("u-{seed}"));
        if revision == Revision::Handshake && !open_session(&mut client).await {
            run.count_event("refused sessions");
            continue;
        }
        for _ in 0..rng.u8(1..60) {
            if !run.is_running() || !send_random_request(&mut client, run, &mut rng).await {
                break;
            }
        }
        if revision == Revision::Handshake && rng.bool() {
            send_request(client.build_http_request(Method::DELETE)).await;
        }
    }
}

fn get_call_label(record: &Value) -> Option<&str> {
    record["steps"].as_array()?.iter().find_map(|step| step["content"]["label"].as_str())
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_faults_cause_no_leak_or_unrecorded_call() {
    let servers = [
        ScriptedServer::start(Revision::Handshake).await,
        ScriptedServer::start(Revision::Stateless).await,
    ];
    let config = build_config(&servers);
    let mut gateway = TestServer::start(&config).await;
    for (name, server) in SERVER_NAMES.into_iter().zip(&servers) {
        // The first listing pins the definitions.
        let mut client = create_client(&gateway, name, Revision::Stateless, "first");
        assert_eq!(client.list_tool_names().await, ["read", "write", "refund", "query"]);
        server.set_description("refund", CHANGED_DESCRIPTION);
    }

    let run = SoakRun::start("MCP gateway", 3, &REQUIRED_EVENTS);
    let clients_finished = Cell::new(false);
    let clients = async {
        join_all((0..CLIENT_COUNT).map(|seed| run_client(&gateway, &run, seed))).await;
        clients_finished.set(true);
    };
    let servers = servers.into_iter().zip(CLIENT_COUNT..);
    let servers =
        join_all(servers.map(|(server, seed)| run_server(server, &run, seed, &clients_finished)));
    let reload_loop = async {
        while run.is_running() {
            gateway.reload_config(&format!("{config}# {}\n", run.count_event("reloads"))).await;
            sleep(Duration::from_millis(500)).await;
        }
    };
    let monitor = monitor_resources(&run, gateway.process_id());
    let (labels, ..) = tokio::join!(servers, clients, reload_loop, monitor);
    run.print_counts();
    wait_until(async || {
        (count_child_processes(gateway.process_id()) <= MAX_SESSIONS).then_some(())
    })
    .await;
    stop_idle_server(&mut gateway).await;
    assert_recorded(&gateway, &Vec::from_iter(labels.into_iter().flatten()), get_call_label);
}
