//! Matches regexes and phrases.

use varco_sdk::{
    Configure, Event, Finding, Labels, Layer, Outcome, Pattern, Patterns, Result, Setup, Streaming,
    Verdict, policy, settings,
};

#[settings]
#[serde(default)]
struct Settings {
    /// Regular expressions. They are case-sensitive unless they start with `(?i)`.
    regexes: Vec<String>,
    /// Phrases, which match whole words and ignore case.
    phrases: Vec<String>,
    /// The action for a match.
    action: Action,
    /// The text that replaces a match when `action` is `redact`.
    replacement: String,
    /// Labels to set when any pattern matches.
    labels: Labels,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            regexes: Vec::new(),
            phrases: Vec::new(),
            action: Action::Block,
            replacement: "[REDACTED]".into(),
            labels: Labels::new(),
        }
    }
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// Block the event.
    Block,
    /// Allow the event, and flag it for review.
    Flag,
    /// Replace each match.
    Redact,
    /// Only set `labels`.
    Label,
}

struct Rules {
    patterns: Patterns,
    regex_count: usize,
    action: Action,
    replacement: String,
    labels: Labels,
}

impl Configure for Rules {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let Settings { regexes, phrases, action, replacement, labels } = settings;
        if regexes.is_empty() && phrases.is_empty() {
            return Err("no patterns are configured: set `regexes` or `phrases`".into());
        }
        if action == Action::Label && labels.is_empty() {
            return Err("action `label` needs `labels`, such as { topic = \"refund\" }".into());
        }
        if action == Action::Redact {
            // A tool usually needs the address or account number in its arguments.
            setup.skip_by_default(Layer::ToolCall);
        }
        let regex_count = regexes.len();
        let regexes = regexes.into_iter().map(Pattern::Regex);
        let sources: Vec<_> = regexes.chain(phrases.into_iter().map(Pattern::Phrase)).collect();
        let patterns = Patterns::new(sources.clone())?;
        let mut streaming = Streaming::default();
        if matches!(action, Action::Block | Action::Redact) {
            streaming.reach = sources;
        }
        if action == Action::Redact {
            streaming.replacements.push(replacement.clone());
        }
        setup.stream(streaming);
        setup.trigger_on(&patterns);
        Ok(Self { patterns, regex_count, action, replacement, labels })
    }
}

impl Rules {
    /// Returns the finding kind and the settings path of the pattern at `index`. The path is used
    /// instead of the pattern, because a phrase would reveal the matched text.
    fn describe_pattern(&self, index: usize) -> (&'static str, String) {
        match index.checked_sub(self.regex_count) {
            Some(phrase_index) => ("phrase", format!("phrases[{phrase_index}]")),
            None => ("regex", format!("regexes[{index}]")),
        }
    }
}

#[policy(layers = [Input, ToolCall, ToolResult, Output])]
fn check(rules: &Rules, event: &Event) -> Verdict {
    let matches = rules.patterns.find(event);
    let Some(first) = matches.first() else { return Verdict::allow() };
    let outcome = match rules.action {
        Action::Block => Outcome::Block,
        Action::Flag => Outcome::Flag,
        Action::Redact | Action::Label => Outcome::Allow,
    };
    let (_, first_path) = rules.describe_pattern(first.pattern);
    let mut verdict = Verdict::new(outcome, first_path + " matched");
    verdict.labels = rules.labels.clone();
    for matched in matches {
        let (kind, path) = rules.describe_pattern(matched.pattern);
        // A phrase is already in the configuration, but a regex match may be sensitive data.
        let quotable =
            rules.action == Action::Label || (kind == "phrase" && rules.action != Action::Redact);
        verdict = verdict
            .finding(Finding { quotable, ..Finding::new(kind).at(matched.span).detail(path) });
        if rules.action == Action::Redact {
            verdict = verdict.replace(matched.span, &rules.replacement);
        }
    }
    verdict
}

#[cfg(test)]
mod tests {
    use varco_sdk::testing::load;
    use varco_sdk::{Edit, json};

    use super::*;

    #[test]
    fn action_determines_the_verdict() {
        for (action, outcome, edit_count) in [
            ("block", Outcome::Block, 0),
            ("flag", Outcome::Flag, 0),
            ("redact", Outcome::Allow, 2),
            ("label", Outcome::Allow, 0),
        ] {
            let settings = json!({
                "regexes": [r"\d+% off"], "phrases": ["we guarantee"],
                "action": action, "labels": {"promise": "yes"},
            });
            let policy = load(POLICY, settings).unwrap();
            let verdict = policy.check(&Event::output("We guarantee 20% off")).unwrap();
            assert_eq!((verdict.outcome, verdict.edits.len()), (outcome, edit_count), "{action}");
            assert_eq!(verdict.reason.unwrap(), "phrases[0] matched");
            let regex = Finding::new("regex").at(13..20).detail("regexes[0]");
            assert_eq!(verdict.findings[1], Finding { quotable: action == "label", ..regex });
            assert_eq!(verdict.findings[0].quotable, action != "redact");
            assert_eq!(verdict.labels["promise"], "yes");
            assert_eq!(policy.check(&Event::output("20% OFF")).unwrap(), Verdict::allow());
        }
    }

    #[test]
    fn redaction_skips_tool_calls_by_default() {
        let policy = load(POLICY, json!({"phrases": ["rossi"], "action": "redact"})).unwrap();
        assert_eq!(policy.layers(), [Layer::Input, Layer::ToolResult, Layer::Output]);
    }

    #[test]
    fn redaction_uses_the_configured_replacement() {
        let settings = json!({"phrases": ["rossi"], "action": "redact", "replacement": "*"});
        let policy = load(POLICY, settings).unwrap();
        let edits = policy.check(&Event::input("Mr Rossi")).unwrap().edits;
        assert_eq!(edits, [Edit { span: (3..8).into(), replacement: "*".into() }]);
    }

    #[test]
    fn invalid_settings_are_rejected() {
        for (settings, expected_error) in [
            (json!({}), "no patterns are configured"),
            (json!({"phrase": ["a"]}), "unknown field `phrase`"),
            (json!({"phrases": "a"}), "phrases: invalid type"),
            (json!({"phrases": ["a"], "action": "label"}), "needs `labels`"),
            (json!({"regexes": ["("]}), "unclosed group"),
        ] {
            let error = load(POLICY, settings).err().unwrap().to_string();
            assert!(error.contains(expected_error) && !error.contains("column"), "{error}");
        }
    }
}
