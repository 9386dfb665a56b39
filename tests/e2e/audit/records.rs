//! The contents, durability and retention of audit records.

use std::sync::Arc;

use serde_json::{Value, json};
use varco_agent::{Agent, Reply, ScriptedModel, Tool};

use super::{CARD, list_records};
use crate::support::refund_agent::{RefundAgentFixture, build_refund_reply, create_caller};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([memory, sqlite, postgres]:
    record_contains_whole_interaction,
    retention_deletes_only_expired_records,
);
test_on_stores!([sqlite, postgres]:
    tool_call_is_recorded_before_it_runs,
);

async fn record_contains_whole_interaction(store: &TestStore) {
    let config = format_policy("pii", "")
        + &format_patterns_policy(
            "topic",
            "phrases = ['refund'], action = 'label', labels.topic = 'money'",
        )
        + &format_patterns_policy("trial", "phrases = ['done']")
        + "mode = 'shadow'\n[audit]\n[prices]\nscripted = { input = 1, output = 2 }";
    let usage = Some(varco::Usage { input_tokens: 100, output_tokens: 10 });
    let guard = store.load_guard(&config).await;
    let mut fixture = RefundAgentFixture::new(
        [build_refund_reply(5), Reply::text("Done, a@b.it")].map(|reply| Reply { usage, ..reply }),
    );
    fixture.agent = fixture.agent.system_prompt("Be kind.").prompt_version("v7");
    let id = fixture
        .send_message(&guard, &format!("Refund to {CARD}"))
        .await
        .interaction
        .id()
        .to_owned();
    assert!(
        guard
            .control()
            .audit()
            .add_feedback(&id, Some(4), Some("Mail me at c@d.it"))
            .await
            .unwrap()
    );
    assert!(!guard.control().audit().add_feedback("nothing", Some(4), None).await.unwrap());

    let [record] = &list_records(&guard).await[..] else { panic!("expected one record") };
    let record = json!(record);
    let policy_set = guard.policy_set();
    for (pointer, expected) in [
        ("/id", json!(id)),
        ("/user", json!("ann")),
        ("/input", json!("Refund to [CARD]")),
        ("/cleaned_input", json!("Refund to [CARD]")),
        ("/reply", json!("Done, [EMAIL]")),
        ("/delivered", json!(true)),
        ("/labels", json!({"topic": "money"})),
        ("/prompt_version", json!("v7")),
        ("/models/0/action", json!("refund")),
        ("/cost", json!("0.00024")),
        ("/policy_set", json!(policy_set.digest)),
        ("/policies/pii", json!(policy_set.policies().next().unwrap().sha256)),
        ("/steps/1/findings/0/kind", json!("card")),
        ("/steps/2/content", json!({"amount": 5})),
        ("/steps/3/content", json!("refunded")),
        ("/steps/4/verdicts/0/outcome", json!("allow")),
        ("/steps/4/verdicts/2/outcome", json!("block")),
        ("/steps/4/verdicts/2/shadow", json!(true)),
        ("/feedback/0/comment", json!("Mail me at [EMAIL]")),
    ] {
        assert_eq!(record.pointer(pointer), Some(&expected), "{pointer} of {record:#}");
    }
    assert!(
        record["steps"][1]["verdicts"][0]["microseconds"].as_u64() > Some(0)
            && record.get("unfinished").is_none()
    );
}

/// The second interaction has 65 steps, so it is stored as two records.
async fn retention_deletes_only_expired_records(store: &TestStore) {
    let guard = store
        .load_guard(
            &(format_patterns_policy("words", "phrases = ['poison']") + "[audit]\nkeep = '2 days'"),
        )
        .await;
    let _ = check_input(&guard, "old").await;
    store.clock.advance("25h");
    let mut interaction = guard.begin(create_caller());
    for _ in 0..65 {
        let _ = interaction.output("new").await;
    }
    interaction.set_undelivered();
    drop(interaction);
    assert_eq!(list_records(&guard).await.len(), 3);
    store.clock.advance("24h");
    guard.control().run_maintenance().await.unwrap();
    let [first, second] = &list_records(&guard).await[..] else { panic!("expected two records") };
    assert_eq!(
        (first.steps.len(), second.continues.as_ref(), second.delivered),
        (64, Some(&first.id), false)
    );
}

async fn tool_call_is_recorded_before_it_runs(store: &TestStore) {
    let config = format_patterns_policy("words", "phrases = ['poison']");
    let guard = store.load_guard(&config).await;
    let observer = Arc::new(store.load_guard(&config).await);
    let tool = Tool::new("refund", "", move |_: Value, _| {
        let observer = observer.clone();
        async move {
            Ok(list_records(&observer)
                .await
                .iter()
                .map(|record| json!([record.unfinished, record.steps[2].tool]))
                .collect::<Vec<_>>())
        }
    });
    let agent =
        Agent::new(ScriptedModel::new([build_refund_reply(5), Reply::text("Done")])).tool(tool);
    drop(agent.run(guard.begin(create_caller()), "Refund me").await);
    let [record] = &list_records(&guard).await[..] else { panic!("expected one record") };
    assert_eq!(
        (&record.steps[3].content, record.unfinished),
        (&Some(json!([[true, "refund"]])), false)
    );
}

#[test]
fn full_audit_queue_blocks_without_dropping_records() {
    let project = Project::new(
        &(format_patterns_policy("words", "phrases = ['poison']")
            + "[store]\nurl = 'sqlite://later/varco.db'"),
    );
    let mut checker = JsonlProcess::start(&mut project.build_varco_command(&["check", "--jsonl"]));
    let event = r#"{"layer": "perimeter", "bytes": 1}"#;
    assert!((0..10_000).all(|_| checker.send_request(event)["outcome"] == "allow"));
    assert_contains(
        checker.send_request(event)["reason"].as_str().unwrap(),
        "the store is unavailable: cannot create",
    );
    project.write("later/empty", "");
    checker.poll_until(event, |decision| decision["outcome"] == "allow");
    drop(checker);
    assert_eq!(project.run(&["audit", "--export", "jsonl"], "").stdout.lines().count(), 10_001);

    std::fs::remove_dir_all(project.path("later")).unwrap();
    let output = project.run(&["check", "--jsonl"], event);
    assert_eq!(output.status, 2);
    assert_contains(&output.stderr, "1 records of the audit are not written");
}
