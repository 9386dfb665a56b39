//! The proxy under reloads, failing policies, client disconnects, stalled, truncated or malformed
//! upstream replies, and PostgreSQL restarts.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::assertions::{
    assert_no_detected_content, assert_recorded, get_record_id, stop_idle_server,
};
use super::postgres_cluster::PostgresCluster;
use super::resources::monitor_resources;
use super::run::SoakRun;
use crate::server::support::*;
use crate::support::stores::TestStore;
use crate::support::*;

const CLIENT_COUNT: u64 = 12;

/// Every version redacts the card number and blocks the phrase. Every third version is invalid.
fn build_config_version(version: u64, upstream_url: &str) -> String {
    // These models precede the default models of `TestServer`, whose circuit breakers open after
    // a few failures.
    let build_model = |(name, provider)| {
        format!(
            "[[model]]\nname = '{name}'\nprovider = '{provider}'\n\
             base_url = '{upstream_url}/v1'\npause_after = 1000\n"
        )
    };
    let models = [("gpt", "openai"), ("claude", "anthropic")].map(build_model).concat();
    let faulty_policy =
        format_policy("faulty.wasm", "layers = ['input']\ntimeout_ms = 10\nmemory_mb = 16");
    let quota = format_policy("quota", "settings = { tool = 'refund', max = 1e9, per = 'day' }");
    let invalid_policy = if version % 3 == 2 { "[[policy]]\nuse = 'gone.wasm'" } else { "" };
    format!("{}{faulty_policy}{quota}{models}{invalid_policy}\n# {version}\n", build_base_config())
}

fn generate_reply(rng: &mut fastrand::Rng) -> MockReply {
    let items = match rng.u8(..4) {
        0 => vec![
            Item::reasoning(&format!("It is {CARD_NUMBER}.")),
            Item::assistant(&format!("Your card is {CARD_NUMBER}, thanks.")),
        ],
        1 => vec![Item::assistant("Do have some forbidden fruit today.")],
        2 => vec![Item::assistant("One moment."), Item::tool_call("refund", json!({"amount": 5}))],
        _ => vec![Item::assistant("Fine, and many thanks for asking.")],
    };
    let delivery = match rng.u8(..24) {
        0 => Delivery::DelayedUntil(Arc::default()),
        1 => Delivery::Truncated,
        2 => Delivery::RawBody(format!("data: {{\"choices\": \"{CARD_NUMBER}\n\n<html>")),
        3 => Delivery::HttpResponse(
            500,
            format!("{{\"error\": {{\"message\": \"{CARD_NUMBER}\"}}}}"),
        ),
        _ => Delivery::Complete,
    };
    MockReply { delivery, chunk_length: rng.usize(1..12), ..MockReply::new(&items) }
}

/// Sends random requests until `run` ends, and asserts that no detected content is forwarded or
/// returned. Returns the audit record IDs that the responses contained.
async fn run_client(server: &TestServer, run: &SoakRun, seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut interaction_ids = Vec::new();
    while run.is_running() {
        let format = rng.choice(WireFormat::ALL).unwrap();
        let triggers =
            ["spin", "hog", "sleep", "panic", "Some forbidden fruit", CARD_NUMBER, CARD_NUMBER];
        let prefix = triggers.get(rng.usize(..60)).unwrap_or(&"Hello");
        let message = format!("{prefix} {seed}-{}", run.count_event("requests"));
        server.upstream.enqueue_reply(generate_reply(&mut rng));
        let body = format.build_request(&[Item::user(&message)], rng.bool());
        let request = server.post(format.path(), &body).header("varco-user", format!("u-{seed}"));

        let mut received = Vec::new();
        let mut interaction_id = None;
        let read_response = async {
            let mut response = request.send().await.ok()?;
            let id_header = response.headers().get("varco-interaction");
            interaction_id = id_header.map(|value| value.to_str().unwrap().to_owned());
            while let Some(chunk) = response.chunk().await.ok()? {
                received.extend(chunk);
            }
            Some(())
        };
        let timeout_ms = if rng.u8(..10) == 0 { rng.u64(..20) } else { 400 };
        let _ = timeout(Duration::from_millis(timeout_ms), read_response).await;

        let received = String::from_utf8_lossy(&received);
        let events =
            received.lines().filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
        let mut streamed_text = String::new();
        for event in events {
            let deltas = [
                &event["delta"],
                &event["delta"]["text"],
                &event["delta"]["thinking"],
                &event["choices"][0]["delta"]["content"],
            ];
            streamed_text.extend(deltas.into_iter().filter_map(Value::as_str));
            interaction_id =
                interaction_id.or(event["varco"]["interaction"].as_str().map(String::from));
        }
        interaction_ids.extend(interaction_id);
        if received.contains("[CARD]") {
            run.count_event("redacted replies");
        }

        let forwarded = std::mem::take(&mut *server.upstream.requests.lock().unwrap());
        let forwarded_bodies = forwarded.iter().map(|request| request.body.as_str());
        for output in forwarded_bodies.chain([&*received, &streamed_text]) {
            assert_no_detected_content(output);
        }
        server.upstream.queued_replies.lock().unwrap().truncate(CLIENT_COUNT as usize);
    }
    interaction_ids
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_faults_cause_no_leak_or_lost_record() {
    let Some(bin_directory) = get_service_variable("VARCO_TEST_POSTGRES_BIN") else { return };
    let postgres = Arc::new(PostgresCluster::start(bin_directory.into()));
    let store = TestStore { url: postgres.url(), ..TestStore::sqlite() };
    store.project.write("faulty.wasm", get_guest_wasm("faulty"));
    let mode = WireMode::buffered(WireFormat::Chat);
    let mut server = TestServer::start_with_store(store.into(), mode, &build_base_config()).await;
    server.reload_config(&build_config_version(0, &server.upstream_url)).await;

    let run = SoakRun::start("proxy", 15, &["redacted replies", "reloads"]);
    let clients = join_all((0..CLIENT_COUNT).map(|seed| run_client(&server, &run, seed)));
    let reload_loop = async {
        while run.is_running() {
            let version = run.count_event("reloads");
            server.reload_config(&build_config_version(version, &server.upstream_url)).await;
            sleep(Duration::from_millis(500)).await;
        }
    };
    let restart_loop = async {
        for shutdown_mode in ["fast", "immediate"].repeat(4) {
            sleep(run.duration / 9).await;
            let postgres = postgres.clone();
            tokio::task::spawn_blocking(move || postgres.restart(shutdown_mode)).await.unwrap();
            run.count_event("PostgreSQL restarts");
        }
    };
    let monitor = monitor_resources(&run, server.process_id());
    let (returned_ids, ..) = tokio::join!(clients, reload_loop, restart_loop, monitor);
    run.print_counts();
    stop_idle_server(&mut server).await;
    // Error responses cannot leak content, so the test is valid only if enough requests succeed.
    assert!(run.get_count("redacted replies") * 20 > run.get_count("requests"));
    assert_recorded(&server, &returned_ids.concat(), get_record_id);
}
