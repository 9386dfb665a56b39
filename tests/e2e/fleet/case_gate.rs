//! The `cases` of a configuration gate each load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::json;
use varco::{Caller, Guard, GuardBuilder, Outcome, Source};

use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::mock::{build_completion, format_model, start_mock_server};
use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, format_tool_rules};
use crate::support::stores::TestStore;
use crate::support::*;

const CASES_KEY: &str = "cases = ['cases.jsonl']\n";
const ALLOW_CASE: &str = "{\"text\": \"a pear\", \"expect\": \"allow\"}\n";
const BLOCK_CASE: &str = "{\"id\": \"c-2\", \"text\": \"an apple pie\", \"expect\": \"block\"}\n";

fn format_config(phrase: &str) -> String {
    CASES_KEY.to_owned() + &format_patterns_policy("words", &format!("phrases = ['{phrase}']"))
}

fn create_gated_source(toml: &str, cases: &str) -> Source {
    create_source(toml).with_file("cases.jsonl", cases.as_bytes())
}

async fn wait_for_reload_error(guard: &Guard, substring: &str) -> String {
    wait_until(async || {
        let error = guard.status().borrow().error.as_ref().map(ToString::to_string);
        error.filter(|error| error.contains(substring))
    })
    .await
}

#[tokio::test]
async fn failed_case_keeps_the_previous_set() {
    let project = Project::new(&format_config("apple"));
    project
        .write("cases.jsonl", format!("\u{feff}{ALLOW_CASE}\n{BLOCK_CASE}").replace('\n', "\r\n"));
    let guard =
        create_guard_builder().load(Source::file(project.path("varco.toml"))).await.unwrap();
    assert_eq!(guard.snapshot().case_summary().unwrap().passed, 2);

    project.write("varco.toml", format_config("pear"));
    let error = wait_for_reload_error(&guard, "cases failed").await;
    assert!(
        error.ends_with(
            "varco.toml: 2 of 2 cases failed: cases.jsonl:1 expects allow, and got block from \
             policy `words`; cases.jsonl:3 (id \"c-2\") expects a block, a hold or an edit, and \
             got allow"
        ),
        "{error}"
    );
    assert_decided(&check_input(&guard, "apple").await.report, Outcome::Block, Some("words"));

    // A change of the case file alone activates the refused configuration.
    project.write("cases.jsonl", BLOCK_CASE.replace("apple", "pear"));
    wait_until(async || guard.status().borrow().error.is_none().then_some(())).await;
    assert_decided(&check_input(&guard, "apple").await.report, Outcome::Allow, None);

    std::fs::remove_file(project.path("cases.jsonl")).unwrap();
    wait_for_reload_error(&guard, "case file `cases.jsonl`: cannot read").await;
}

#[tokio::test]
async fn invalid_case_file_is_refused() {
    for (cases, expected_error) in [
        (&b""[..], "cases.jsonl: there are no cases in the file"),
        (b"[{\"text\": \"private\"}]", "the file is one JSON array"),
        (b"\n{\"text\": \"private\"}", "cases.jsonl:2: the case has no `expect`"),
        (b"{\"text\": [\"private\"], \"expect\": \"allow\"}", "cases.jsonl:1: "),
        (b"text,expect\nprivate,allow", "cases.jsonl:1: "),
        (b"\xff\xfe{\0", "the file is not UTF-8 text"),
    ] {
        let source = create_source(&format_config("apple")).with_file("cases.jsonl", cases);
        let error = create_guard_builder().load(source).await.err().unwrap().to_string();
        assert_contains(&error, expected_error);
        assert!(!error.contains("private"), "{error}");
    }
}

#[tokio::test]
async fn policy_failure_fails_a_case_that_expects_a_block() {
    let toml = CASES_KEY.to_owned() + &format_policy("faulty.wasm", "name = 'broken'");
    let cases = "{\"text\": \"panic private\", \"expect\": \"block\"}\n".repeat(7);
    let source = create_gated_source(&toml, &cases);
    let error = create_guard_builder().load(source).await.err().unwrap().to_string();
    assert_contains(&error, "cases.jsonl:5, where policy `broken` failed with the error \"trap\"");
    assert_contains(&error, "and 2 more");
    assert!(!error.contains("private"), "{error}");
}

#[tokio::test]
async fn cases_leave_no_state() {
    let store = TestStore::sqlite();
    let quota = format_policy("rate-limit", "settings = { max = 1, per = 'hour' }");
    let toml = store.format_config(
        &(CASES_KEY.to_owned() + &quota + &format_tool_rules(&[HOLD_LARGE_REFUNDS])),
    );
    let perimeter = json!({"layer": "perimeter", "bytes": 1, "user": "u-1"});
    let refund = json!({"layer": "tool", "tool": "refund", "arguments": {"amount": 80}});
    let mut cases = String::new();
    for (event, expectation) in [(&perimeter, "allow"), (&perimeter, "block"), (&refund, "hold")] {
        let mut case = event.clone();
        case["expect"] = expectation.into();
        cases += &format!("{case}\n");
    }
    let notice_count = Arc::new(AtomicUsize::new(0));
    let counter = notice_count.clone();
    let topics = [varco::notices::Topic::Approvals];
    let builder = store.create_guard_builder().channel("count", topics, move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        async { Ok(()) }
    });
    let guard = builder.load(create_gated_source(&toml, &cases)).await.unwrap();
    let control = guard.control();
    control.flush().await.unwrap();
    assert_eq!(notice_count.load(Ordering::SeqCst), 0);
    assert!(control.list_status_counts().iter().all(|(_, count)| *count == 0));
    store.project.write("varco.toml", &toml);
    for command in [&["audit"][..], &["approvals", "list"]] {
        assert_eq!(store.run_json_command(command).len(), 0, "{command:?}");
    }

    // The cases do not consume the user's quota, and the user does not consume theirs.
    let report = guard.begin(Caller::user("u-1")).perimeter(1).await.report;
    assert_decided(&report, Outcome::Allow, None);
    guard.replace(create_gated_source(&toml, &format!("\n{cases}"))).await.unwrap();
}

/// Creates a builder whose fact `orders` fails while `is_available` is false.
fn create_fact_builder(is_available: Arc<AtomicBool>) -> GuardBuilder {
    create_guard_builder().fact("orders", move |_| {
        let is_available = is_available.load(Ordering::SeqCst);
        async move { is_available.then_some(json!([])).ok_or(anyhow::anyhow!("no connection")) }
    })
}

#[tokio::test]
async fn unavailable_dependency_delays_only_a_change_of_policies() {
    let toml = CASES_KEY.to_owned() + &format_policy("probe.wasm", "grants = ['facts']");
    let create_version = |keys: &str| {
        create_gated_source(&(toml.clone() + keys), r#"{"text": "a", "expect": "flag"}"#)
    };
    let is_available = Arc::new(AtomicBool::new(false));
    let guard = create_fact_builder(is_available.clone()).load(create_version("")).await.unwrap();
    let summary = guard.snapshot().case_summary().unwrap();
    assert_eq!((summary.passed, summary.skipped), (0, 1));

    guard.replace(create_version("# A comment.\n[server]\nmax_requests = 5")).await.unwrap();
    let error = guard.replace(create_version("name = 'renamed'")).await.unwrap_err();
    assert!(error.is_transient, "{error}");
    assert_contains(&error.message, "a case cannot run: cases.jsonl:1, where policy `renamed`");

    is_available.store(true, Ordering::SeqCst);
    guard.replace(create_version("name = 'renamed'")).await.unwrap();
    assert_eq!(guard.snapshot().case_summary().unwrap().passed, 1);
}

#[test]
fn only_long_running_commands_and_validate_run_cases() {
    let project = Project::new(&(format_config("pear") + "[server]\nlisten = '127.0.0.1:0'"));
    project.write("cases.jsonl", ALLOW_CASE);
    for command in [&["validate"][..], &["serve"], &["check", "--jsonl"]] {
        let output = project.run(command, "");
        assert_eq!(output.status, 2, "{command:?}");
        assert_contains(&output.stderr, "1 of 1 cases failed: cases.jsonl:1");
    }
    assert_contains(&project.run(&["eval", "cases.jsonl"], "").stdout, "wrongly caught");

    std::fs::remove_file(project.path("cases.jsonl")).unwrap();
    assert_eq!(project.run(&["check", "--layer", "input", "hello"], "").status, 0);
    let prompt = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "hi"});
    let output = project.run(&["hook", "claude"], prompt.to_string());
    assert_eq!((output.status, output.stderr.as_str()), (0, ""));
}

#[tokio::test(flavor = "multi_thread")]
async fn validate_skips_cases_that_need_a_model() {
    let (url, requests) = start_mock_server(|_, _| axum::Json(build_completion("{}"))).await;
    let judge = format_policy("judge", "") + &format_model("openai", &url);
    let project = Project::new(&(format_config("apple") + &judge));
    project.write("cases.jsonl", [ALLOW_CASE, BLOCK_CASE].concat());
    let output = project.run(&["validate"], "");
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert_contains(&output.stderr, "Cases: 1 passed, 1 skipped.");
    assert_eq!(requests.lock().unwrap().len(), 0);
}

#[test]
fn documented_cases_pass_with_the_chat_preset() {
    let page = read_repository_file("docs/eval.md");
    let project =
        Project::new(&(extract_code_blocks(&page, "toml").remove(0) + &read_preset("chat")));
    project.write("cases.jsonl", &extract_code_blocks(&page, "json")[0]);
    let result = project.run(&["validate", "--json"], "").parse_json_lines().remove(0);
    assert_eq!(result["cases"], json!({"passed": 3, "skipped": 0}));
}
