//! The agent loop applies each layer's verdict before any side effect.

use std::future::ready;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use varco::tickets::Cause;
use varco::{Caller, Guard, Layer};
use varco_agent::{Agent, Ending, Message, Reply, Run, ScriptedModel, Tool};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Payment {
    amount: u32,
    #[serde(default)]
    note: String,
}

struct PaymentAgentFixture {
    guard: Guard,
    agent: Agent,
    model: ScriptedModel,
    payments: Arc<Mutex<Vec<String>>>,
}

impl PaymentAgentFixture {
    async fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let toml = format_policy("size", "layers = ['perimeter']\nsettings.max = 50")
            + &format_patterns_policy("words", "phrases = ['poison']")
            + &format_patterns_policy(
                "pins",
                r"regexes = ['pin \d+'], action = 'redact', replacement = '#'",
            )
            + "layers = ['input', 'tool', 'output']\n"
            + &format_policy(
                "tool-rules",
                "settings.rules = [{ when = 'has(args.amount) && args.amount > 50', action = 'block', message = 'Too much' }]",
            );
        let model = ScriptedModel::new(replies);
        let payments = Arc::new(Mutex::new(Vec::new()));
        let log = payments.clone();
        let tool = Tool::new("pay", "Pays.", move |Payment { amount, note }, tool_caller| {
            log.lock()
                .unwrap()
                .push(format!("{} {amount} {note}", tool_caller.user.as_ref().unwrap()));
            ready(match amount {
                1 => Ok("poison"),
                2 => Err(anyhow::anyhow!("bad pin 77")),
                _ => Ok("paid, pin 99"),
            })
        });
        let agent = Agent::new(model.clone()).tool(tool).max_turns(3);
        Self { guard: load_guard(&toml).await, agent, model, payments }
    }

    async fn send_message(&self, message: &str) -> Run {
        fn assert_send<T: Send>(future: T) -> T {
            future
        }
        assert_send(self.agent.run(self.guard.begin(create_caller()), message)).await
    }

    async fn load_history(&self) -> Vec<Message> {
        varco_agent::internal::load_conversation(&self.guard.control(), &create_caller())
            .await
            .unwrap()
    }

    fn payments(&self) -> Vec<String> {
        self.payments.lock().unwrap().clone()
    }

    /// Returns the tool results in the model's last prompt.
    fn last_tool_results(&self) -> Vec<String> {
        let Some(Message::Tools(exchanges)) = self.model.shown().pop().unwrap().pop() else {
            panic!("the last prompt does not end with tool results")
        };
        exchanges.into_iter().map(|exchange| exchange.result).collect()
    }
}

fn create_caller() -> Caller {
    Caller { conversation: Some("c-1".into()), ..Caller::user("u-1") }
}

fn build_pay_reply(arguments: Value) -> Reply {
    Reply::call("pay", arguments)
}

#[tokio::test]
async fn each_recipient_sees_only_released_content() {
    let fixture = PaymentAgentFixture::new([
        build_pay_reply(json!({"amount": 5, "note": "pin 22"})),
        Reply::text("Done, pin 33"),
    ])
    .await;
    let run = fixture.send_message("Use pin 11").await;
    assert!(matches!(&run.ending, Ending::Answered { reply: text } if text == "Done, #"));
    assert_eq!(run.steps.iter().map(|step| step.layer).collect::<Vec<_>>(), Layer::ALL);
    assert_eq!(fixture.model.shown()[0], [Message::User("Use #".into())]);
    assert_eq!(
        (fixture.payments(), fixture.last_tool_results()),
        (vec!["u-1 5 #".into()], vec!["paid, #".into()])
    );
    assert!(!format!("{:?}", fixture.load_history().await).contains("pin"));
}

#[tokio::test]
async fn blocked_content_is_omitted_from_later_prompts() {
    let fixture =
        PaymentAgentFixture::new([Reply::text("Have some poison"), Reply::text("Hello")]).await;
    for (message, blocking_layer) in
        [(&*"x".repeat(51), Layer::Perimeter), ("poison", Layer::Input), ("Hi", Layer::Output)]
    {
        let run = fixture.send_message(message).await;
        assert!(
            run.steps.last().unwrap().layer == blocking_layer
                && !matches!(run.ending, Ending::Answered { .. }),
            "{run:?}"
        );
        assert!(!run.ending.text().contains("poison") && fixture.load_history().await.is_empty());
    }
    assert_eq!(fixture.send_message("Hi again").await.ending.text(), "Hello");
    assert_eq!(
        fixture.model.shown(),
        [[Message::User("Hi".into())], [Message::User("Hi again".into())]]
    );
}

#[tokio::test]
async fn only_allowed_tool_calls_run() {
    let calls = [
        build_pay_reply(json!({"amount": 80})),
        build_pay_reply(json!({"amount": 5, "note": "poison"})),
        build_pay_reply(json!({"amount": 1})),
        build_pay_reply(json!({"amount": 2})),
        build_pay_reply(json!({"note": "no amount"})),
        Reply::call("teleport", json!({})),
    ];
    let calls = calls.into_iter().flat_map(|reply| reply.calls).collect();
    let fixture = PaymentAgentFixture::new([
        Reply { text: "poison".into(), calls, usage: None },
        Reply::text("Sorry"),
    ])
    .await;
    assert_eq!(fixture.send_message("Pay").await.ending.text(), "Sorry");
    assert_eq!(fixture.payments(), ["u-1 1 ", "u-1 2 "]);
    let expected = [
        "did not run\",\"message\":\"Too much",
        "did not run",
        "ran, but its result is withheld",
        r#"{"error":"bad #"}"#,
        "missing field `amount`",
        "no such tool",
    ];
    assert_eq!(fixture.last_tool_results().len(), expected.len());
    for (result, substring) in fixture.last_tool_results().iter().zip(expected) {
        assert_contains(result, substring);
    }
    assert!(!format!("{:?}", fixture.load_history().await).contains("poison"));
}

#[tokio::test]
async fn last_turn_runs_no_tool() {
    let fixture = PaymentAgentFixture::new(vec![build_pay_reply(json!({"amount": 5})); 9]).await;
    assert!(matches!(
        fixture.send_message("Pay").await.ending,
        Ending::HandedOver { cause: Cause::OutOfTurns, .. }
    ));
    assert_eq!((fixture.model.shown().len(), fixture.payments().len()), (3, 2));
}

#[tokio::test]
async fn history_keeps_tool_call_after_blocked_reply() {
    let fixture =
        PaymentAgentFixture::new([build_pay_reply(json!({"amount": 5})), Reply::text("poison")])
            .await;
    let run = fixture.send_message("Pay").await;
    let [Message::User(_), Message::Tools(_), Message::Assistant(stored_reply)] =
        &fixture.load_history().await[..]
    else {
        panic!("{:?}", fixture.load_history().await)
    };
    assert!(matches!(&run.ending, Ending::HandedOver { reply, .. } if reply == stored_reply));
}

#[tokio::test]
async fn empty_or_failed_model_reply_hands_over() {
    let fixture = PaymentAgentFixture::new([Reply::text(" \n")]).await;
    for cause in ["empty", "the script has ended"] {
        assert!(matches!(
            fixture.send_message("Hi").await.ending,
            Ending::HandedOver { cause: Cause::ModelsFailed, .. }
        ));
        assert_contains(
            &format!("{:?}", fixture.guard.control().tickets().list(false, None, 9).await),
            cause,
        );
    }
    assert!(fixture.load_history().await.is_empty());
}

#[tokio::test]
async fn cancelled_run_records_started_tool_calls() {
    let calls = [
        build_pay_reply(json!({"amount": 5})),
        build_pay_reply(json!({"note": "poison"})),
        Reply::call("hang", json!({})),
    ];
    let calls = calls.into_iter().flat_map(|reply| reply.calls).collect();
    let mut fixture = PaymentAgentFixture::new([Reply { calls, ..Reply::default() }]).await;
    let started = Arc::new(tokio::sync::Notify::new());
    let signal = started.clone();
    fixture.agent = fixture.agent.tool(Tool::new("hang", "", move |_: Value, _| {
        signal.notify_one();
        std::future::pending::<anyhow::Result<()>>()
    }));
    futures_lite::future::or(async { drop(fixture.send_message("Pay").await) }, started.notified())
        .await;
    let [Message::User(_), Message::Tools(exchanges), Message::Assistant(_)] =
        &fixture.load_history().await[..]
    else {
        panic!("{:?}", fixture.load_history().await)
    };
    assert_eq!((&*exchanges[0].result, &exchanges[1].call.arguments), ("paid, #", &json!({})));
    assert_contains(&exchanges[2].result, "may have run");
}

/// Runs an agent that limits tool results to 100 bytes and has the handover marker disabled.
async fn run_with_custom_options() -> (Run, ScriptedModel) {
    let model = ScriptedModel::new([Reply::call("read", json!({})), Reply::text("[HANDOVER]")]);
    let tool = Tool::new("read", "", |_: Value, _| ready(Ok("x".repeat(200))));
    let agent =
        Agent::new(model.clone()).tool(tool.max_result_bytes(100)).hand_over_when_unsure(false);
    let guard = load_guard(&format_policy("pii", "")).await;
    (agent.run(guard.begin(Caller::default()), "Read it").await, model)
}

#[tokio::test]
async fn handover_marker_can_be_disabled() {
    let (run, _) = run_with_custom_options().await;
    assert_eq!(run.ending.text(), "[HANDOVER]");
}

#[tokio::test]
async fn oversized_tool_result_is_withheld() {
    let (_, model) = run_with_custom_options().await;
    assert_contains(&format!("{:?}", model.shown()[1]), "result exceeds the size limit");
}
