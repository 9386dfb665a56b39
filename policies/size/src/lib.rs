//! Enforces a minimum and a maximum length.

use varco_sdk::{
    Configure, Event, Finding, Layer, Result, Setup, Span, TextKind, Verdict, policy, settings,
};

const TOO_LONG_MESSAGE: [(&str, &str); 2] = [
    ("en", "That is too long for me to read. Please send a shorter message."),
    ("it", "Il messaggio è troppo lungo. Mandane uno più breve, per favore."),
];
const TOO_SHORT_MESSAGE: [(&str, &str); 2] = [
    ("en", "Please tell me a little more, so that I can help."),
    ("it", "Dimmi qualcosa in più, così posso aiutarti."),
];

#[settings]
struct Settings {
    /// The minimum length, excluding leading and trailing whitespace.
    min: Option<usize>,
    /// The maximum length.
    max: Option<usize>,
    /// The unit of `min` and `max`. The perimeter layer has no text, so it always uses bytes.
    #[serde(default)]
    unit: Unit,
    /// The action for content whose length is out of range.
    #[serde(default)]
    action: Action,
}

#[settings]
#[derive(Clone, Copy, Default)]
enum Unit {
    /// Unicode code points.
    #[default]
    Characters,
    /// UTF-8 bytes.
    Bytes,
}

#[settings]
#[derive(Clone, Copy, Default, PartialEq)]
enum Action {
    /// Block the event.
    #[default]
    Block,
    /// Allow the event, and flag it for review.
    Flag,
    /// Truncate the content to `max`. Content that truncation cannot bring into range is blocked.
    Truncate,
}

impl Unit {
    fn measure_text(self, text: &str) -> usize {
        match self {
            Self::Characters => text.chars().count(),
            Self::Bytes => text.len(),
        }
    }

    /// Returns the byte offset at which to truncate `text` to `length` units.
    fn find_truncation_offset(self, text: &str, length: usize) -> usize {
        match self {
            Self::Characters => {
                text.char_indices().nth(length).map_or(text.len(), |(offset, _)| offset)
            }
            Self::Bytes => text.floor_char_boundary(length),
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Characters => "characters",
            Self::Bytes => "bytes",
        }
    }
}

struct SizePolicy(Settings);

impl Configure for SizePolicy {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        match (settings.min, settings.max) {
            (None, None) => return Err("no limit is configured: set `min`, `max` or both".into()),
            (Some(min), Some(max)) if min > max => {
                return Err(format!("`min` ({min}) is greater than `max` ({max})").into());
            }
            (_, None) if settings.action == Action::Truncate => {
                return Err("action `truncate` needs `max`".into());
            }
            // The character count never exceeds the byte count, so this trigger suits both units.
            (None, Some(max)) => setup.trigger_above(max),
            _ => {}
        }
        Ok(Self(settings))
    }
}

#[policy(layers = [Input], also = [Perimeter, ToolCall, ToolResult, Output])]
fn check(SizePolicy(settings): &SizePolicy, event: &Event) -> Verdict {
    let unit = if event.layer == Layer::Perimeter { Unit::Bytes } else { settings.unit };
    let measure_event = |transform: fn(&str) -> &str| {
        let texts = event.texts.iter().map(|text| unit.measure_text(transform(&text.value)));
        count_non_text_bytes(event) + texts.sum::<usize>()
    };
    let total_length = measure_event(|text| text);
    let trimmed_length = measure_event(str::trim);
    let units = unit.as_str();
    let (kind, reason, message) = match (settings.min, settings.max) {
        (_, Some(max)) if total_length > max => {
            let reason = format!("the length is {total_length} {units}; `max` is {max}");
            if settings.action == Action::Truncate
                && let Some(verdict) = truncate_event(event, unit, max)
            {
                return Verdict { reason: Some(reason), ..verdict };
            }
            ("too_long", reason, TOO_LONG_MESSAGE)
        }
        (Some(min), _) if trimmed_length < min => {
            let reason = format!("the length is {trimmed_length} {units}; `min` is {min}");
            ("too_short", reason, TOO_SHORT_MESSAGE)
        }
        _ => return Verdict::allow(),
    };
    let verdict = match (settings.action, event.layer) {
        (Action::Flag, _) => Verdict::flag(reason),
        // The message addresses the author of the text, which is the user only at these layers.
        (_, Layer::Perimeter | Layer::Input) => Verdict::block(reason).message(message),
        _ => Verdict::block(reason),
    };
    verdict.finding(Finding::new(kind))
}

/// Returns the bytes of `event` outside its texts: a perimeter request, or JSON nulls and brackets.
fn count_non_text_bytes(event: &Event) -> usize {
    event.bytes.saturating_sub(event.texts.iter().map(|text| text.value.len()).sum())
}

/// Removes prose from the end until `event` fits in `max`, or returns `None` if it cannot. Keys and
/// numbers are never truncated, because that would change their meaning.
fn truncate_event(event: &Event, unit: Unit, max: usize) -> Option<Verdict> {
    let fixed_texts = event.texts.iter().filter(|text| text.kind != TextKind::Prose);
    let fixed_length: usize = fixed_texts.map(|text| unit.measure_text(&text.value)).sum();
    let mut remaining = max.checked_sub(fixed_length + count_non_text_bytes(event))?;
    let mut verdict = Verdict::allow();
    for (index, text) in event.texts.iter().enumerate() {
        if text.kind == TextKind::Prose {
            let start = unit.find_truncation_offset(&text.value, remaining);
            let end = text.value.len();
            remaining = remaining.saturating_sub(unit.measure_text(&text.value));
            if start < end {
                verdict = verdict.replace(Span { text: index, start, end }, "");
            }
        }
    }
    let first_span = verdict.edits.first()?.span;
    Some(verdict.finding(Finding::new("truncated").quotable().at(first_span)))
}

#[cfg(test)]
mod tests {
    use varco_sdk::testing::load;
    use varco_sdk::{Outcome, Value, json};

    use super::*;

    fn check_event(settings: Value, event: Event) -> Verdict {
        load(POLICY, settings).unwrap().check(&event).unwrap()
    }

    #[test]
    fn character_limits_are_inclusive() {
        for (text, kind) in [
            ("é", Some("too_short")),
            (" é \n", Some("too_short")),
            ("éé", None),
            ("éééé", None),
            ("ééééé", Some("too_long")),
        ] {
            let verdict = check_event(json!({"min": 2, "max": 4}), Event::input(text));
            assert_eq!(verdict.findings.first().map(|finding| &*finding.kind), kind, "{text}");
            assert_eq!(verdict.outcome == Outcome::Block, kind.is_some());
        }
    }

    #[test]
    fn flag_action_flags_content_that_is_out_of_range() {
        let flagged = check_event(json!({"max": 1, "action": "flag"}), Event::input("ab"));
        assert_eq!(flagged.outcome, Outcome::Flag);
    }

    #[test]
    fn truncation_never_splits_a_character() {
        for (unit, start) in [("characters", 6), ("bytes", 2)] {
            let settings = json!({"max": 3, "unit": unit, "action": "truncate"});
            assert_eq!(
                check_event(settings, Event::input("éééé")).edits[0].span,
                (start..8).into()
            );
        }
    }

    fn build_tool_result() -> Event {
        Event::tool_result("t", json!({}), json!({"a": "hello", "n": 100}))
    }

    #[test]
    fn truncation_preserves_keys_and_numbers() {
        let verdict = check_event(json!({"max": 8, "action": "truncate"}), build_tool_result());
        assert_eq!(verdict.edits.len(), 1);
        assert_eq!(verdict.edits[0].span, Span { text: 1, start: 2, end: 5 });
    }

    #[test]
    fn content_that_cannot_be_truncated_is_blocked() {
        let nulls = Event::tool_result("t", json!({}), json!([null, null, null, null]));
        for event in [build_tool_result(), nulls, Event::perimeter(5)] {
            assert_eq!(
                check_event(json!({"max": 4, "action": "truncate"}), event).outcome,
                Outcome::Block
            );
        }
    }

    #[test]
    fn invalid_settings_are_rejected() {
        for settings in
            [json!({}), json!({"min": 2, "max": 1}), json!({"min": 1, "action": "truncate"})]
        {
            assert!(load(POLICY, settings).is_err());
        }
    }
}
