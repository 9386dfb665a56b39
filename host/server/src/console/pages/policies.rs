//! The active policies of each layer, with their statistics.

use maud::{Markup, html};
use varco::statistics::{PolicyStatistics, Statistics};
use varco::{Layer, Mode, PolicyInfo};

use super::overview::load_period;
use crate::assignments::build_assignments;
use crate::console::components::render_digest;
use crate::console::error::PageResult;
use crate::console::format::{
    build_url, compute_ratio, format_count, format_duration, format_layer, format_percent,
};
use crate::console::layout::render_page;
use crate::console::session::ConsoleSession;

pub async fn list_policies(session: ConsoleSession) -> PageResult {
    let (days, period_tabs) = load_period(&session, "/console/policies").await?;
    let total = Statistics::sum(&days);
    let policy_set = session.snapshot.guard.policy_set();
    let content = html! {
        header.heading {
            div {
                h1 { "Policies" }
                p.quiet {
                    "Set " (render_digest(&policy_set.digest))
                    " is serving. Policies run in this order."
                }
            }
            (period_tabs)
        }
        (render_assignments(&session))
        @for layer in Layer::ALL {
            @let policies: Vec<_> =
                policy_set.policies().filter(|policy| policy.layers.contains(&layer)).collect();
            h2.section { (format_layer(layer)) }
            @if policies.is_empty() {
                p.quiet { "No policy runs here." }
            } @else {
                (render_table(layer, &policies, &total))
            }
        }
    };
    Ok(render_page(&session, "Policies", content))
}

/// An operator with a `tenant` sees only the agents of that tenant, and no other tenant's name.
fn render_assignments(session: &ConsoleSession) -> Markup {
    let snapshot = &session.snapshot;
    let mut assignments =
        build_assignments(snapshot.guard.policy_set(), snapshot.config(), snapshot.agents());
    if let Some(tenant) = &session.operator.tenant {
        assignments.retain(|row| row.any_tenant || row.tenants.contains(tenant));
        for row in &mut assignments {
            row.tenants = [tenant.clone()].into();
            row.any_tenant = false;
        }
    }
    html! {
        @if !assignments.is_empty() {
            h2.section { "Agents and tenants" }
            div.card.flush tabindex="0" role="region" aria-label="Agents and tenants" {
                table #assignments {
                    thead { tr {
                        @for name in ["Agent", "Tenants", "Policies", "Skipped"] { th { (name) } }
                    } }
                    tbody { @for assignment in &assignments { tr {
                        td { strong { (assignment.format_agent()) } }
                        td { (assignment.format_tenants().as_deref().unwrap_or("–")) }
                        td { (assignment.policies.join(", ")) }
                        td {
                            @if assignment.skipped.is_empty() { "–" }
                            @else { (assignment.skipped.join(", ")) }
                        }
                    } } }
                }
            }
        }
    }
}

fn render_table(layer: Layer, policies: &[&PolicyInfo], total: &Statistics) -> Markup {
    let get_statistics = |policy: &PolicyInfo| {
        let by_layer = total.policies.get(&policy.name);
        by_layer.and_then(|by_layer| by_layer.get(&layer)).copied().unwrap_or_default()
    };
    html! {
        div.card.flush tabindex="0" role="region" aria-label=(format_layer(layer)) {
            table.policies {
                thead { tr {
                    @for name in ["Policy", "Mode", "Version", "Digest"] { th { (name) } }
                    @for name in ["Checks", "Hit rate", "Blocks", "Errors", "Mean time"] {
                        th.number { (name) }
                    }
                } }
                tbody { @for policy in policies { (render_row(policy, get_statistics(policy))) } }
            }
        }
    }
}

fn render_row(policy: &PolicyInfo, statistics: PolicyStatistics) -> Markup {
    let hit_percent = compute_ratio(100.0 * statistics.hits as f64, statistics.checks);
    let mean_seconds = compute_ratio(statistics.microseconds as f64 / 1e6, statistics.checks);
    html! {
        tr {
            td.wide {
                a href=(build_url("/console/audit", [("policy", &policy.name)])) {
                    strong { (policy.name) }
                }
                small.quiet { (policy.summary.as_deref().unwrap_or_default()) }
                @if statistics.shadowed > 0 {
                    small {
                        "In shadow it would have stopped "
                        (format_count(statistics.only_shadow_stops)) " that passed, and "
                        (format_count(statistics.both_stop)) " that were stopped."
                    }
                }
            }
            td {
                @match policy.mode {
                    Mode::Enforce => "enforce",
                    Mode::Shadow => span.badge.flag { "shadow" },
                }
                @if policy.required { small.quiet { "required" } }
            }
            td { (policy.version.as_deref().unwrap_or("–")) }
            td {
                @if let Some(sha256) = &policy.sha256 { (render_digest(sha256)) }
                @if policy.signer.is_some() { small.met { "signed" } }
            }
            td.number { (format_count(statistics.checks)) }
            td.number { (hit_percent.map_or("–".into(), format_percent)) }
            td.number { (format_count(statistics.blocks)) }
            td.number.missed[statistics.errors > 0] { (format_count(statistics.errors)) }
            td.number { (mean_seconds.map_or("–".into(), format_duration)) }
        }
    }
}
