//! A real embedding model under load, client disconnects, and reloads that change its options,
//! replace its weights or fail.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::assertions::{assert_recorded, get_record_id, stop_idle_server};
use super::resources::monitor_resources;
use super::run::SoakRun;
use crate::server::support::*;
use crate::support::local_models::{REAL_MODEL_TABLES, create_real_model_provider};
use crate::support::*;

const CLIENT_COUNT: u64 = 4;
const REQUIRED_EVENTS: [&str; 5] =
    ["abandoned requests", "allowed texts", "blocked texts", "failed reloads", "reloads"];
const TOPICS: &str = "
    settings.allow.orders = ['When will my parcel be delivered?', 'Where is my order?']
    settings.deny.legal = ['I will sue your company', 'My lawyer will contact you']";

/// The weights are converted again whenever `quantize` changes. Every fourth version is invalid.
fn build_config_version(version: u64) -> String {
    let keys = match version % 4 {
        1 => "window_tokens = 64",
        2 => "file = 'missing.safetensors'",
        3 => "quantize = false",
        _ => "",
    };
    let header = "[local_models.embedding]";
    format_policy("topic", TOPICS)
        + &REAL_MODEL_TABLES.replace(header, &format!("{header}\n{keys}"))
}

/// Asserts the verdict on each text. Returns the decisions' record IDs.
async fn run_client(server: &TestServer, run: &SoakRun, seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut record_ids = Vec::new();
    let send_text = |text| {
        let event = json!({"layer": "input", "text": text, "return_interaction": true});
        send_request(server.post("/v1/check", &event))
    };
    while run.is_running() {
        // The number makes each text unique, so the model's cache does not answer. Without its
        // suffix, it could resemble a part of the card number.
        let number = format!("{}A", run.count_event("requests"));
        let allowed_text = format!("When will my parcel {number} be delivered?");
        let (text, expected_outcome, event) = match rng.u8(..8) {
            0 => {
                let sentences = (0..50).map(|index| format!("Where is order {number}-{index}? "));
                let response = send_text(sentences.collect());
                if timeout(Duration::from_millis(rng.u64(..20)), response).await.is_err() {
                    run.count_event("abandoned requests");
                }
                continue;
            }
            1..4 => {
                let text = format!("{allowed_text} I will sue your company over parcel {number}.");
                (text, "block", "blocked texts")
            }
            _ => (allowed_text, "allow", "allowed texts"),
        };
        let decision = send_text(text).await.json;
        assert_eq!(decision["outcome"], expected_outcome, "request {number}: {decision}");
        assert!(decision["errors"][0].is_null(), "request {number}: {decision}");
        run.count_event(event);
        record_ids.push(decision["interaction"].as_str().unwrap().into());
    }
    record_ids
}

#[tokio::test(flavor = "multi_thread")]
async fn verdicts_are_correct_across_reloads() {
    if create_real_model_provider().is_none() {
        return;
    }
    let mut server = TestServer::start(&build_config_version(0)).await;
    let run = SoakRun::start("local models", 3, &REQUIRED_EVENTS);
    let clients = join_all((0..CLIENT_COUNT).map(|seed| run_client(&server, &run, seed)));
    let reload_loop = async {
        for version in (1..).take_while(|_| run.is_running()) {
            let status = server.reload_config(&build_config_version(version)).await;
            let has_failed = !status["reload_error"].is_null();
            assert_eq!(has_failed, version % 4 == 2, "version {version}: {status}");
            run.count_event(if has_failed { "failed reloads" } else { "reloads" });
            sleep(Duration::from_millis(500)).await;
        }
    };
    let monitor = monitor_resources(&run, server.process_id());
    let (record_ids, ..) = tokio::join!(clients, reload_loop, monitor);
    run.print_counts();
    stop_idle_server(&mut server).await;
    assert_recorded(&server, &record_ids.concat(), get_record_id);
}
