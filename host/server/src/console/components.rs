//! HTML components that several pages use.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use serde_json::Value;
use varco::Outcome;

use super::format::format_value;

pub struct Tab {
    pub label: String,
    pub url: String,
    pub is_current: bool,
}

pub fn render_document(title: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Varco" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

pub fn render_alert(message: &str) -> Markup {
    html! { p.alert role="alert" { (message) } }
}

pub fn render_badge(outcome: Outcome) -> Markup {
    html! { span.badge.(outcome.name()) { (outcome.name()) } }
}

pub fn render_digest(digest: &str) -> Markup {
    html! { code title=(digest) { (digest.get(..12).unwrap_or(digest)) } }
}

pub fn render_empty_state(message: &str) -> Markup {
    html! { p.card.empty { (message) } }
}

/// Renders untrusted content, with invisible characters escaped.
pub fn render_content(value: &Value) -> Markup {
    html! { pre.content.json[!value.is_string()] { (format_value(value)) } }
}

pub fn render_details(fields: &[(&str, String)]) -> Markup {
    html! { dl.details { @for (name, value) in fields { dt { (name) } dd { (value) } } } }
}

pub fn render_input(label: &str, name: &str, input_type: &str, value: &str) -> Markup {
    html! { label { (label) input type=(input_type) name=(name) value=(value); } }
}

/// `options` are pairs of a value and its label.
pub fn render_select<'a>(
    label: &str,
    name: &str,
    selected_value: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                @for (value, text) in options {
                    option value=(value) selected[value == selected_value] { (text) }
                }
            }
        }
    }
}

pub fn render_tabs(label: &str, tabs: impl IntoIterator<Item = Tab>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for tab in tabs {
                a href=(tab.url) aria-current=[tab.is_current.then_some("true")] { (tab.label) }
            }
        }
    }
}
