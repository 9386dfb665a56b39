//! Taint tracking against indirect prompt injection. After a conversation has read untrusted
//! content, the sink arguments of a call with side effects must come from the user or a trusted
//! tool, and the user must have asked for its effect.

mod addresses;
mod call_check;
mod clause;
mod direct_object;
mod intent;
mod lexicon;
mod mention;
mod parameter;
mod passive;
mod phrases;
mod provenance;
mod segmentation;
mod settings;
mod signature;
#[cfg(test)]
mod tests;
mod tokens;

use varco_sdk::text::Plain;
use varco_sdk::{Configure, Event, Layer, Result, Setup, TextKind, Verdict, policy};

use call_check::check_call;
use lexicon::Lexicon;
use provenance::Provenance;
use settings::Settings;
use tokens::find_encoded_words;

struct FlowPolicy(Settings, Lexicon);

impl Configure for FlowPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
        if let Some(tool) = settings.sinks.keys().find(|tool| settings.read_only.contains(*tool)) {
            let message =
                format!("`{tool}` is in `read_only`, so its `sinks` would never be checked");
            return Err(message.into());
        }
        for (tool, phrases) in &settings.requested_by {
            if phrases.iter().any(|phrase| phrase.trim().is_empty()) {
                return Err(format!("requested_by.{tool}: a phrase is empty").into());
            }
        }
        Ok(Self(settings, Lexicon::build()))
    }
}

#[policy(layers = [Input, ToolCall, ToolResult])]
fn check(FlowPolicy(settings, lexicon): &FlowPolicy, event: &Event) -> Result<Verdict> {
    let tool = event.tool.as_ref();
    let is_ignored = match tool {
        Some(tool) if event.layer == Layer::ToolCall => settings.read_only.contains(&tool.name),
        // A message relayed by another agent is model output, so it is not a trusted source.
        _ => event.relayed,
    };
    if is_ignored {
        return Ok(Verdict::allow());
    }
    let mut provenance = Provenance::load_from_host()?;
    let decoded = Plain::of(event);
    let texts = (0..event.texts.len()).map(|index| decoded.text(index));
    let encoded_words = event.texts.iter().flat_map(|text| find_encoded_words(&text.value));
    match tool {
        Some(tool) if event.layer == Layer::ToolCall => {
            return Ok(check_call(settings, lexicon, &provenance, event, &decoded, tool));
        }
        Some(tool) if !settings.trusted.contains(&tool.name) => {
            let mut keys = Vec::new();
            let mut values = Vec::new();
            for (decoded_text, text) in texts.zip(&event.texts) {
                if text.kind == TextKind::Key {
                    keys.push(text.value.as_str());
                } else {
                    values.push(decoded_text);
                }
            }
            provenance.record_untrusted_result(&tool.name, &values, &keys);
        }
        // An error message may echo the arguments in any form, so a failed result is not trusted.
        Some(_) if event.failed => return Ok(Verdict::allow()),
        Some(tool) => {
            provenance.record_trusted_result(lexicon, tool, encoded_words.chain(texts));
        }
        None => provenance.record_user_message(encoded_words.chain(texts)),
    }
    provenance.save_to_host()?;
    Ok(Verdict::allow())
}
