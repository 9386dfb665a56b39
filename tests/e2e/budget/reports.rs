//! Spend is summed exactly and reported once.

use serde_json::json;
use varco::notices::{Notice, Topic};

use super::{create_agent_caller, format_budget_config, reserve_cents, usage_from_cents};
use crate::support::refund_agent::{record_notices, wait_for_notices};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    scheduled_report_is_sent_once_with_exact_totals,
);

async fn scheduled_report_is_sent_once_with_exact_totals(store: &TestStore) {
    let (builder, notices) = record_notices(store.create_guard_builder(), &[Topic::Reports]);
    let config = format_budget_config("tenant.monthly = 50") + "[report]\nevery = 'week'";
    let nodes = [
        store.load_guard_with(builder.clone(), &config).await,
        store.load_guard_with(builder, &config).await,
    ];
    for (day, agent, action, cost) in [
        (3, "desk", "reply", 999),
        (4, "shop", "reply", 10),
        (10, "shop", "refund", 20),
        (10, "desk", "reply", 5),
    ] {
        store.clock.set(&format!("2021-01-{day:02}T22:30:00Z"));
        reserve_cents(&nodes[0], &create_agent_caller("acme", agent, "ann"), cost)
            .await
            .unwrap()
            .settle(Some(usage_from_cents(cost)), action)
            .await;
        nodes[0].control().run_maintenance().await.unwrap();
    }
    // The report is due on Monday at 08:00 in Europe/Rome.
    for (timestamp, report_count) in [("2021-01-11T06:59:00Z", 1), ("2021-01-11T07:00:00Z", 2)] {
        store.clock.set(timestamp);
        for node in &nodes {
            node.control().run_maintenance().await.and(node.control().flush().await).unwrap();
        }
        assert_eq!(wait_for_notices(&notices, report_count).await.len(), report_count);
    }
    let Notice::Report(sent_report) = wait_for_notices(&notices, 2).await.remove(1) else {
        panic!("expected `Notice::Report`")
    };
    assert_eq!(
        (sent_report.from.to_string(), sent_report.budgets[0].left.to_string()),
        ("2021-01-04".into(), "39.66".into())
    );

    let report = store.run_json_command(&["report", "--to", "2021-01-10"]).remove(0);
    assert_eq!(
        (&report["total"], &report["total"]["mean_cost"]),
        (&json!(sent_report.total), &json!("0.11666667"))
    );
    let summarize_rows = |key: &str| {
        report[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["name"], row["cost"], row["calls"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(summarize_rows("by_agent"), [json!(["shop", "0.3", 2]), json!(["desk", "0.05", 1])]);
    assert_eq!(
        summarize_rows("by_action"),
        [json!(["refund", "0.2", 1]), json!(["reply", "0.15", 2])]
    );
    assert_eq!(
        store.run_json_command(&["report", "--to", "2021-01-10", "--tenant", "other"])[0]["total"]
            ["calls"],
        0
    );
    assert_contains(
        &store.project.run(&["report", "--from", "2021-01-01"], "").stdout,
        "10.34 EUR in 4 calls",
    );
}
