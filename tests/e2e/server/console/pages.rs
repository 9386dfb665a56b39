//! The contents of the audit, policies and overview pages.

use serde_json::json;

use super::session::ConsoleSession;
use crate::server::support::*;
use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, format_tool_rules};
use crate::support::*;

/// Starts a server, checks 1,060 messages that look like spreadsheet formulas, and signs in.
async fn start_with_audit_records() -> (TestServer, ConsoleSession) {
    let server = TestServer::start(&build_base_config()).await;
    let events =
        (0..1060).map(|number| json!({"layer": "input", "text": format!("=cmd|n{number}")}));
    send_request(server.post("/v1/check", &events.collect())).await;
    let session = ConsoleSession::sign_in(&server, "boss").await;
    (server, session)
}

#[tokio::test(flavor = "multi_thread")]
async fn audit_search_is_paginated() {
    let (_server, session) = start_with_audit_records().await;
    let first_page = session.get_page("/audit?text=cmd").await.body;
    let next_link = first_page.split("href=\"/console/audit?").nth(1).unwrap();
    let next_query = next_link.split('"').next().unwrap().replace("&amp;", "&");
    let second_page = session.get_page(&format!("/audit?{next_query}")).await.body;
    assert_eq!(
        [&first_page, &second_page]
            .map(|page| ["|n1010<", "|n1009<"].map(|text| page.contains(text))),
        [[true, false], [false, true]]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn csv_export_escapes_formulas() {
    let (_server, session) = start_with_audit_records().await;
    let csv = session.get_page("/audit.csv?text=cmd").await.body;
    assert_eq!((csv.matches(",'=cmd|").count(), csv.lines().count()), (1060, 1061));
}

#[tokio::test(flavor = "multi_thread")]
async fn policies_page_shows_a_rejected_reload() {
    let (server, session) = start_with_audit_records().await;
    server.reload_config("[[policy]]\nuse = 'pi'").await;
    let page = session.get_page("/policies").await.body;
    for expected in ["The last reload was refused", "did you mean `pii`?", "1,060"] {
        assert_contains(&page, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn overview_counts_each_user_request_once() {
    let config = format_tool_rules(&[HOLD_LARGE_REFUNDS]) + "[proxy]\nwait_for_approval = '1ms'";
    let server = TestServer::start(&config).await;
    // The first user request takes two proxy calls, because it uses a tool.
    let tool_turn = [Item::assistant("Let me see."), Item::tool_call("find", json!({}))];
    server.send_turn(&[Item::user("Where?")], &tool_turn).await;
    let history =
        [&[Item::user("Where?")], &tool_turn[..], &[Item::tool_result("find", "Here")]].concat();
    let response = server.send_turn(&history, &[Item::assistant("Here.")]).await;
    // The second is held, and the client retries it twice.
    for _ in 0..3 {
        server
            .send_turn(&[Item::user("Refund")], &[Item::tool_call("refund", json!({"amount": 80}))])
            .await;
    }
    let session = ConsoleSession::sign_in(&server, "boss").await;
    let record_path = format!("/audit/{}", response.headers["varco-interaction"].to_str().unwrap());
    let mark_record =
        |is_correct| send_request(session.post_form(&record_path, &[("right", is_correct)]));
    tokio::join!(mark_record("true"), mark_record("true"));
    mark_record("false").await;

    let page = session.get_page("").await.body;
    let rates: Vec<_> = page
        .split("class=\"value\">")
        .skip(1)
        .take(3)
        .map(|html| html.split('<').next().unwrap())
        .collect();
    assert_eq!(rates, ["50%", "50%", "0%"]);
    for expected in ["2 requests", "1 to a person", "1 reviewed"] {
        assert_contains(&page, expected);
    }
}
