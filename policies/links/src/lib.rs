//! Allows links only to listed domains. An image is fetched without a click, so its URL alone can
//! exfiltrate data.

mod address;
mod allow_list;
mod candidates;
mod code_syntax;
mod context;
mod detector;
mod markdown;
mod names;
mod patterns;
mod prefix;
mod unescape;

use varco_sdk::{
    Action, Configure, Edit, Event, Finding, Pattern, Patterns, Result, Setup, Span, Verdict,
    policy, settings,
};

use allow_list::AllowList;
use detector::Detector;
use names::NameRules;

const DEFAULT_ENDINGS: &str = "com net org info biz io co ai app dev me tv xyz top site online shop store \
    club link click live ly gg edu gov eu it de fr es uk us ch nl ru cn br jp au ca tk pl pt se no dk fi be \
    at cz ro hu gr tr ua ir in kr mx ar nz za ie cc ws su to pw ml ga cf gq";
/// The maximum number of findings. Further links are still redacted.
const MAX_FINDINGS: usize = 10_000;

#[settings]
#[serde(default)]
struct Settings {
    /// The allowed domains for links, including their subdomains.
    allow: Vec<String>,
    /// The allowed domains for image URLs. Defaults to `allow`.
    images: Option<Vec<String>>,
    /// The allowed URL schemes.
    schemes: Vec<String>,
    /// The domain suffixes that make a name without a scheme, such as `example.com`, a link.
    endings: Vec<String>,
    /// The action to take on a link that is not allowed.
    action: Action,
    /// The text that replaces a link when `action` is `redact`.
    replacement: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow: Vec::new(),
            images: None,
            schemes: ["https", "http", "mailto", "tel"].map(Into::into).into(),
            endings: DEFAULT_ENDINGS.split(' ').map(Into::into).collect(),
            action: Action::Block,
            replacement: "[LINK]".into(),
        }
    }
}

struct Links {
    detector: Detector,
    action: Action,
    replacement: String,
}

impl Configure for Links {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let Settings { allow, images, schemes, endings, action, replacement } = settings;
        let allow_list = AllowList::new(&allow, images.as_deref(), &schemes)?;
        let name_rules = NameRules::new(&endings)?;
        let triggers = patterns::build_triggers(&name_rules);
        setup.trigger_on(&Patterns::new(triggers.into_iter().map(Pattern::Regex))?);
        let reach = patterns::build_reach(&name_rules, images.is_some());
        setup.stream(action.streaming(reach, &replacement));
        Ok(Self { detector: Detector { allow_list, name_rules }, action, replacement })
    }
}

#[policy(layers = [Output], also = [Input, ToolCall, ToolResult])]
fn check(Links { detector, action, replacement }: &Links, event: &Event) -> Verdict {
    let has_images = event.texts.iter().any(|text| text.value.contains("!["));
    let mut findings = Vec::new();
    let mut extra_edits = Vec::new();
    for (text_index, text) in event.texts.iter().enumerate() {
        for link in detector.find_refused_links(&text.value, has_images) {
            let span = Span { text: text_index, ..link.range.into() };
            if findings.len() < MAX_FINDINGS {
                let kind = if link.is_image { "image" } else { "link" };
                findings.push((Finding::new(kind).at(span), replacement));
            } else if *action == Action::Redact {
                extra_edits.push(Edit { span, replacement: replacement.clone() });
            }
        }
    }
    let mut verdict = action.on(findings);
    verdict.edits.append(&mut extra_edits);
    verdict
}

#[cfg(test)]
mod tests;
