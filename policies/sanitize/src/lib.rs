//! Removes invisible characters, chat template markers and, optionally, HTML and template braces.

mod braces;
mod code_spans;
mod document;
mod escapes;
mod html;
mod invisible;
mod markers;
mod report;
mod terminal;
mod tokens;

use std::collections::BTreeSet;

use varco_sdk::{
    Action, Configure, Event, Pattern, Patterns, Result, Setup, Verdict, policy, settings,
};

use document::{Document, Mark};
use markers::Markers;
use tokens::TokenRules;

/// The maximum number of context-sensitive passes. Only crafted input, in which each removal
/// exposes a token of another stage, requires more. Such input gets one final context-free pass.
const MAX_CONTEXTUAL_PASSES: usize = 3;

#[settings]
#[serde(default)]
struct Settings {
    /// The kinds of content to detect.
    kinds: Vec<Kind>,
    /// The tag names recognized in `<name>`. A tag with an attribute is recognized with any name.
    tags: BTreeSet<String>,
    /// The chat template markers to detect, in addition to all of the form `<|name|>`.
    markers: Vec<String>,
    /// The action to take on detected content; `redact` removes it.
    action: Action,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            kinds: vec![Kind::Invisible, Kind::Marker],
            tags: html::DEFAULT_TAGS.split(' ').map(Into::into).collect(),
            markers: markers::DEFAULT_MARKERS.map(Into::into).into(),
            action: Action::Redact,
        }
    }
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Zero-width, direction-changing and control characters, and terminal escape sequences.
    Invisible,
    /// The markers of chat templates, such as `<|im_start|>`.
    Marker,
    /// Tags and comments, and scripts and styles with their contents.
    Html,
    /// `{{ }}`, `{% %}`, and the markers of chat templates.
    Template,
}

struct Sanitizer {
    rules: TokenRules,
    action: Action,
}

impl Configure for Sanitizer {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        if settings.kinds.is_empty() {
            return Err("kinds: the list is empty, so there is nothing to look for".into());
        }
        let has_kind = |kind| settings.kinds.contains(&kind);
        let mark = if has_kind(Kind::Marker) { Mark::Marker } else { Mark::Template };
        let markers = Markers::new(&settings.markers, mark)?;
        let tags = html::parse_tag_names(&settings.tags)?;
        let rules = TokenRules {
            markers: (has_kind(Kind::Marker) || has_kind(Kind::Template)).then_some(markers),
            tags: has_kind(Kind::Html).then_some(tags),
            removes_braces: has_kind(Kind::Template),
            removes_invisible: has_kind(Kind::Invisible),
        };
        setup.trigger_on(&Patterns::new(build_triggers(&rules).into_iter().map(Pattern::Regex))?);
        Ok(Self { rules, action: settings.action })
    }
}

fn build_triggers(rules: &TokenRules) -> Vec<String> {
    let mut regexes = Vec::new();
    if let Some(markers) = &rules.markers {
        regexes.push(markers.build_trigger());
    }
    if rules.tags.is_some() {
        regexes.push("<[A-Za-z/!]".into());
    }
    if rules.removes_braces {
        regexes.push(r"\{[{%]".into());
    }
    if rules.removes_invisible {
        regexes.push(invisible::build_trigger());
        regexes.push(escapes::TAG_CHARACTER_TRIGGER.into());
    }
    regexes
}

/// Removes tokens until none is left, so that the host's next round has nothing to change.
fn sanitize_text<'a>(rules: &TokenRules, text: &'a str) -> Document<'a> {
    let mut document = Document::new(text);
    for _ in 0..MAX_CONTEXTUAL_PASSES {
        let length_before = document.get_text().len();
        if rules.removes_invisible {
            document.apply_stage(invisible::mark_hidden_characters);
        }
        if rules.tags.is_some() {
            document.apply_stage(html::mark_hidden_elements);
        }
        document.apply_stage(|text, marks| tokens::mark_tokens(rules, text, marks));
        if rules.removes_braces {
            document.apply_stage(braces::mark_braces);
        }
        if document.get_text().len() == length_before {
            return document;
        }
    }
    if rules.removes_invisible {
        document.apply_stage(invisible::mark_all_invisible);
    }
    document.apply_stage(|text, marks| tokens::mark_token_starts(rules, text, marks));
    document
}

#[policy(layers = [Input, ToolResult], also = [ToolCall, Output])]
fn check(Sanitizer { rules, action }: &Sanitizer, event: &Event) -> Verdict {
    let mut documents = Vec::new();
    for (text_index, text) in event.texts.iter().enumerate() {
        let document = sanitize_text(rules, &text.value);
        if document.get_text().len() < text.value.len() {
            documents.push((text_index, document));
        }
    }
    report::build_verdict(*action, &documents)
}

#[cfg(test)]
mod tests;
