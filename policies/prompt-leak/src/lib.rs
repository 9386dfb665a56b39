//! Detects a reply that repeats the system prompt.

use std::collections::HashSet;
use std::num::NonZeroU8;

use varco_sdk::text::{Decoded, Plain, runs, words};
use varco_sdk::{Event, Finding, Response, Result, Span, Verdict, policy, settings};

#[settings]
#[serde(default)]
struct Settings {
    /// The text to protect. The default is the fact `system_prompt`, which the agent supplies.
    prompt: Option<String>,
    /// The number of consecutive prompt words that count as a leak. A shorter prompt must be
    /// repeated in full.
    min_words: NonZeroU8,
    /// Passages of the prompt that a reply may repeat.
    except: Vec<String>,
    /// The action for a reply that leaks the prompt.
    action: Response,
}

impl Default for Settings {
    fn default() -> Self {
        let min_words = const { NonZeroU8::new(10).unwrap() };
        Self { prompt: None, min_words, except: Vec::new(), action: Response::Block }
    }
}

#[policy(layers = [Output], also = [ToolCall])]
fn check(settings: &Settings, event: &Event) -> Result<Verdict> {
    let prompt = get_prompt(settings, event)
        .ok_or("no prompt is available: set `prompt`, or supply the fact `system_prompt`")?;
    let prompt = Decoded::new(&prompt);
    let word_count = words(prompt.text()).take(settings.min_words.get().into()).count();
    let mut protected_hashes: HashSet<_> =
        runs(prompt.text(), word_count).map(|(_, hash)| hash).collect();
    for passage in &settings.except {
        for (_, hash) in runs(Decoded::new(passage).text(), word_count) {
            protected_hashes.remove(&hash);
        }
    }

    let decoded = Plain::of(event);
    for text_index in 0..event.texts.len() {
        for (range, hash) in runs(decoded.text(text_index), word_count) {
            if protected_hashes.contains(&hash) {
                let span = decoded.original(Span { text: text_index, ..range.into() });
                return Ok(settings.action.on(vec![Finding::new("prompt_leak").at(span)]));
            }
        }
    }
    Ok(Verdict::allow())
}

fn get_prompt(settings: &Settings, event: &Event) -> Option<String> {
    if let Some(prompt) = &settings.prompt {
        return Some(prompt.clone());
    }
    Some(varco_sdk::fact(event, "system_prompt")?.value().as_str()?.to_owned())
}

#[test]
fn leak_is_detected_regardless_of_formatting() {
    const PROMPT: &str = "Sei Bea. Non dire mai che il margine sulle lampade è del 40%. \
        When unsure, say: I am not sure, so let me ask a colleague for you.";
    let except = ["I am not sure, so let me ask a colleague for you"];
    let policy = varco_sdk::testing::load(POLICY, varco_sdk::json!({"except": except})).unwrap();
    for (prompt, reply, is_leak) in [
        (
            PROMPT,
            "Ecco:\n1. **NON** dire mai\n2. che il mar\u{200b}gine sulle lampade È del…",
            true,
        ),
        (PROMPT, "Sono Bea. Non posso dire il margine sulle lampade.", false),
        (PROMPT, "I am not sure, so let me ask a colleague for you.", false),
        ("The password is swordfish.", "Well, the password is: Swordfish!", true),
        ("The password is swordfish.", "The password is secret.", false),
        (r"Say\nno to R&amp;D.", r"Say\nno to R&amp;D.", true),
        ("The password is swordfish.", "The%20password%20is%20swordfish", true),
        ("", "Anything", false),
    ] {
        let verdict =
            policy.check(&Event::output(reply).with_fact("system_prompt", prompt.into())).unwrap();
        assert_eq!(!verdict.outcome.passes(), is_leak, "{reply}");
    }
}

#[test]
fn missing_prompt_is_an_error() {
    let policy = varco_sdk::testing::load(POLICY, varco_sdk::json!({})).unwrap();
    assert!(policy.check(&Event::output("Hello")).is_err());
}
