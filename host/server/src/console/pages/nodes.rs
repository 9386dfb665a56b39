//! The nodes on this store, and which of them are behind.

use maud::{Markup, html};
use varco::Outcome;
use varco::fleet::{NodeState, NodeStatus};
use varco_channels::internal::escape_invisible_characters;

use crate::console::components::{render_digest, render_empty_state};
use crate::console::error::PageResult;
use crate::console::layout::{render_page, render_timestamp};
use crate::console::session::ConsoleSession;
use crate::error::ApiError;

pub async fn list_nodes(session: ConsoleSession) -> PageResult {
    if session.operator.tenant.is_some() {
        let message = "all tenants share the nodes, so this needs an operator with no `tenant`";
        return Err(ApiError::forbidden(message).into());
    }
    let fleet = session.control().load_fleet_status(None).await?;
    let content = html! {
        header.heading data-live {
            div {
                h1 { "Nodes" }
                @if let Some(digest) = &fleet.target_digest {
                    p.quiet {
                        (fleet.count_current_nodes()) " of " (fleet.nodes.len())
                        " current. The policies that were rolled out last are "
                        (render_digest(digest)) "."
                    }
                }
            }
        }
        div data-live {
            @if fleet.nodes.is_empty() {
                (render_empty_state("No node has reported yet."))
            } @else {
                div.card.flush tabindex="0" role="region" aria-label="Nodes" { table.nodes {
                    thead { tr {
                        @for name in ["State", "Node", "Policies", "Rolled out", "Version", "Last report"] {
                            th.nowrap { (name) }
                        }
                    } }
                    tbody { @for node in &fleet.nodes { (render_row(&session, node)) } }
                } }
            }
        }
    };
    Ok(render_page(&session, "Nodes", content))
}

fn render_row(session: &ConsoleSession, NodeStatus { state, report, .. }: &NodeStatus) -> Markup {
    let badge_style = match state {
        NodeState::Current => Outcome::Allow,
        NodeState::Behind => Outcome::Hold,
        _ => Outcome::Block,
    };
    html! {
        tr {
            td { span.badge.(badge_style.name()) { (state.label()) } }
            td.wide {
                strong { (report.name) }
                @if let Some(error) = &report.reload_error {
                    small.missed { (escape_invisible_characters(error)) }
                }
            }
            td { (render_digest(&report.policy_digest)) }
            td.nowrap { (render_timestamp(session, report.rolled_out_at)) }
            td { (report.version) }
            td.quiet.nowrap { (render_timestamp(session, report.reported_at)) }
        }
    }
}
