//! The `Guard` API, for services that have their own agent loop.

use varco::{Caller, FailureKind, Guard, Layer, Outcome, Ruling, Verdict};

use crate::support::*;

fn format_block_policy(word: &str) -> String {
    format_patterns_policy(word, &format!("phrases = ['{word}']"))
}

#[tokio::test(flavor = "multi_thread")]
async fn interaction_keeps_its_policy_set_across_threads() {
    let guard = load_guard(&format_block_policy("old")).await;
    let mut interaction = guard.begin(Caller::default());
    guard.replace(create_source(&format_block_policy("new"))).await.unwrap();
    let report =
        tokio::spawn(async move { interaction.output("new old").await.report }).await.unwrap();
    assert_decided(&report, Outcome::Block, Some("old"));
    assert_decided(&check_input(&guard, "new old").await.report, Outcome::Block, Some("new"));
}

#[tokio::test(flavor = "multi_thread")]
async fn tenants_reload_independently_on_shared_engine() {
    let engine = create_engine(None, 4);
    let mut loads = tokio::task::JoinSet::new();
    for _ in 0..20 {
        let builder = Guard::builder().engine(&engine);
        loads.spawn(async move {
            builder.load(create_source(&format_block_policy("old"))).await.unwrap()
        });
    }
    let tenants = loads.join_all().await;
    assert_eq!(engine.compilation_count(), 2);

    tenants[0].replace(create_source(&format_block_policy("new"))).await.unwrap();
    let error = tenants[1]
        .replace(create_source(&(format_block_policy("new") + &format_policy("gone.wasm", ""))))
        .await
        .unwrap_err();
    assert_eq!(engine.compilation_count(), 3);
    let errors = tenants.iter().take(3).map(|tenant| tenant.status().borrow().error.clone());
    assert_eq!(errors.collect::<Vec<_>>(), [None, Some(error), None]);
    for (tenant, expected_policy) in tenants.iter().zip(["new", "old", "old"]) {
        assert_decided(
            &check_input(tenant, "new old").await.report,
            Outcome::Block,
            Some(expected_policy),
        );
    }
}

#[tokio::test]
async fn closure_runs_at_configured_position_or_last() {
    let builder = create_guard_builder().closure("exact", [Layer::Input], |event| {
        let is_raw = event.text() == "pin 1234" && event.caller.user.as_deref() == Some("u-1");
        Ok(if is_raw { Verdict::block("raw") } else { Verdict::allow().label("ran", "yes") })
    });
    let redact_policy = format_patterns_policy("hide", r"regexes = ['\d+'], action = 'redact'");
    let guard =
        builder.load(create_source(&(format_policy("exact", "") + &redact_policy))).await.unwrap();
    assert_decided(&check_input(&guard, "pin 1234").await.report, Outcome::Block, Some("exact"));

    let decision =
        check_input(&builder.load(create_source(&redact_policy)).await.unwrap(), "pin 1234").await;
    assert_eq!(decision.ruling, Ruling::Pass("pin [REDACTED]".into()));
    assert_eq!(decision.report.labels["ran"], "yes");
}

#[tokio::test]
async fn closure_rejects_wasm_limits() {
    let builder = create_guard_builder().closure("exact", [Layer::Input], |_| Ok(Verdict::allow()));
    let result = builder.load(create_source(&format_policy("exact", "timeout_ms = 5"))).await;
    assert_contains(&result.err().unwrap().to_string(), "a closure takes no");
}

#[tokio::test]
async fn failing_closure_blocks() {
    let builder =
        create_guard_builder().closure("flaky", [Layer::Input], |event| match event.text() {
            "panic" => panic!("oops"),
            "fail" => anyhow::bail!("the database is down"),
            _ => Ok(Verdict::allow().replace(0..99, "")),
        });
    let guard = builder.load(create_source("")).await.unwrap();
    for (text, kind) in [
        ("panic", FailureKind::Trap),
        ("fail", FailureKind::Reported),
        ("x", FailureKind::InvalidVerdict),
    ] {
        let report = check_input(&guard, text).await.report;
        assert_eq!((report.outcome, report.errors[0].failure.kind), (Outcome::Block, kind));
    }
}

#[tokio::test]
async fn guard_without_extensions_loads_shared_configuration() {
    let shared_tables = "[server]\nmax_body_mb = 1\n[proxy]\nany_model = true\n[agent]\nmax_turns = 2\n[mcp.files]\ncommand = ['files']\n";
    let builder = Guard::builder().closure("allow", [Layer::Input], |_| Ok(Verdict::allow()));
    builder.load(create_source(shared_tables)).await.unwrap();
    let error = builder.load(create_source("[sever]")).await.err().unwrap();
    assert_contains(&error.to_string(), "did you mean `server`?");
}
