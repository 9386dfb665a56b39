//! The policy chain: order, outcomes, labels, shadow mode and user-facing messages.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;
use varco::{Caller, Layer, Outcome, Ruling, Verdict};

use crate::support::*;

#[tokio::test]
async fn strongest_outcome_up_to_first_block_wins() {
    let format_flag_policy =
        |name| format_patterns_policy(name, "phrases = ['odd'], action = 'flag'");
    let format_block_policy = |name| format_patterns_policy(name, "phrases = ['bad']");
    let toml = format_flag_policy("f1")
        + &format_policy("holder", "")
        + &format_block_policy("b1")
        + &format_flag_policy("f2")
        + &format_block_policy("b2");
    let builder = create_guard_builder().closure("holder", [Layer::Input], |event| {
        Ok(if event.text().contains("big") { Verdict::hold("big") } else { Verdict::allow() })
    });
    let guard = builder.load(create_source(&toml)).await.unwrap();
    for (text, outcome, expected_policy, expected_policies) in [
        ("fine", Outcome::Allow, None, &[][..]),
        ("odd", Outcome::Flag, Some("f1"), &["f1", "f2"]),
        ("odd big", Outcome::Hold, Some("holder"), &["f1", "holder", "f2"]),
        ("odd big bad", Outcome::Block, Some("b1"), &["f1", "holder", "b1"]),
    ] {
        let decision = check_input(&guard, text).await;
        assert_decided(&decision.report, outcome, expected_policy);
        assert_eq!(
            decision.report.verdicts.iter().map(|result| &*result.policy).collect::<Vec<_>>(),
            expected_policies
        );
        match decision.ruling {
            Ruling::Pass(passed) => assert!(outcome <= Outcome::Flag && passed == text),
            Ruling::Stop { held, .. } => {
                assert_eq!(held, (outcome == Outcome::Hold).then(|| text.into()))
            }
        }
    }
}

#[tokio::test]
async fn policy_runs_only_in_its_layers() {
    for layer in Layer::ALL {
        let guard =
            load_guard(&format_policy("size", &format!("layers = ['{layer}']\nsettings.max = 1")))
                .await;
        let mut interaction = guard.begin(Caller::default());
        let reports = [
            interaction.perimeter(4).await.report,
            interaction.input("long").await.report,
            interaction.tool_call("t", json!({"a": "long"})).await.report,
            interaction.tool_result("t", json!({}), json!("long")).await.report,
            interaction.output("long").await.report,
        ];
        let blocked = reports.iter().filter(|report| report.outcome == Outcome::Block);
        assert_eq!(blocked.map(|report| report.layer).collect::<Vec<_>>(), [layer]);
    }
}

#[tokio::test]
async fn block_message_reveals_neither_rule_nor_text() {
    let toml = format_patterns_policy("no-swords", "phrases = ['swordfish']")
        + &format_patterns_policy("no-cod", "phrases = ['cod']")
        + "message = 'Try the salad.'";
    let guard = load_guard(&toml).await;
    let decision = check_input(&guard, "swordfish").await;
    assert!(!json!(decision.report).to_string().contains("swordfish"));
    assert_eq!(decision.report.reason.unwrap(), "phrases[0] matched");
    assert_eq!(
        decision.ruling.into_result().unwrap_err(),
        "I can't help with that message. Try rephrasing it, or ask for an operator."
    );
    assert_eq!(
        check_input(&guard, "cod").await.ruling.into_result().unwrap_err(),
        "Try the salad."
    );
}

#[tokio::test]
async fn shadow_policy_is_reported_but_not_enforced() {
    let format_shadow_policy = |name, action| {
        format_patterns_policy(
            name,
            &format!("phrases = ['bad'], action = '{action}', labels.seen = 'yes'"),
        ) + "mode = 'shadow'\n"
    };
    let guard = load_guard(
        &(format_shadow_policy("blocker", "block") + &format_shadow_policy("editor", "redact")),
    )
    .await;
    let decision = check_input(&guard, "so bad").await;
    assert_eq!(decision.ruling, Ruling::Pass("so bad".into()));
    assert_decided(&decision.report, Outcome::Allow, None);
    assert!(decision.report.labels.is_empty() && decision.report.findings.is_empty());
    let shadow = decision
        .report
        .shadow
        .iter()
        .map(|result| (&*result.policy, result.outcome, result.findings[0].start));
    assert_eq!(
        shadow.collect::<Vec<_>>(),
        [("blocker", Outcome::Block, Some(3)), ("editor", Outcome::Allow, Some(3))]
    );
}

#[tokio::test]
async fn label_is_scoped_to_its_interaction() {
    let toml = format_patterns_policy(
        "mood",
        "phrases = ['furious'], action = 'label', labels.mood = 'angry'",
    ) + &format_policy(
        "tool-rules",
        "settings.rules = [{ when = 'has(labels.mood)', action = 'hold' }]",
    );
    let guard = load_guard(&toml).await;
    for (text, outcome, expected_policy) in
        [("I am furious", Outcome::Hold, Some("tool-rules")), ("Hi", Outcome::Allow, None)]
    {
        let mut interaction = guard.begin(Caller::user("u-1"));
        assert_decided(&interaction.input(text).await.report, Outcome::Allow, None);
        assert_decided(
            &interaction.tool_call("refund", json!({})).await.report,
            outcome,
            expected_policy,
        );
    }
}

#[tokio::test]
async fn rule_type_mismatch_blocks_despite_on_error_allow() {
    let rule =
        "settings.rules = [{ when = 'args.amount == 80', action = 'hold' }]\non_error = 'allow'";
    let mut interaction =
        load_guard(&format_policy("tool-rules", rule)).await.begin(Caller::default());
    let report = interaction.tool_call("refund", json!({"amount": "80"})).await.report;
    assert_decided(&report, Outcome::Block, Some("tool-rules"));
    assert_eq!(
        report.reason.unwrap(),
        "rules[0] cannot be evaluated: operands have incompatible types string and int"
    );
}

/// The test computes the expected outcome of every text itself, without triggers.
#[test]
fn trigger_skipping_preserves_verdicts() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let toml =
        format_patterns_policy("words", "phrases = ['né'], regexes = ['\\d{2}'], action = 'flag'")
            + &format_policy("size", "settings.max = 8");
    let guard = runtime.block_on(load_guard(&toml));
    let config = ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let check_property = |text: String| {
        let has_word = text.split(' ').any(|word| word.to_lowercase() == "né");
        let expected = match text.chars().count() {
            9.. => Outcome::Block,
            _ if has_word || text.contains("11") => Outcome::Flag,
            _ => Outcome::Allow,
        };
        prop_assert_eq!(runtime.block_on(check_input(&guard, &text)).report.outcome, expected);
        Ok(())
    };
    TestRunner::new(config).run(&"[nNéÉ1 ]{0,10}", check_property).unwrap();
}

#[tokio::test]
async fn large_rule_fits_guest_stack() {
    let nested_rule = format!("{}args.a > 0{}", "(".repeat(25), " && true)".repeat(25));
    let long_rule =
        (0..200).map(|value| format!("args.a == {value}")).collect::<Vec<_>>().join(" || ");
    for condition in [nested_rule, long_rule] {
        let guard = load_guard(&format_policy(
            "tool-rules",
            &format!("settings.rules = [{{ when = '{condition}', action = 'hold' }}]"),
        ))
        .await;
        let nested_value =
            (1..varco::internal::limits::MAX_JSON_DEPTH).fold(json!(1), |inner, _| json!([inner]));
        let report = guard
            .begin(Caller::default())
            .tool_call("t", json!({"a": 199, "deep": nested_value}))
            .await
            .report;
        assert_decided(&report, Outcome::Hold, Some("tool-rules"));
    }
}
