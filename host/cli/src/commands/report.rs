//! `varco report`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::Serialize;
use varco::Caller;
use varco::budget::{BudgetUsage, Period, Scope, SpendReport, SpendSummary};
use varco::statistics::{PolicyStatistics, Statistics};

use crate::global_options::GlobalOptions;
use crate::output::{self, write_table};

#[derive(Args)]
pub struct Options {
    /// The first day, such as 2027-01-01 [default: six days before the last]
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "DATE")]
    to: Option<Date>,
    /// Count only this tenant's calls
    #[arg(long)]
    tenant: Option<String>,
    /// Also show this user's budgets
    #[arg(long)]
    user: Option<String>,
    /// Also send the report to the notification channels
    #[arg(long)]
    send: bool,
}

#[derive(Serialize)]
struct ReportOutput<'a> {
    #[serde(flatten)]
    spend: &'a SpendReport,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shadow: Vec<ShadowComparison>,
}

/// A shadow policy's outcomes compared with the enforced outcomes, on the events that it evaluated.
#[derive(Serialize)]
struct ShadowComparison {
    policy: String,
    #[serde(rename = "judged")]
    event_count: u64,
    both_stop: u64,
    only_shadow_stops: u64,
    only_enforced_stops: u64,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let Options { from, to, tenant, user, send } = options;
    let control = global.load_control().await?;
    let to = to.unwrap_or(control.today());
    let from = from.unwrap_or(to.saturating_sub(6.days()));
    ensure!(from <= to, "the first day, {from}, is after the last, {to}");
    let mut report = control.report(from..=to, tenant.as_deref()).await?;
    let daily_statistics = control.load_statistics(from..=to, tenant.as_deref()).await?;
    let shadow = compare_shadow_policies(&Statistics::sum(&daily_statistics));
    let budgets = control.list_budget_usage(&Caller { tenant, user, ..Caller::default() }).await?;
    report.budgets.extend(budgets.into_iter().filter(|usage| usage.account.scope == Scope::User));
    if global.json {
        output::print_json_line(&ReportOutput { spend: &report, shadow })?;
    } else {
        let mut stdout = io::stdout().lock();
        write_spend_report(&mut stdout, &report)?;
        let header =
            ["Shadow policy", "Judged", "Both stop", "Only it stops", "Only enforced stop"];
        write_table(&mut stdout, header, shadow.into_iter().map(format_shadow_row))?;
    }
    if send {
        ensure!(control.send_report(report).await?, "no [[channel]] subscribes to reports");
        control.flush().await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn compare_shadow_policies(statistics: &Statistics) -> Vec<ShadowComparison> {
    let mut comparisons = Vec::new();
    for (policy, layers) in &statistics.policies {
        let totals =
            layers.values().fold(PolicyStatistics::default(), PolicyStatistics::add_totals);
        if totals.shadowed > 0 {
            comparisons.push(ShadowComparison {
                policy: policy.to_string(),
                event_count: totals.shadowed,
                both_stop: totals.both_stop,
                only_shadow_stops: totals.only_shadow_stops,
                only_enforced_stops: totals.only_enforced_stops,
            });
        }
    }
    comparisons
}

fn write_spend_report(writer: &mut impl Write, report: &SpendReport) -> io::Result<()> {
    let SpendReport { from, to, currency, total, .. } = report;
    let SpendSummary { calls, cost, mean_cost, unpriced_calls, .. } = total;
    let unit = currency.as_ref().map(|currency| format!(" {currency}")).unwrap_or_default();
    writeln!(writer, "From {from} to {to}: {cost}{unit} in {calls} calls, {mean_cost} each")?;
    if *unpriced_calls > 0 {
        writeln!(
            writer,
            "{unpriced_calls} of the calls have no cost here, because [prices] lacks their model"
        )?;
    }
    let groups =
        [("Model", &report.by_model), ("Agent", &report.by_agent), ("Action", &report.by_action)];
    for (title, summaries) in groups {
        let header = [title, "Cost", "Calls", "Mean cost", "Tokens"];
        write_table(writer, header, summaries.iter().map(format_spend_row))?;
    }
    let header = ["Budget", "Period", "Cap", "Used", "Left"];
    write_table(writer, header, report.budgets.iter().map(format_budget_row))
}

fn format_spend_row(summary: &SpendSummary) -> [String; 5] {
    let token_count = summary.usage.input_tokens.saturating_add(summary.usage.output_tokens);
    [
        summary.name.as_deref().unwrap_or("(none)").into(),
        summary.cost.to_string(),
        summary.calls.to_string(),
        summary.mean_cost.to_string(),
        token_count.to_string(),
    ]
}

fn format_budget_row(usage: &BudgetUsage) -> [String; 5] {
    let period = if usage.period == Period::Day { "today" } else { "this month" };
    [
        usage.describe_budget().trim_start_matches("the ").into(),
        period.into(),
        usage.cap.to_string(),
        usage.used.to_string(),
        usage.left.to_string(),
    ]
}

fn format_shadow_row(comparison: ShadowComparison) -> [String; 5] {
    [
        comparison.policy,
        comparison.event_count.to_string(),
        comparison.both_stop.to_string(),
        comparison.only_shadow_stops.to_string(),
        comparison.only_enforced_stops.to_string(),
    ]
}
