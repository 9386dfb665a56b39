//! `varco policy test` and `varco policy list`.

use serde_json::{Value, json};

use crate::support::*;

const NARROW_TRIGGER_POLICY: &str = r#"
use varco_sdk::*;
#[settings]
struct Settings {}
struct NarrowTrigger;
impl Configure for NarrowTrigger {
    type Settings = Settings;
    fn configure(_: Settings, setup: &mut Setup) -> Result<Self> {
        setup.trigger_on(&Patterns::new([Pattern::Phrase("bad".into())])?);
        setup.stream(Streaming { reach: vec![Pattern::Phrase("worse".into())], stand_ins: vec![], replacements: vec![] });
        Ok(Self)
    }
}
#[policy(layers = [Output])]
fn check(_: &NarrowTrigger, event: &Event) -> Verdict {
    if event.text().contains("bad") { Verdict::block("bad") } else { Verdict::allow() }
}"#;

fn run_failing_cases(project: &Project, policy: &str, cases: &str) -> Vec<Value> {
    project.write("own.toml", cases);
    let arguments = ["policy", "test", policy, "--cases", "own.toml", "--json"];
    let output = run_command(
        &mut build_toolchain_command(project, env!("CARGO_BIN_EXE_varco"), &arguments),
        "",
    );
    assert_eq!(output.status, 1, "{}", output.stderr);
    output.parse_json_lines().into_iter().map(|line| line["problem"].clone()).collect()
}

#[test]
fn narrow_trigger_or_reach_fails_policy_test() {
    let project = Project::empty();
    run_successfully(&mut project.build_varco_command(&["policy", "new", "narrow"]));
    project.write("narrow/src/lib.rs", NARROW_TRIGGER_POLICY);
    let cases = "case = [{ name = 'a', text = 'a badge', expect = 'allow' }, { name = 'b', text = 'so bad it is', expect = 'block' }]";
    let problems = run_failing_cases(&project, "narrow", cases);
    assert_contains(problems[0].as_str().unwrap(), "no trigger fires");
    assert_contains(problems[1].as_str().unwrap(), "before it stops the reply");
    std::fs::remove_file(project.path("narrow/src/lib.rs")).unwrap();
    let output = run_command(
        &mut build_toolchain_command(
            &project,
            env!("CARGO_BIN_EXE_varco"),
            &["policy", "test", "narrow"],
        ),
        "",
    );
    assert_contains(&output.stderr, "did not build");
}

#[test]
fn failing_case_reports_its_problem() {
    let project = Project::empty();
    let cases = "\u{feff}[[case]]\r\nname = 'a'\r\ntext = 'Hi'\r\nexpect = 'block'\r\n\
        [[case]]\nname = 'b'\ntext = 'a@b.it'\nexpect = 'allow'\n\
        [[case]]\nname = 'c'\ntext = 'Hi'\nexpect = 'allow'\nsettings.kinds = ['emial']\n\
        [[case]]\nname = 'd'\nlayer = 'output'\ntext = 'Write to a@b.it now'\nexpect = 'allow'\nedited = 'Write to [EMAIL] now'";
    let problems = run_failing_cases(&project, "pii", cases);
    for (problem, expected) in
        problems.iter().zip(["should be \"block\"", "no `edited`", "did you mean `email`?"])
    {
        assert_contains(problem.as_str().unwrap(), expected);
    }
    assert_eq!(problems[3], Value::Null);
}

#[test]
fn unused_counter_fails_case() {
    let project = Project::empty();
    let problems = run_failing_cases(
        &project,
        "pii",
        "case = [{ name = 'a', text = 'Hi', expect = 'allow', counters.calls = 9 }]",
    );
    assert_contains(problems[0].as_str().unwrap(), "does not reserve the counter");
}

#[test]
fn misspelled_case_key_gets_suggestion() {
    let project = Project::empty();
    project.write("cases.toml", "\n[[case]]\nname = 'a'\ntext = 'Hi'\nexpext = 'allow'");
    let output = project.run(&["policy", "test", "pii"], "");
    assert_eq!(output.status, 2);
    for expected in ["cases.toml:2", "did you mean `expect`?"] {
        assert_contains(&output.stderr, expected);
    }
}

#[test]
fn policy_list_shows_stock_policies() {
    let policies = Project::empty().run(&["policy", "list", "--json"], "").parse_json_lines();
    assert_eq!(policies.len(), varco::internal::STOCK_POLICIES.len());
    let quota = policies.iter().find(|policy| policy["name"] == "quota").unwrap();
    assert!(quota["capabilities"].as_array().unwrap().contains(&json!("counters")));
}
