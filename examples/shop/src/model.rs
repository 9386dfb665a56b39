//! A scripted model that copies pseudonyms from its prompt, as a real model does.

use varco::Usage;
use varco_agent::{Message, Model, ModelError, ModelFuture, Prompt, Reply, ScriptedModel};

/// In a scripted reply, replaced with the last email pseudonym in the prompt.
pub const EMAIL_PLACEHOLDER: &str = "<address>";

/// In a scripted reply, replaced with a sentence that reports whether the last call was approved.
pub const DECISION_PLACEHOLDER: &str = "<decision>";

pub struct DemoModel {
    pub name: &'static str,
    pub script: ScriptedModel,
}

impl Model for DemoModel {
    fn reply<'a>(&'a self, prompt: Prompt<'a>) -> ModelFuture<'a> {
        Box::pin(async move {
            let Reply { text, mut calls, .. } = self.script.reply(prompt).await?;
            let prompt_json = serde_json::to_string(prompt.messages).map_err(ModelError::other)?;
            let email = find_last_email_pseudonym(&prompt_json).unwrap_or_default();
            for call in &mut calls {
                let arguments = call.arguments.to_string().replace(EMAIL_PLACEHOLDER, &email);
                call.arguments = arguments.parse().map_err(ModelError::other)?;
            }
            let text = text
                .replace(EMAIL_PLACEHOLDER, &email)
                .replace(DECISION_PLACEHOLDER, describe_decision(prompt.messages));
            // Approximates a provider's token counts, at four bytes per token.
            let usage = Usage {
                input_tokens: 600 + prompt_json.len() as u64 / 4,
                output_tokens: 20 + text.len() as u64 / 4,
            };
            Ok(Reply { text, calls, usage: Some(usage) })
        })
    }

    fn name(&self) -> &str {
        self.name
    }
}

fn find_last_email_pseudonym(text: &str) -> Option<String> {
    let (_, suffix) = text.rsplit_once("[EMAIL_")?;
    let (number, _) = suffix.split_once(']')?;
    Some(format!("[EMAIL_{number}]"))
}

fn describe_decision(messages: &[Message]) -> &'static str {
    if let Some(Message::Tools(calls)) = messages.last()
        && calls.iter().any(|call| call.refused)
    {
        "I'm sorry: a colleague has looked at it, and could not approve it."
    } else {
        "A colleague has approved the refund, and I have made it."
    }
}
