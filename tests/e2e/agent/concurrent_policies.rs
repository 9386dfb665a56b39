//! A `beside_model` policy runs concurrently with the model call, and its verdict precedes any side
//! effect.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use varco::Guard;
use varco_agent::{Agent, Ending, Message, Model, ModelFuture, Prompt, Reply, ScriptedModel};

use crate::support::refund_agent::{RefundAgentFixture, build_refund_reply, create_caller};
use crate::support::*;

/// Loads a guard whose `judge` takes 200 ms and blocks text that contains "idiot".
async fn load_guard_with_slow_judge(beside_model: bool) -> Guard {
    let builder = create_guard_builder().classifier("slow", async |question| {
        sleep(Duration::from_millis(200)).await;
        let category = if question.text.contains("idiot") { "manipulation" } else { "none" };
        Ok(format!(r#"{{"category": "{category}", "confidence": 1}}"#))
    });
    let config = format_policy("judge", &format!("beside_model = {beside_model}"))
        + &format_policy("pii", "")
        + &format_patterns_policy("words", "phrases = ['poison']");
    builder.load(create_source(&config)).await.unwrap()
}

struct DelayedModel {
    model: ScriptedModel,
    delay_ms: u64,
}

impl Model for DelayedModel {
    fn reply<'a>(&'a self, prompt: Prompt<'a>) -> ModelFuture<'a> {
        Box::pin(async move {
            sleep(Duration::from_millis(self.delay_ms)).await;
            self.model.reply(prompt).await
        })
    }

    fn name(&self) -> &str {
        "slow"
    }
}

#[tokio::test]
async fn blocked_input_has_no_side_effects() {
    for beside_model in [false, true] {
        let guard = load_guard_with_slow_judge(beside_model).await;
        let fixture = RefundAgentFixture::new([build_refund_reply(80)]);
        let mut streamed_text = String::new();
        let run = fixture
            .agent
            .stream(guard.begin(create_caller()), "Refund 4111 1111 1111 1111, idiot", |text| {
                streamed_text += text
            })
            .await;
        assert!(
            matches!(run.ending, Ending::Refused { .. })
                && streamed_text.is_empty()
                && fixture.refunded_amounts().is_empty(),
            "{run:?}"
        );
        // Policies that edit or block finish before the model call, regardless of their order.
        assert!(matches!(
            fixture.send_message(&guard, "poison").await.ending,
            Ending::Refused { .. }
        ));
        let expected_prompt =
            beside_model.then(|| vec![Message::User("Refund [CARD], idiot".into())]);
        assert_eq!(fixture.model.shown(), Vec::from_iter(expected_prompt));
    }
}

/// Uses Tokio's paused clock, which only sleeps advance.
#[tokio::test]
async fn turn_latency_reflects_concurrent_judge() {
    let guards = [load_guard_with_slow_judge(false).await, load_guard_with_slow_judge(true).await];
    tokio::time::pause();
    for (guard_index, message, model_ms, expected) in
        [(0, "Hi", 300, 5), (1, "Hi", 300, 3), (1, "Hi", 100, 2), (1, "idiot", 300, 2)]
    {
        let model = ScriptedModel::new([Reply::text("Hello")]);
        let start = Instant::now();
        let run = Agent::new(DelayedModel { model: model.clone(), delay_ms: model_ms })
            .run(guards[guard_index].begin(create_caller()), message)
            .await;
        assert_eq!(
            (start.elapsed().as_millis() / 100, run.ending.text() == "Hello"),
            (expected, message == "Hi")
        );
        // A block cancels the model call, so the model has no prompt even after its delay.
        sleep(Duration::from_secs(1)).await;
        assert_eq!(model.shown().len(), usize::from(message == "Hi"));
    }
}

#[tokio::test]
async fn privacy_policy_cannot_run_beside_model() {
    let result = create_guard_builder()
        .load(create_source(&format_policy(
            "pii",
            "beside_model = true\nsettings.action = 'block'",
        )))
        .await;
    assert_contains(&result.err().unwrap().to_string(), "cannot run beside the model");
}
