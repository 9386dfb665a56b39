//! Spend never exceeds a budget.

use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use varco::budget::Decimal;
use varco::notices::{Notice, Topic};
use varco::tickets::Cause;
use varco::{Caller, FailureKind, Guard, Usage};
use varco_agent::{Agent, Ending, Reply};

use super::{create_agent_caller, format_budget_config, reserve_cents, usage_from_cents};
use crate::support::mock::{build_completion, format_model, start_scripted_server};
use crate::support::refund_agent::{
    RefundAgentFixture, create_caller, record_notices, wait_for_notices,
};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    concurrent_calls_never_exceed_budget,
    judge_calls_are_charged,
);
test_on_stores!([memory, sqlite, postgres]:
    scoped_budgets_reset_in_configured_time_zone,
    dropped_reservation_is_charged_only_if_sent,
    lapsed_reservation_is_charged_once,
    wrong_clock_neither_resets_nor_postpones_a_period,
    exhausted_budget_hands_over_without_model_call,
);

async fn spend_cents(guard: &Guard, caller: &Caller, cost: u64) -> Result<(), String> {
    reserve_cents(guard, caller, cost)
        .await
        .map_err(|failure| failure.detail)?
        .settle(Some(usage_from_cents(cost)), "reply")
        .await;
    Ok(())
}

async fn concurrent_calls_never_exceed_budget(store: &TestStore) {
    let (builder, notices) = record_notices(store.create_guard_builder(), &[Topic::Budget]);
    let config = format_budget_config("daily = 10");
    let nodes = [
        store.load_guard_with(builder.clone(), &config).await,
        store.load_guard_with(builder, &config).await,
    ];
    let calls = nodes.iter().cycle().take(500).cloned().zip(0..).map(async |(node, index)| {
        let reservation = reserve_cents(&node, &Caller::user(format!("u-{index}")), 10)
            .await
            .map_err(|failure| failure.kind)?;
        tokio::time::sleep(Duration::from_millis(index % 20)).await;
        reservation.settle(Some(usage_from_cents(9)), "reply").await;
        Ok(())
    });
    let calls: Vec<Result<(), _>> = calls.collect::<JoinSet<_>>().join_all().await;
    let success_count = calls.iter().flatten().count();
    assert!(
        (100..=111).contains(&success_count)
            && calls.iter().all(|call| matches!(call, Ok(()) | Err(FailureKind::Budget))),
        "{success_count}"
    );
    let control = nodes[0].control();
    let report = control.report(control.today()..=control.today(), None).await.unwrap();
    let spent = Decimal::new(9 * success_count as i64, 2);
    assert_eq!((report.total.calls, report.total.cost), (success_count as u64, spent));
    assert_eq!((report.budgets[0].used, report.budgets[0].left), (spent, Decimal::TEN - spent));

    wait_for_notices(&notices, 1).await;
    control.flush().await.unwrap();
    let [Notice::Budget(alert)] = &wait_for_notices(&notices, 1).await[..] else {
        panic!("{notices:?}")
    };
    assert_eq!(alert.used.to_string(), "8.01");
}

async fn scoped_budgets_reset_in_configured_time_zone(store: &TestStore) {
    store.clock.set("2027-03-30T21:59:00Z");
    let limits = "monthly = 1.05\ntenant.daily = 0.5\nagent.daily = 0.4\nuser.daily = 0.3\nusers.vip.daily = 0.4";
    let guard = store.load_guard(&format_budget_config(limits)).await;
    let get_spend_error =
        async |caller: &Caller, cost| spend_cents(&guard, caller, cost).await.unwrap_err();
    let ann = create_agent_caller("acme", "shop", "ann");
    // With binary floating point, 3 × 0.1 would exceed 0.3.
    for _ in 0..3 {
        spend_cents(&guard, &ann, 10).await.unwrap();
    }
    assert_eq!(
        get_spend_error(&ann, 1).await,
        "the daily budget of user ann at acme has 0 left of 0.3, and a call may cost 0.01"
    );
    assert_contains(
        &get_spend_error(&create_agent_caller("acme", "shop", "bob"), 11).await,
        "of agent shop at acme has 0.1 left",
    );
    assert_contains(
        &get_spend_error(&create_agent_caller("acme", "desk", "bob"), 21).await,
        "of tenant acme has 0.2 left",
    );
    assert_contains(
        &get_spend_error(&Caller { user: None, ..ann.clone() }, 1).await,
        "the caller has no `user`",
    );
    spend_cents(&guard, &create_agent_caller("other", "shop", "vip"), 40).await.unwrap();

    store.clock.set("2027-03-30T22:00:00Z");
    spend_cents(&guard, &ann, 30).await.unwrap();
    assert_contains(
        &get_spend_error(&create_agent_caller("other", "shop", "ann"), 6).await,
        "the monthly budget has 0.05 left",
    );
    store.clock.set("2027-03-31T22:00:00Z");
    spend_cents(&guard, &ann, 30).await.unwrap();
}

async fn get_used_amounts(guard: &Guard) -> Vec<String> {
    let usages = guard.control().list_budget_usage(&create_caller()).await.unwrap();
    usages.iter().map(|usage| usage.used.to_string()).collect()
}

async fn dropped_reservation_is_charged_only_if_sent(store: &TestStore) {
    let guard = store.load_guard(&format_budget_config("daily = 1")).await;
    let ann = create_caller();
    drop(reserve_cents(&guard, &ann, 100).await.unwrap());
    reserve_cents(&guard, &ann, 60).await.unwrap().mark_sent();
    assert!(reserve_cents(&guard, &ann, 41).await.is_err());
    assert_eq!(get_used_amounts(&guard).await, ["0.6"]);
}

async fn lapsed_reservation_is_charged_once(store: &TestStore) {
    store.clock.set("2027-03-30T10:00:00Z");
    let guard = store.load_guard(&format_budget_config("daily = 1\nmonthly = 5")).await;
    let reservation = reserve_cents(&guard, &create_caller(), 70).await.unwrap();
    let call_day = guard.control().today();
    store.clock.advance("24h");
    let report = guard.control().report(call_day..=call_day, None).await.unwrap();
    assert_eq!(report.total.cost.to_string(), "0.7");
    reservation.settle(Some(usage_from_cents(30)), "reply").await;
    assert_eq!(get_used_amounts(&guard).await, ["0", "0.7"]);
}

async fn wrong_clock_neither_resets_nor_postpones_a_period(store: &TestStore) {
    store.clock.set("2027-03-20T10:00:00Z");
    let guard = store.load_guard(&format_budget_config("daily = 1\nmonthly = 5")).await;
    let ann = create_caller();
    spend_cents(&guard, &ann, 80).await.unwrap();
    store.clock.set("2027-04-09T10:00:00Z");
    spend_cents(&guard, &ann, 10).await.unwrap();
    store.clock.set("2027-03-20T11:00:00Z");
    assert_contains(&spend_cents(&guard, &ann, 21).await.unwrap_err(), "has 0.2 left");
    store.clock.set("2027-03-21T10:00:00Z");
    spend_cents(&guard, &ann, 100).await.unwrap();
    assert_eq!(get_used_amounts(&guard).await, ["1", "1.8"]);
}

async fn exhausted_budget_hands_over_without_model_call(store: &TestStore) {
    let guard = store
        .load_guard(
            &(format_budget_config("monthly = 0.5") + "[handover]\nmessage = 'Back tomorrow.'"),
        )
        .await;
    let reply =
        Reply { usage: Some(Usage { input_tokens: 9, output_tokens: 1000 }), ..Reply::text("Hi") };
    let fixture = RefundAgentFixture::new([reply.clone(), reply]);
    assert_eq!(fixture.send_message(&guard, "Hi").await.ending.text(), "Hi");
    let Ending::HandedOver { cause, ticket, reply } =
        fixture.send_message(&guard, "More").await.ending
    else {
        panic!("expected `Ending::HandedOver`")
    };
    assert_eq!(
        (cause, &*reply, fixture.model.shown().len()),
        (Cause::BudgetSpent, "Back tomorrow.", 1)
    );
    let ticket = guard.control().tickets().get(&ticket.unwrap()).await.unwrap().unwrap();
    assert_contains(&ticket.first.reasons[1], "has 0.4 left of 0.5, and a call may cost 0.4096");
}

async fn judge_calls_are_charged(store: &TestStore) {
    let mut replies = [r#"{"category": "none", "confidence": 1}"#, "Hello"].map(build_completion);
    for reply in &mut replies {
        reply["usage"] = json!({"prompt_tokens": 100, "completion_tokens":300});
    }
    let (url, requests) = start_scripted_server(replies.into()).await;
    let config = format_policy("judge", "on_error = 'allow'")
        + &format_model("openai", &url)
        + "max_tokens = 500\n[prices]\nm = { input = 0.15, output = 1000 }\n[budget]\ndaily = 1";
    let guard = store.load_guard(&config).await;
    let agent = Agent::from_config(&guard.policy_set(), []).await.unwrap();
    assert_eq!(agent.run(guard.begin(create_caller()), "Hi").await.ending.text(), "Hello");
    assert!(matches!(
        agent.run(guard.begin(create_caller()), "Hi").await.ending,
        Ending::HandedOver { cause: Cause::BudgetSpent, .. }
    ));
    assert_eq!(
        requests
            .lock()
            .unwrap()
            .iter()
            .map(|request| request.body["max_tokens"].clone())
            .collect::<Vec<_>>(),
        [500, 500]
    );
    guard.control().flush().await.unwrap();
    let record = store.run_json_command(&["audit", "--model", "m"]).remove(0);
    assert_eq!(
        json!([record["cost"], record["tokens"]["input_tokens"], record["models"][0]["action"]]),
        json!(["0.60003", 200, "policy judge"])
    );
}
