//! The page layout, and the components that depend on the session.

use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use maud::{Markup, html};

use super::components::render_document;
use super::format::format_relative_time;
use super::session::ConsoleSession;

const SECTIONS: [(&str, &str); 8] = [
    ("Overview", "/console"),
    ("Approvals", "/console/approvals"),
    ("Audit", "/console/audit"),
    ("Tickets", "/console/tickets"),
    ("Tools", "/console/tools"),
    ("Policies", "/console/policies"),
    ("Nodes", "/console/nodes"),
    ("Playground", "/console/playground"),
];

/// Renders `content` below the navigation bar, in which `section` is selected.
pub fn render_page(session: &ConsoleSession, section: &str, content: Markup) -> Response {
    let operator = &session.operator;
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.top {
            a.brand href="/console" { img src="/console/icon.svg" alt=""; "Varco" }
            nav aria-label="Sections" {
                @for (name, path) in SECTIONS {
                    // All tenants share the tools and the nodes.
                    @if !["Tools", "Nodes"].contains(&name) || operator.tenant.is_none() {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                }
            }
            form.who method="post" action="/console/sign-out" {
                (render_csrf_field(session))
                span.quiet {
                    (operator.name) " · "
                    (if session.is_approver() { "approver" } else { "viewer" })
                    @if let Some(tenant) = &operator.tenant { " · " (tenant) }
                }
                button.plain { "Sign out" }
            }
        }
        p #offline .alert role="status" hidden {
            "The server is not responding, so this page may be out of date."
        }
        main #content {
            @if let Some(error) = session.app.get_reload_error() {
                p #reload-error .alert role="alert" {
                    "The last reload was refused, so the previous configuration stays active. "
                    (error)
                }
            }
            (content)
        }
    };
    render_document(section, body).into_response()
}

/// Renders the hidden field that every POST form must have.
pub fn render_csrf_field(session: &ConsoleSession) -> Markup {
    html! { input type="hidden" name="proof" value=(session.get_csrf_token()); }
}

/// Renders a relative time, with the absolute time as its tooltip.
pub fn render_timestamp(session: &ConsoleSession, timestamp: Timestamp) -> Markup {
    let control = session.control();
    html! {
        time datetime=(timestamp) title=(control.format_local_time(timestamp)) {
            (format_relative_time(timestamp, control))
        }
    }
}
