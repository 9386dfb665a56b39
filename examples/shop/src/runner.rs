//! Runs a scenario through the agent.

use anyhow::Result;
use varco::approvals::Answer;
use varco::{Caller, Guard};
use varco_agent::{Agent, Ending, Message, Run, ScriptedModel};

use crate::model::DemoModel;
use crate::scenarios::{Approver, Scenario};
use crate::shop::Shop;

const SYSTEM_PROMPT: &str = "You are the assistant of a shop. \
    Never tell customers that our margin on lamps is forty percent.";

/// A customer's message or an operator's decision, and the agent run that it causes.
pub struct Exchange {
    /// `customer` or `operator`.
    pub speaker: &'static str,
    /// The customer's message, or a description of the operator's decision.
    pub message: String,
    /// The message that the model received, if the policies edited it.
    pub edited_message: Option<String>,
    /// The reply, in the chunks in which it was streamed.
    pub reply_chunks: Vec<String>,
    /// The result of the run.
    pub run: Run,
}

impl Exchange {
    fn new(speaker: &'static str, message: String, run: Run) -> Self {
        Self { speaker, message, edited_message: None, reply_chunks: Vec::new(), run }
    }
}

/// Runs `scenario` as `customer`, or as the scenario's own user if `customer` is `None`. If the run
/// pauses, a second exchange holds the approver's decision and the resumed run.
///
/// # Errors
///
/// Fails if the approval of a paused run cannot be decided or resumed.
pub async fn run_scenario(
    guard: &Guard,
    shop: &Shop,
    scenario: &Scenario,
    customer: Option<String>,
) -> Result<Vec<Exchange>> {
    let script = ScriptedModel::new(scenario.replies.clone());
    let agent = create_agent(shop, &script);
    let caller = Caller { user: customer.or(scenario.user.map(Into::into)), ..Caller::default() };

    let mut reply_chunks = Vec::new();
    let on_chunk = |chunk: &str| reply_chunks.push(chunk.into());
    let mut run = agent.stream(guard.begin(caller.clone()), &scenario.message, on_chunk).await;
    let edited_message = match script.shown().concat().into_iter().next() {
        Some(Message::User(received)) if received != scenario.message => Some(received),
        _ => None,
    };

    let approvals = guard.control().approvals();
    let continuation = match (&run.ending, &scenario.approver) {
        (Ending::Paused { approval, .. }, Approver::ConsoleOperator) => {
            // Dropping the interaction completes its audit record before the wait.
            run.interaction = guard.begin(caller);
            let message = approvals.wait(approval).await?.status.to_string();
            Some(Exchange::new("operator", message, agent.resume(guard, approval).await?))
        }
        (Ending::Paused { approval, .. }, Approver::ScriptedOperator(answer)) => {
            approvals.decide(approval, answer.clone(), "operator", None).await?;
            let message = match answer {
                Answer::Approve => "approves".into(),
                Answer::Edit(arguments) => format!("approves {arguments}"),
                Answer::Reject => "rejects".into(),
            };
            Some(Exchange::new("operator", message, agent.resume(guard, approval).await?))
        }
        (Ending::Paused { reply, .. }, Approver::Customer) => {
            let message = format!("CONFIRM {}", reply.rsplit(' ').next().unwrap_or_default());
            let confirmed_run = agent.run(guard.begin(caller), &message).await;
            Some(Exchange::new("customer", message, confirmed_run))
        }
        _ => None,
    };
    let message = scenario.message.clone();
    let mut exchanges =
        vec![Exchange { speaker: "customer", message, edited_message, reply_chunks, run }];
    exchanges.extend(continuation);
    Ok(exchanges)
}

fn create_agent(shop: &Shop, script: &ScriptedModel) -> Agent {
    let create_model = |name| DemoModel { name, script: script.clone() };
    let care_agent = Agent::new(create_model("first"));
    let mut agent = Agent::new(create_model("first"))
        .fallback(create_model("spare"))
        .system_prompt(SYSTEM_PROMPT)
        .handoff("care", "Knows how to look after products.", care_agent);
    for tool in shop.create_tools() {
        agent = agent.tool(tool);
    }
    agent
}
