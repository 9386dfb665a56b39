//! Records, their search index and notifications hold no detected name or address.

use serde_json::json;
use varco::audit::{Filter, Record};
use varco::notices::Topic;
use varco::{Guard, Layer, Verdict};

use super::format_entity_policy;
use super::tagger::{FAILING_WORD, HANGING_WORD, ScriptedTagger};
use crate::support::refund_agent::{create_caller, record_notices, wait_for_notices};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    record_and_index_hold_no_name,
);
test_on_stores!([memory]:
    name_is_redacted_when_earlier_policy_blocks,
    record_has_no_text_when_model_fails,
    record_has_no_text_when_model_times_out,
    each_word_of_name_is_redacted_in_any_case,
    name_past_truncated_original_is_redacted,
    feedback_comment_holds_no_name,
    notices_hold_no_name,
);

async fn load_audited_guard(store: &TestStore, policies: &str) -> Guard {
    let builder = store.create_guard_builder().local_models(ScriptedTagger);
    store.load_guard_with(builder, &format!("{policies}[audit]")).await
}

async fn search_records(guard: &Guard, text: Option<&str>) -> Vec<Record> {
    let filter = Filter { text: text.map(Into::into), ..Filter::default() };
    guard.control().audit().list_latest(&filter, 10).await.unwrap()
}

async fn record_and_index_hold_no_name(store: &TestStore) {
    for action in ["flag", "redact", "pseudonymize"] {
        let guard = load_audited_guard(store, &format_entity_policy(action)).await;
        let mut interaction = guard.begin(create_caller());
        let _ = interaction.input("Annual plan for Ann, Mr Quill, at 9 Elm Street, Leeds").await;
        // The policy does not run on tool calls, and the tagger does not know `quill`.
        let _ = interaction.tool_call("find", json!({"query": "quill", "for": "Okafor"})).await;
        drop(interaction);

        let record = search_records(&guard, Some("annual plan")).await.pop().unwrap();
        let expected = "Annual plan for [PERSON], Mr [PERSON], at [ADDRESS]";
        assert_eq!(record.input.as_deref(), Some(expected), "{action}");
        let arguments = json!({"query": "[PERSON]", "for": "[PERSON]"});
        assert_eq!(record.steps.last().unwrap().content, Some(arguments), "{action}");
        for word in ["ann", "quill", "okafor", "elm", "leeds"] {
            assert!(search_records(&guard, Some(word)).await.is_empty(), "{action}: {word}");
        }
    }
}

async fn name_is_redacted_when_earlier_policy_blocks(store: &TestStore) {
    let blocker = format_patterns_policy("words", "phrases = ['poison']");
    let guard = load_audited_guard(store, &(blocker + &format_entity_policy("redact"))).await;
    let _ = check_input(&guard, "poison for Ann Lee").await;
    let records = search_records(&guard, None).await;
    assert_eq!(records[0].input.as_deref(), Some("poison for [PERSON]"));
}

async fn record_has_no_text_when_model_fails(store: &TestStore) {
    let guard = load_audited_guard(store, &format_entity_policy("redact")).await;
    let _ = check_input(&guard, &format!("Ann Lee is {FAILING_WORD}")).await;
    let record = json!(search_records(&guard, None).await[0]);
    assert_eq!(record["text"], "none");
    assert!(!record.to_string().contains("Lee"), "{record}");
}

async fn record_has_no_text_when_model_times_out(store: &TestStore) {
    let guard = load_audited_guard(store, &format_entity_policy("redact")).await;
    let arguments = json!({"query": format!("Ann Lee is {HANGING_WORD}")});
    let call = guard.begin(create_caller()).tool_call("find", arguments).await;
    assert!(call.ruling.into_result().is_ok());
    let record = json!(search_records(&guard, None).await[0]);
    assert_eq!(record["text"], "none");
    assert!(!record.to_string().contains("Lee"), "{record}");
}

async fn each_word_of_name_is_redacted_in_any_case(store: &TestStore) {
    let guard = load_audited_guard(store, &format_entity_policy("flag")).await;
    let _ = check_input(&guard, "Mr Quill Okafor; id=okafor_QUILL; /home/quill").await;
    let records = search_records(&guard, None).await;
    let expected = "Mr [PERSON]; id=[PERSON]_[PERSON]; /home/[PERSON]";
    assert_eq!(records[0].input.as_deref(), Some(expected));
}

async fn name_past_truncated_original_is_redacted(store: &TestStore) {
    let policies = format_patterns_policy("padding", "regexes = ['z{4,}'], action = 'redact'")
        + &format_entity_policy("redact")
        + "layers = ['output']\n";
    let guard = load_audited_guard(store, &policies).await;
    let _ = check_input(&guard, &format!("{} for Ann Lee", "z".repeat(10_000))).await;
    let records = search_records(&guard, None).await;
    assert_contains(records[0].cleaned_input.as_deref().unwrap(), " for [PERSON]");
}

async fn feedback_comment_holds_no_name(store: &TestStore) {
    let guard = load_audited_guard(store, &format_entity_policy("redact")).await;
    let _ = check_input(&guard, "hello").await;
    let id = search_records(&guard, None).await[0].id.clone();
    guard.control().audit().add_feedback(&id, None, Some("Ann Lee was kind")).await.unwrap();
    let records = search_records(&guard, None).await;
    assert_eq!(records[0].feedback[0].comment.as_deref(), Some("[PERSON] was kind"));
}

async fn notices_hold_no_name(store: &TestStore) {
    for (action, topic) in [("flag", Topic::Flags), ("redact", Topic::Approvals)] {
        let mut builder = store.create_guard_builder().local_models(ScriptedTagger);
        if topic == Topic::Approvals {
            builder = builder.closure("review", [Layer::Input], |_| Ok(Verdict::hold("review")));
        }
        let (builder, notices) = record_notices(builder, &[topic]);
        let guard = store.load_guard_with(builder, &format_entity_policy(action)).await;
        let _ = check_input(&guard, "Refund Chidi Okafor").await;
        let notice = json!(wait_for_notices(&notices, 1).await).to_string();
        assert_contains(&notice, "Refund [PERSON]");
        assert!(!notice.contains("Okafor"), "{notice}");
    }
}
