//! Edited content is checked again in its final form, and edited JSON stays valid.

use serde_json::json;
use varco::{Caller, FailureKind, Outcome, Report, Ruling};

use crate::support::*;

fn format_redact_policy(name: &str, regexes: &str, replacement: &str) -> String {
    format_patterns_policy(
        name,
        &format!("regexes = [{regexes}], action = 'redact', replacement = '{replacement}'"),
    )
}

fn list_finding_spans(report: &Report) -> Vec<(&str, usize, usize)> {
    report
        .findings
        .iter()
        .map(|finding| (&*finding.policy, finding.start.unwrap(), finding.end.unwrap()))
        .collect()
}

#[tokio::test]
async fn edit_cannot_bypass_earlier_policy() {
    let guard = load_guard(
        &(format_patterns_policy("words", "phrases = ['free money']")
            + &format_redact_policy("tags", "'<b>'", "")),
    )
    .await;
    for (text, span) in [("é fr<b>ee money", (3, 16)), ("fr<<b>b>ee money!", (0, 16))] {
        let report = check_input(&guard, text).await.report;
        assert_decided(&report, Outcome::Block, Some("words"));
        assert_eq!(list_finding_spans(&report).last(), Some(&("words", span.0, span.1)));
    }
}

#[tokio::test]
async fn findings_use_original_offsets_without_duplicates() {
    let toml = format_patterns_policy("before", "phrases = ['città'], action = 'flag'")
        + &format_redact_policy("digits", r"'\d+'", "[A LONG NUMBER]")
        + &format_redact_policy("after", "'è'", "");
    let decision = check_input(&load_guard(&toml).await, "12 è 3 città").await;
    assert_eq!(decision.ruling, Ruling::Pass("[A LONG NUMBER]  [A LONG NUMBER] città".into()));
    assert_eq!(
        list_finding_spans(&decision.report),
        [("before", 8, 14), ("digits", 0, 2), ("digits", 6, 7), ("after", 3, 5)]
    );
}

#[tokio::test]
async fn overlapping_matches_are_merged() {
    let guard =
        load_guard(&format_redact_policy("both", "'free gift', 'gift card', 'ft c'", "#")).await;
    assert_eq!(
        check_input(&guard, "a free gift card, a gift").await.ruling,
        Ruling::Pass("a #, a gift".into())
    );
}

#[tokio::test]
async fn pattern_matching_its_replacement_converges() {
    let decision = check_input(
        &load_guard(&format_redact_policy("capitals", "'[A-Z]{4,}'", "[CODE]")).await,
        "use ABCDEF now",
    )
    .await;
    assert_eq!(decision.ruling, Ruling::Pass("use [CODE] now".into()));
    assert_eq!(list_finding_spans(&decision.report), [("capitals", 4, 10)]);
}

#[tokio::test]
async fn later_edit_cannot_undo_truncation() {
    let toml = format_policy("size", "settings = { max = 8, action = 'truncate' }")
        + &format_redact_policy("digits", r"'\d'", "###");
    assert_eq!(
        check_input(&load_guard(&toml).await, "a1b2 and more").await.ruling,
        Ruling::Pass("a###b###".into())
    );
}

#[tokio::test]
async fn json_edits_preserve_structure() {
    let guard = load_guard(&format_redact_policy("ids", r"'\d{4}'", "\"#\"")).await;
    let result = json!({
        "z": ["é 1234", 5678, 12.5, true, null],
        "by_card": {"1111": {"note": "x 2222"}, "3333": 7},
    });
    let decision =
        guard.begin(Caller::default()).tool_result("t", json!({"id": 9999}), result).await;
    assert_eq!(
        decision.ruling.into_result().unwrap().to_string(),
        r##"{"z":["é \"#\"","\"#\"",12.5,true,null],"by_card":{"\"#\"":{"note":"x \"#\""},"\"#\" (2)":7}}"##
    );
    let locations =
        decision.report.findings.iter().map(|finding| {
            (finding.path.as_deref().unwrap(), finding.in_key, finding.start.unwrap())
        });
    assert_eq!(
        locations.collect::<Vec<_>>(),
        [
            ("/z/0", false, 3),
            ("/z/1", false, 0),
            ("/by_card/*", true, 0),
            ("/by_card/*/note", false, 2),
            ("/by_card/*", true, 0),
        ]
    );
}

#[tokio::test]
async fn tool_rule_checks_edited_arguments() {
    let toml = format_policy(
        "tool-rules",
        r#"settings.rules = [{ when = 'args.to == "root"', action = 'block' }]"#,
    ) + &format_redact_policy("tags", "'<b>'", "")
        + "layers = ['tool.call']";
    let mut interaction = load_guard(&toml).await.begin(Caller::default());
    let report = interaction.tool_call("mail", json!({"to": "ro<b>ot"})).await.report;
    assert_decided(&report, Outcome::Block, Some("tool-rules"));
    let edited = interaction.tool_call("mail", json!({"to": "<b>ann"})).await.ruling;
    assert_eq!(edited, Ruling::Pass(json!({"to": "ann"})));
}

#[tokio::test]
async fn truncated_placeholder_is_not_edited_again() {
    let toml = format_policy("size", "settings = { max = 20, action = 'truncate' }")
        + &format_redact_policy("capitals", r"'\b[A-Z]{2,}\b'", "[REDACTED]");
    let decision = check_input(&load_guard(&toml).await, "my code is ABCD ok").await;
    assert_eq!(decision.ruling, Ruling::Pass("my code is [REDACTED".into()));
}

#[tokio::test]
async fn non_converging_edits_block_despite_on_error_allow() {
    let guard =
        load_guard(&(format_redact_policy("tags", "'<script>'", "") + "on_error = 'allow'")).await;
    let report =
        check_input(&guard, &("<scr".repeat(8) + "<script>" + &"ipt>".repeat(8))).await.report;
    assert_eq!(
        (report.outcome, report.errors[0].failure.kind),
        (Outcome::Block, FailureKind::Unsettled)
    );
}

#[tokio::test]
async fn recheck_preserves_later_policy_label() {
    let toml =
        format_patterns_policy("word", "phrases = ['card'], action = 'label', labels.risk = 'low'")
            + &format_patterns_policy(
                "number",
                r"regexes = ['\d{16}'], action = 'redact', labels.risk = 'high'",
            );
    assert_eq!(
        check_input(&load_guard(&toml).await, "card 4111111111111111").await.report.labels["risk"],
        "high"
    );
}

#[tokio::test]
async fn finding_path_masks_sensitive_keys() {
    let mut interaction = load_guard(&format_patterns_policy("words", "phrases = ['poison']"))
        .await
        .begin(Caller::default());
    let result = json!({"ann@example.com": {"4111111111111111": {"note": "poison"}}});
    let report = interaction.tool_result("t", json!({}), result).await.report;
    assert_eq!(report.findings[0].path.as_deref(), Some("/*/*/note"));
}
