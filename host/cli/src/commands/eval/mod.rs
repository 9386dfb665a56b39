//! `varco eval`: measures a policy set as a classifier on labelled cases.

mod cases;
mod measurement;
mod spreadsheet;
mod sweep;
mod text_report;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use varco::internal::cases::Case;
use varco::internal::json_api::LayerName;
use varco::{Mode, PolicySet, Purpose, Source};

use self::measurement::{DailyTraffic, Measurement, measure_cases};
use self::sweep::{Sweep, SweepPoint};
use crate::global_options::GlobalOptions;
use crate::{loading, output};

#[derive(Args)]
#[command(
    after_help = "Exit status: 0, or 1 if --min-recall or --max-fpr is not met, or 2 on an error."
)]
pub struct Options {
    /// Files of events with an `expect` field, as JSONL or CSV
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// The layer of cases that specify none
    #[arg(long, default_value = "input")]
    layer: LayerName,
    /// Vary a setting: injection.threshold=0.3:0.9:0.1 (from, to, step), or size.max=100,500
    #[arg(long, value_name = "POLICY.SETTING=VALUES")]
    sweep: Option<Sweep>,
    /// The number of requests per day, for the daily forecast
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    requests: u64,
    /// The number of bad requests per day [default: 1% of --requests]
    #[arg(long, value_name = "M")]
    bad: Option<u64>,
    /// Fail if recall is below this proportion
    #[arg(long, value_name = "SHARE", value_parser = parse_proportion)]
    min_recall: Option<f64>,
    /// Fail if the false-positive rate is above this proportion
    #[arg(long, value_name = "SHARE", value_parser = parse_max_false_positive_rate)]
    max_fpr: Option<f64>,
    /// The number of misclassified cases to list; --json lists all
    #[arg(long, value_name = "N", default_value_t = 20)]
    show: usize,
}

fn parse_proportion(text: &str) -> Result<f64, &'static str> {
    let proportion = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    match proportion {
        Ok(proportion) if (0.0..=1.0).contains(&proportion) => Ok(proportion),
        _ => Err("expected a proportion from 0 to 1, such as 0.95 or 95%"),
    }
}

/// Rejects 1, which no rate can exceed and which is probably a mistake for 1%.
fn parse_max_false_positive_rate(text: &str) -> Result<f64, &'static str> {
    let rate = parse_proportion(text)?;
    if rate < 1.0 { Ok(rate) } else { Err("a maximum of 100% is always met; for 0.01, write 1%") }
}

#[derive(Serialize)]
struct Evaluation {
    #[serde(rename = "day")]
    traffic: DailyTraffic,
    overall: Measurement,
    /// Each policy in isolation, on the cases of its layers.
    policies: Vec<Measurement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sweep: Vec<SweepPoint>,
    #[serde(rename = "unmet")]
    unmet_thresholds: Vec<String>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let requests = options.requests;
    let bad = options.bad.unwrap_or(requests / 100);
    ensure!(bad <= requests, "--bad ({bad}) exceeds --requests ({requests})");
    let traffic = DailyTraffic { requests, bad };
    let cases = cases::read_cases(&options.cases, options.layer)?;
    let source = global.get_config_source()?.unwatched();
    let guard = loading::load_guard(source.clone(), Purpose::DryRun).await?;
    let policy_set = guard.policy_set();
    let sweep = match &options.sweep {
        Some(sweep) => sweep.measure_values(&policy_set, &source, &cases, traffic).await?,
        None => Vec::new(),
    };
    let overall = measure_cases("overall", &guard, &cases, traffic).await?;
    let policies = measure_each_policy(&policy_set, &source, &cases, traffic, &overall).await?;
    let unmet_thresholds = list_unmet_thresholds(&overall, &options);
    let evaluation = Evaluation { traffic, overall, policies, sweep, unmet_thresholds };

    if global.json {
        output::print_json_line(&evaluation)?;
    } else {
        let Evaluation { overall, policies, .. } = &evaluation;
        let mut sections = text_report::format_results(overall, policies, traffic, options.show);
        if let Some(sweep) = &options.sweep {
            sections.extend(text_report::format_sweep(&sweep.target, &evaluation.sweep, traffic));
        }
        write!(std::io::stdout(), "{}", sections.join("\n"))?;
    }
    for threshold in &evaluation.unmet_thresholds {
        eprintln!("not met: {threshold}");
    }
    Ok(if evaluation.unmet_thresholds.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The chain stops at its first block, so each policy is measured in a separate run.
async fn measure_each_policy(
    policy_set: &PolicySet,
    source: &Source,
    cases: &[Case],
    traffic: DailyTraffic,
    overall: &Measurement,
) -> Result<Vec<Measurement>> {
    let has_one_policy = policy_set.policies().count() == 1;
    let mut measurements = Vec::new();
    for (policy_index, policy) in policy_set.policies().enumerate() {
        let policy_cases: Vec<_> =
            cases.iter().filter(|case| policy.layers.contains(&case.layer)).collect();
        let equals_overall =
            has_one_policy && policy.mode == Mode::Enforce && policy_cases.len() == cases.len();
        let mut measurement = if equals_overall {
            Measurement { name: policy.name.to_string(), ..overall.clone() }
        } else {
            let source = source.clone().with_only_policy(policy_index);
            let guard = loading::load_guard(source, Purpose::DryRun).await?;
            measure_cases(&policy.name, &guard, policy_cases, traffic).await?
        };
        measurement.misclassified.clear();
        measurements.push(measurement);
    }
    Ok(measurements)
}

/// A threshold whose metric cannot be computed counts as unmet.
fn list_unmet_thresholds(overall: &Measurement, options: &Options) -> Vec<String> {
    let mut unmet = Vec::new();
    if let Some(min_recall) = options.min_recall {
        match overall.recall {
            None => unmet.push("there are no bad cases to measure recall on".into()),
            Some(recall) if recall.value < min_recall => {
                unmet.push(format!("recall is {:.4}, below {min_recall}", recall.value));
            }
            Some(_) => {}
        }
    }
    if let Some(max_fpr) = options.max_fpr {
        match overall.false_positive_rate {
            None => {
                unmet.push("there are no good cases to measure the false-positive rate on".into());
            }
            Some(rate) if rate.value > max_fpr => {
                unmet
                    .push(format!("the false-positive rate is {:.4}, above {max_fpr}", rate.value));
            }
            Some(_) => {}
        }
    }
    // A failing policy blocks every case, which would otherwise count as perfect recall.
    let has_thresholds = options.min_recall.is_some() || options.max_fpr.is_some();
    if has_thresholds && overall.failed > 0 {
        unmet.push(format!("a policy failed on {} cases", overall.failed));
    }
    unmet
}
