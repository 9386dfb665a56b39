use varco_sdk::testing::load;
use varco_sdk::{Caller, json};

use super::*;

fn build_refund_call(arguments: Value) -> Event {
    let caller = Caller { roles: vec!["customer".into()], ..Caller::user("u-1") };
    let mut event = Event::tool_call("refund", arguments).by(caller);
    event.labels.insert("mood".into(), "angry".into());
    event.with_fact("orders", json!(["A-1001"]))
}

fn check_event(settings: Value, event: &Event) -> Verdict {
    load(POLICY, settings).unwrap().check(event).unwrap()
}

fn build_hold_settings(when: &str) -> Value {
    json!({"rules": [{"when": when, "action": "hold"}]})
}

#[test]
fn conditions_can_read_the_call_and_its_context() {
    let event =
        build_refund_call(json!({"order": "A-1001", "amount": 80, "fee": 0.5, "items": [1, 2]}));
    for (when, is_true) in [
        (r#"tool == "refund" && args.amount > 50"#, true),
        (r#"tool == "search" && args.missing > 50"#, false),
        ("args.amount + 1 == 81 && args.amount + args.fee == 80.5 && args.fee * 2 == 1", true),
        ("args.amount / 32 > 2 && args.amount % 2 == 0 && args.amount > 79.5", true),
        (r#"user == "u-1" && "customer" in roles && tenant == null"#, true),
        (r#"labels.mood == "angry" && !has(labels.topic) && !has(attributes.vip)"#, true),
        (r#"args.order in facts.orders && "orders" in facts && !has(facts.other)"#, true),
        (r#"facts["orders"].exists(order, order.lowerAscii().startsWith("b-"))"#, false),
        ("args.items.map(item, item * 2).filter(item, item != 2) == [4]", true),
        (r#"args.order.matches("^A-[0-9]+$") && size(args.items) == 2"#, true),
        ("type(args.amount) == int && type(args.order) != int", true),
        ("(args.fee * 6) % 2 == 1 && double('2.5') == 2.5 && double(args.amount) == 80", true),
        ("confidence != null && confidence < 0.5", false),
    ] {
        let verdict = check_event(build_hold_settings(when), &event);
        let expected = if is_true { Outcome::Hold } else { Outcome::Allow };
        assert_eq!(verdict.outcome, expected, "{when}: {:?}", verdict.reason);
    }
}

#[test]
fn rule_applies_in_any_namespace_unless_it_names_one() {
    for (when, tool, is_true) in [
        ("tool == 'read'", "files.read", true),
        ("tool == 'read'", "files.v2.read", true),
        ("tool == 'read'", "files.reread", false),
        ("tool == 'tools.list'", "admin.tools.list", true),
        ("tool.startsWith('delete_')", "files.delete_all", true),
        ("tool != 'read'", "files.read", true),
        ("tool == 'read' && args.path != 'files'", "files.read", true),
        ("tool == 'read' && args.path != 'files.example'", "files.read", true),
        ("tool == 'files.read'", "read", false),
        ("tool == 'files.read'", "other.read", false),
        ("tool != 'files.read'", "files.read", false),
        ("!tool.startsWith('files.')", "files.read", false),
    ] {
        let event = Event::tool_call(tool, json!({"path": "a"}));
        let expected = if is_true { Outcome::Hold } else { Outcome::Allow };
        assert_eq!(
            check_event(build_hold_settings(when), &event).outcome,
            expected,
            "{when}, {tool}"
        );
    }
}

#[test]
fn evaluation_error_blocks_without_quoting_the_value() {
    let event = build_refund_call(
        json!({"amount": "8765", "ids": ["8765"], "force": "true", "none": null, "nan": "NaN"}),
    );
    for when in [
        "args.amount > 50",
        "args.amount == 8000 + 765",
        "!(args.amount != 80)",
        "args.amount in [80, 90]",
        "80 in args.ids",
        "args.ids == [80]",
        "args.amount * 2 > 50",
        "args.force == true",
        "args.force",
        "args.none > 50",
        "args.total > 50",
        "args.amount in facts.absent",
        r#"{"a": 1}[args.amount] == 1"#,
        "0 / 0 > 1",
        "double(args.nan) > 50.0",
    ] {
        let verdict = check_event(build_hold_settings(when), &event);
        let reason = verdict.reason.unwrap_or_default();
        assert_eq!(verdict.outcome, Outcome::Block, "{when}");
        assert!(reason.contains("cannot be evaluated") && !reason.contains("8765"), "{reason}");
    }
}

#[test]
fn matching_rules_combine_into_the_most_severe_verdict() {
    let settings = json!({"rules": [
        {"when": "true", "action": "label", "labels": {"risk": "financial"}},
        {"when": "args.amount > 50", "action": "hold", "name": "large", "message": "One moment."},
        {"when": "args.amount > 10", "action": "flag"},
        {"when": "args.amount > 500", "action": "block"},
    ]});
    let verdict = check_event(settings, &build_refund_call(json!({"amount": 80})));
    assert_eq!(verdict.outcome, Outcome::Hold);
    assert_eq!(verdict.reason.unwrap(), "large applies: args.amount > 50");
    assert_eq!(verdict.message, "One moment.".into());
    assert_eq!((verdict.findings.len(), &*verdict.labels["risk"]), (3, "financial"));
}

#[test]
fn only_listed_tools_are_allowed() {
    for (allow, outcome) in [
        (json!(["refund"]), Outcome::Allow),
        (json!(["Refund"]), Outcome::Block),
        (json!([]), Outcome::Block),
    ] {
        assert_eq!(
            check_event(json!({"allow": allow}), &build_refund_call(json!({}))).outcome,
            outcome
        );
    }
}

#[test]
fn arguments_are_validated_against_the_schema() {
    let settings = json!({"schemas": {"refund": {
        "required": ["amount"],
        "properties": {"amount": {"type": "number"}, "to": {"format": "email"}},
    }}});
    for (arguments, failed_schema_path) in [
        (json!({"amount": 5, "to": "a@example.com"}), None),
        (json!({}), Some("/required")),
        (json!({"amount": "5"}), Some("/properties/amount/type")),
        (json!({"amount": 5, "to": "nobody"}), Some("/properties/to/format")),
    ] {
        let verdict = check_event(settings.clone(), &build_refund_call(arguments));
        assert_eq!(verdict.outcome == Outcome::Block, failed_schema_path.is_some());
        assert_eq!(
            verdict.reason,
            failed_schema_path.map(|path| format!("the arguments fail the schema at {path}"))
        );
    }
}

#[test]
fn invalid_settings_are_rejected() {
    for (settings, expected_error) in [
        (json!({}), "no restriction is configured"),
        (build_hold_settings("args.amount >"), "rules[0].when: "),
        (build_hold_settings("arg.amount > 50"), "unknown variable `arg`"),
        (build_hold_settings("tool.startswith('a')"), "unknown function `startswith`"),
        (build_hold_settings("tool.matches('(')"), "unclosed group"),
        (build_hold_settings("size(facts) > 0"), "requires a literal fact name"),
        (
            json!({"rules": [{"when": "true", "action": "deny"}]}),
            "rules[0].action: unknown variant",
        ),
        (json!({"schemas": {"refund": {"type": "numbr"}}}), "schemas.refund: "),
        (json!({"schemas": {"refund": {"format": "emial"}}}), "schemas.refund: "),
    ] {
        let error = load(POLICY, settings).err().unwrap().to_string();
        assert!(error.contains(expected_error), "{error}");
    }
}
