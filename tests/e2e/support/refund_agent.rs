//! An agent with a `refund` tool, and a notification channel that records its notices.

use std::future::ready;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use varco::notices::{Notice, Topic};
use varco::{Caller, Guard, GuardBuilder};
use varco_agent::{Agent, Ending, Message, Reply, Run, ScriptedModel, Tool};

use super::{format_policy, wait_until};

/// A `tool-rules` rule that holds calls whose `amount` exceeds 50.
pub const HOLD_LARGE_REFUNDS: &str =
    "{ when = 'args.amount > 50', action = 'hold', name = 'large' }";

/// A `tool-rules` rule that blocks calls whose `amount` exceeds 500.
pub const BLOCK_HUGE_REFUNDS: &str =
    "{ when = 'args.amount > 500', action = 'block', name = 'huge' }";

/// Formats a `[[policy]]` table for `tool-rules`.
pub fn format_tool_rules(rules: &[&str]) -> String {
    format_policy("tool-rules", &format!("settings.rules = [{}]", rules.join(", ")))
}

/// Builds a model reply that calls `refund` with `amount`.
pub fn build_refund_reply(amount: u32) -> Reply {
    Reply { text: "It arrived broken".into(), ..Reply::call("refund", json!({"amount": amount})) }
}

/// Creates the default caller: user `ann` in conversation `c-1`.
pub fn create_caller() -> Caller {
    Caller { conversation: Some("c-1".into()), ..Caller::user("ann") }
}

/// An agent with a scripted model and a `refund` tool that records each `amount`.
pub struct RefundAgentFixture {
    pub agent: Agent,
    pub model: ScriptedModel,
    refunded_amounts: Arc<Mutex<Vec<Value>>>,
}

impl RefundAgentFixture {
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let model = ScriptedModel::new(replies);
        let refunded_amounts = Arc::new(Mutex::new(Vec::new()));
        let log = refunded_amounts.clone();
        let tool = Tool::new("refund", "Pays.", move |arguments: Value, _| {
            log.lock().unwrap().push(arguments["amount"].clone());
            ready(Ok("refunded"))
        });
        Self { agent: Agent::new(model.clone()).tool(tool), model, refunded_amounts }
    }

    /// Runs the agent on `message`, as the default caller.
    pub async fn send_message(&self, guard: &Guard, message: &str) -> Run {
        self.agent.run(guard.begin(create_caller()), message).await
    }

    pub async fn resume(&self, guard: &Guard, approval_id: &str) -> Ending {
        self.agent.resume(guard, approval_id).await.unwrap().ending
    }

    pub fn refunded_amounts(&self) -> Vec<Value> {
        self.refunded_amounts.lock().unwrap().clone()
    }

    pub fn last_prompt(&self) -> Vec<Message> {
        self.model.shown().pop().unwrap()
    }
}

/// Returns the approval id of a paused run. Panics on any other `ending`.
#[track_caller]
pub fn expect_approval_id(ending: &Ending) -> String {
    let Ending::Paused { approval, .. } = ending else {
        panic!("expected `Ending::Paused`, got {ending:?}")
    };
    approval.clone()
}

pub type NoticeLog = Arc<Mutex<Vec<Notice>>>;

/// Adds a channel to `builder` that appends the notices of `topics` to the returned log.
pub fn record_notices(builder: GuardBuilder, topics: &[Topic]) -> (GuardBuilder, NoticeLog) {
    let notices = NoticeLog::default();
    let log = notices.clone();
    let builder = builder.channel("recorder", topics, move |delivery| {
        log.lock().unwrap().push(delivery.notice);
        ready(Ok(()))
    });
    (builder, notices)
}

/// Waits until `log` has at least `min_count` notices, and returns them all.
pub async fn wait_for_notices(log: &NoticeLog, min_count: usize) -> Vec<Notice> {
    wait_until(async || {
        let notices = log.lock().unwrap().clone();
        (notices.len() >= min_count).then_some(notices)
    })
    .await
}
