//! Policies are sandboxed, and fail closed.

use std::pin::pin;

use futures_lite::future::{or, poll_once};
use serde_json::json;
use varco::internal::limits;
use varco::{Caller, FailureKind, Guard, Outcome, Ruling};

use crate::support::*;

/// The input that triggers each fault, the expected failure kind, and a substring of its detail.
const FAULTS: [(&str, FailureKind, &str); 18] = [
    ("spin", FailureKind::Timeout, "limit of 100 ms"),
    ("search", FailureKind::Timeout, "limit of 100 ms"),
    ("sleep", FailureKind::Trap, "tried to sleep"),
    ("recurse", FailureKind::Stack, "stack"),
    ("recurse-on-own-stack", FailureKind::Trap, "stack"),
    ("panic", FailureKind::Trap, "panicked"),
    ("exit", FailureKind::Trap, "stopped"),
    ("compile", FailureKind::Trap, "outside `configure`"),
    ("fail", FailureKind::Reported, "no verdict today"),
    ("past-the-end", FailureKind::InvalidVerdict, "0..13 of text 0"),
    ("backwards", FailureKind::InvalidVerdict, "2..1"),
    ("other-text", FailureKind::InvalidVerdict, "of text 1"),
    ("édit-inside", FailureKind::InvalidVerdict, "splits a character"),
    ("é-find-inside", FailureKind::InvalidVerdict, "splits a character"),
    ("huge-reply", FailureKind::InvalidVerdict, "more data"),
    ("long-reason", FailureKind::InvalidVerdict, "over 4 KiB"),
    ("many-labels", FailureKind::InvalidVerdict, "64 labels"),
    ("grow", FailureKind::Unsettled, "still editing"),
];

async fn load_fault_injector(keys: &str) -> Guard {
    load_guard(&format_policy("faulty.wasm", keys)).await
}

#[tokio::test]
async fn each_fault_blocks_only_its_own_check() {
    let guard = load_fault_injector("").await;
    for (fault, kind, cause) in FAULTS {
        let decision = check_input(&guard, fault).await;
        let [error] = &decision.report.errors[..] else { panic!("{fault}: {decision:?}") };
        assert_eq!(
            (error.policy.as_deref(), error.failure.kind),
            (Some("faulty"), kind),
            "{fault}"
        );
        assert_contains(&error.failure.detail, cause);
        assert!(matches!(decision.ruling, Ruling::Stop { held: None, .. }), "{fault}");
        assert_decided(&check_input(&guard, "hello").await.report, Outcome::Allow, None);
    }
}

#[tokio::test]
async fn tolerated_failure_is_reported() {
    for keys in ["on_error = 'allow'", "mode = 'shadow'"] {
        let guard = load_guard(
            &(format_policy("faulty.wasm", keys)
                + &format_patterns_policy("next", "phrases = ['stop']")),
        )
        .await;
        for (fault, kind, _) in FAULTS.into_iter().filter(|(fault, ..)| *fault != "grow") {
            let decision = check_input(&guard, fault).await;
            assert_eq!(decision.ruling, Ruling::Pass(fault.into()));
            assert_eq!(decision.report.errors[0].failure.kind, kind);
        }
        assert_eq!(check_input(&guard, "panic stop").await.report.policy.as_deref(), Some("next"));
    }
}

#[tokio::test]
async fn memory_limit_is_enforced() {
    let default_guard = load_fault_injector("timeout_ms = 60000").await;
    let limited_guard = load_fault_injector("memory_mb = 8").await;
    assert_decided(&check_input(&default_guard, "use-10-mb").await.report, Outcome::Allow, None);
    for (guard, fault) in [(default_guard, "hog"), (limited_guard, "use-10-mb")] {
        let report = check_input(&guard, fault).await.report;
        assert_eq!(
            (report.outcome, report.errors[0].failure.kind),
            (Outcome::Block, FailureKind::Memory)
        );
    }
}

#[tokio::test]
async fn guest_state_is_reset_between_checks() {
    let guard = load_fault_injector("").await;
    for text in ["my card is 4111", "remember", "remember"] {
        assert_decided(&check_input(&guard, text).await.report, Outcome::Allow, None);
    }
}

#[tokio::test]
async fn guest_state_from_load_is_in_snapshot() {
    // Control for the test above: the guest reports any state that it does retain.
    let guard = load_fault_injector("settings.at_load = 'seen at load'").await;
    assert_decided(&check_input(&guard, "my card is 4111").await.report, Outcome::Allow, None);
    assert_eq!(check_input(&guard, "remember").await.report.reason.unwrap(), "seen at load");
}

#[tokio::test]
async fn guest_has_no_environment_files_or_sockets() {
    let report = check_input(&load_fault_injector("").await, "look-around").await.report;
    assert_eq!(report.reason.unwrap(), "[false, false, false, false]");
}

#[tokio::test]
async fn guest_output_is_bounded() {
    let guard = load_fault_injector("timeout_ms = 60000").await;
    assert_decided(&check_input(&guard, "chatter").await.report, Outcome::Allow, None);
    let report = check_input(&guard, "chatter and fail").await.report;
    assert_eq!(report.errors[0].failure.output.len(), 16 << 10);
}

#[tokio::test]
async fn guest_output_is_omitted_from_report_json() {
    let guard = load_fault_injector("timeout_ms = 60000").await;
    let report = check_input(&guard, "panic 4111").await.report;
    assert_contains(&report.errors[0].failure.output, "cannot cope with panic 4111");
    assert!(!json!(report).to_string().contains("4111"));
}

/// The runtime has one thread, so the busy guest must yield for other checks to run.
#[tokio::test]
async fn busy_policy_does_not_starve_other_checks() {
    let guard = load_fault_injector("timeout_ms = 600000").await;
    for fault in ["spin", "search"] {
        let busy_check = async { panic!("{:?}", check_input(&guard, fault).await) };
        let other_checks = async {
            for _ in 0..20 {
                assert_decided(&check_input(&guard, "hello").await.report, Outcome::Allow, None);
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
        };
        or(busy_check, other_checks).await;
    }
}

#[tokio::test]
async fn pool_wait_does_not_count_toward_timeout() {
    let builder = Guard::builder().engine(&create_engine(None, 1));
    let guard = builder.load(create_source(&format_policy("faulty.wasm", ""))).await.unwrap();
    let mut checks = tokio::task::JoinSet::new();
    for text in ["spin", "spin", "spin", "hello"] {
        let guard = guard.clone();
        checks.spawn(async move { (text, check_input(&guard, text).await.report) });
    }
    for (text, report) in checks.join_all().await {
        let failures: Vec<_> = report.errors.iter().map(|error| error.failure.kind).collect();
        assert_eq!(failures, if text == "spin" { &[FailureKind::Timeout][..] } else { &[] });
    }
}

#[tokio::test]
async fn policy_over_its_pool_share_blocks_with_overload() {
    let builder = Guard::builder().engine(&create_engine(None, 2));
    let toml = format_policy("faulty.wasm", "timeout_ms = 600000\non_error = 'allow'");
    let busy_guard = builder.load(create_source(&toml)).await.unwrap();
    let other_guard = builder.load(create_source(&toml)).await.unwrap();
    {
        let mut first = pin!(check_input(&busy_guard, "spin"));
        let mut second = pin!(check_input(&busy_guard, "spin"));
        assert!(poll_once(&mut first).await.is_none() && poll_once(&mut second).await.is_none());
        assert_decided(&check_input(&other_guard, "hello").await.report, Outcome::Allow, None);
        let report = second.await.report;
        assert_eq!(
            (report.outcome, report.errors[0].failure.kind),
            (Outcome::Block, FailureKind::Overload)
        );
    }
    // Dropping a check returns its instance to the pool.
    assert_decided(&check_input(&busy_guard, "hello").await.report, Outcome::Allow, None);
}

#[tokio::test]
async fn oversized_event_blocks_despite_on_error_allow() {
    let settings = "regexes = ['a', '[ab]'], action = 'flag'";
    let guard = load_guard(&(format_patterns_policy("a", settings) + "on_error = 'allow'")).await;
    let build_nested_array = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let mut interaction = guard.begin(Caller::default());
    for report in [
        interaction.input(" ".repeat(limits::MAX_EVENT_BYTES + 1)).await.report,
        interaction.input("a".repeat(100_001)).await.report,
        interaction
            .tool_result("t", json!({}), build_nested_array(limits::MAX_JSON_DEPTH + 1))
            .await
            .report,
    ] {
        assert_eq!(
            (report.outcome, report.errors[0].failure.kind),
            (Outcome::Block, FailureKind::TooLarge)
        );
    }
    let deepest =
        interaction.tool_result("t", json!({}), build_nested_array(limits::MAX_JSON_DEPTH)).await;
    assert_decided(&deepest.report, Outcome::Allow, None);
}

#[tokio::test]
async fn default_limits_scale_with_event_size() {
    let guard =
        load_guard(&format_patterns_policy("a", "phrases = ['secret'], action = 'redact'")).await;
    let text = "Perché no? A secret is a secret, and the rest is plain text. ".repeat(50_000);
    let decision = check_input(&guard, &text).await;
    assert_eq!((decision.report.errors.len(), decision.report.findings.len()), (0, 100_000));
    assert!(decision.ruling == Ruling::Pass(text.replace("secret", "[REDACTED]")));
}

#[tokio::test]
async fn json_padding_does_not_exhaust_rule_limits() {
    let rule = "settings.rules = [{ when = 'args.amount > 50', action = 'hold' }]";
    let mut interaction =
        load_guard(&format_policy("tool-rules", rule)).await.begin(Caller::default());
    let call = interaction.tool_call("t", json!({"amount": 80, "pad": vec![json!([]); 600_000]}));
    assert_decided(&call.await.report, Outcome::Hold, Some("tool-rules"));
}

#[tokio::test]
async fn block_is_enforced_despite_invalid_edit() {
    let report =
        check_input(&load_fault_injector("on_error = 'allow'").await, "clumsy-block").await.report;
    assert_eq!(
        (report.outcome, report.errors[0].failure.kind),
        (Outcome::Block, FailureKind::InvalidVerdict)
    );
}
