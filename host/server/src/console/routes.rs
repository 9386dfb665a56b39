//! The console's routes and static assets.

use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;

use super::pages::{
    approvals, audit, inbox, nodes, overview, playground, policies, sign_in, tickets, timeline,
    tools,
};
use crate::routing::Method::{Get, Post};
use crate::routing::RouteTable;

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
const STYLE_SHEET: &str =
    concat!(include_str!("assets/base.css"), include_str!("assets/components.css"));

pub fn build_routes() -> RouteTable {
    let mut routes = RouteTable::default();
    routes.add_route(Get, "/console", overview::show_overview);
    routes.add_route(Get, "/console/session", sign_in::show_session);
    routes.add_route(Post, "/console/sign-out", sign_in::sign_out);
    routes.add_route(Get, "/console/approvals", inbox::list_approvals);
    routes.add_route(Get, "/console/approvals/{id}", approvals::show_approval);
    routes.add_route(Post, "/console/approvals/{id}", approvals::decide_approval);
    routes.add_route(Get, "/console/audit", audit::search_records);
    routes.add_route(Get, "/console/audit.csv", audit::export_records);
    routes.add_route(Get, "/console/audit/{id}", timeline::show_record);
    routes.add_route(Post, "/console/audit/{id}", timeline::mark_record);
    routes.add_route(Get, "/console/tickets", tickets::list_tickets);
    routes.add_route(Post, "/console/tickets/{id}", tickets::close_ticket);
    routes.add_route(Get, "/console/tools", tools::list_tools);
    routes.add_route(Get, "/console/tools/{id}", tools::show_tool);
    routes.add_route(Post, "/console/tools/{id}", tools::accept_definition);
    routes.add_route(Get, "/console/policies", policies::list_policies);
    routes.add_route(Get, "/console/nodes", nodes::list_nodes);
    routes.add_route(Get, "/console/playground", playground::show_form);
    routes.add_route(Post, "/console/playground", playground::preview_event);

    routes.add_public_route(Get, "/console/", Redirect::permanent("/console"));
    routes.add_public_route(Get, "/console/sign-in", sign_in::show_form);
    routes.add_public_route(Post, "/console/sign-in", sign_in::sign_in);
    for (path, content_type, body) in [
        ("/console/console.css", "text/css; charset=utf-8", STYLE_SHEET),
        (
            "/console/console.js",
            "text/javascript; charset=utf-8",
            include_str!("assets/console.js"),
        ),
        ("/console/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ] {
        routes.add_public_route(Get, path, ([(CONTENT_TYPE, content_type)], body));
    }
    routes.with_response_headers(&SECURITY_HEADERS)
}
