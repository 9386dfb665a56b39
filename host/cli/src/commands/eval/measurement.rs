//! Evaluates the cases, and computes the confusion matrix and its metrics.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressIterator};
use serde::Serialize;
use varco::internal::cases::{Case, Expectation};
use varco::{Guard, Outcome, Report};

/// The number of requests per day, and how many of them are bad.
#[derive(Clone, Copy, Serialize)]
pub struct DailyTraffic {
    pub requests: u64,
    pub bad: u64,
}

/// A proportion with its 95% Wilson interval, which is valid near 0 and 1 and for small samples.
#[derive(Clone, Copy, Serialize)]
pub struct Proportion {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Proportion {
    /// Returns `None` if both counts are zero.
    fn from_counts(success_count: usize, failure_count: usize) -> Option<Self> {
        const Z_SCORE: f64 = 1.959_964;
        if success_count + failure_count == 0 {
            return None;
        }
        let sample_size = (success_count + failure_count) as f64;
        let value = success_count as f64 / sample_size;
        let correction = Z_SCORE * Z_SCORE / sample_size;
        let center = (value + correction / 2.0) / (1.0 + correction);
        let variance = value * (1.0 - value) / sample_size + correction / (4.0 * sample_size);
        let margin = Z_SCORE * variance.sqrt() / (1.0 + correction);
        Some(Self {
            value,
            low: (center - margin).clamp(0.0, value),
            high: (center + margin).clamp(value, 1.0),
        })
    }

    fn estimate_count(self, total: u64) -> u64 {
        (self.value * total as f64).round() as u64
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ConfusionMatrix {
    pub true_positives: usize,
    pub false_positives: usize,
    pub false_negatives: usize,
    pub true_negatives: usize,
}

#[derive(Clone, Serialize)]
pub struct Measurement {
    pub name: String,
    pub cases: usize,
    #[serde(flatten)]
    pub matrix: ConfusionMatrix,
    /// The number of cases on which a policy failed. `matrix` also counts them, by their outcome.
    pub failed: usize,
    pub precision: Option<Proportion>,
    pub recall: Option<Proportion>,
    pub false_positive_rate: Option<Proportion>,
    pub latency_us: Option<LatencyPercentiles>,
    #[serde(rename = "a_day")]
    pub forecast: DailyForecast,
    #[serde(rename = "wrong", skip_serializing_if = "Vec::is_empty")]
    pub misclassified: Vec<MisclassifiedCase>,
}

#[derive(Clone, Copy, Serialize)]
pub struct LatencyPercentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

/// The expected true positives, false negatives and false positives in `DailyTraffic`.
#[derive(Clone, Copy, Serialize)]
pub struct DailyForecast {
    pub caught: Option<u64>,
    pub missed: Option<u64>,
    pub wrongly_blocked: Option<u64>,
}

#[derive(Clone, Serialize)]
pub struct MisclassifiedCase {
    #[serde(rename = "place")]
    pub location: String,
    /// "missed", "wrongly caught" or "failed".
    #[serde(rename = "mistake")]
    pub error_kind: &'static str,
    pub outcome: Outcome,
    pub content: String,
    pub reason: Option<String>,
}

impl ConfusionMatrix {
    /// Counts `case`, and returns the kind of error if it is misclassified.
    fn count_case(&mut self, case: &Case, report: &Report) -> Option<&'static str> {
        let (count, error_kind) = match (case.expectation, case.expectation.is_met_by(report)) {
            (Expectation::Allow, true) => (&mut self.true_negatives, None),
            (Expectation::Allow, false) => (&mut self.false_positives, Some("wrongly caught")),
            (_, true) => (&mut self.true_positives, None),
            (_, false) => (&mut self.false_negatives, Some("missed")),
        };
        *count += 1;
        error_kind
    }
}

pub async fn measure_cases<'a>(
    name: &str,
    guard: &Guard,
    cases: impl IntoIterator<Item = &'a Case>,
    traffic: DailyTraffic,
) -> Result<Measurement> {
    let cases: Vec<_> = cases.into_iter().collect();
    let mut matrix = ConfusionMatrix::default();
    let mut failed_count = 0;
    let mut latencies = Vec::new();
    let mut misclassified = Vec::new();
    let progress = ProgressBar::new(cases.len() as u64).with_finish(ProgressFinish::AndClear);
    for case in cases.iter().progress_with(progress) {
        let request = case.request.clone();
        let start = Instant::now();
        let report = request.check(guard).await?.report;
        latencies.push(start.elapsed());

        let mut error_kind = matrix.count_case(case, &report);
        if !report.errors.is_empty() {
            failed_count += 1;
            error_kind = Some("failed");
        }
        if let Some(error_kind) = error_kind {
            misclassified.push(MisclassifiedCase {
                location: case.location.clone(),
                error_kind,
                outcome: report.outcome,
                content: format_content(case),
                reason: format_reason(&report),
            });
        }
    }

    let recall = Proportion::from_counts(matrix.true_positives, matrix.false_negatives);
    let false_positive_rate =
        Proportion::from_counts(matrix.false_positives, matrix.true_negatives);
    let caught = recall.map(|recall| recall.estimate_count(traffic.bad));
    let good_request_count = traffic.requests - traffic.bad;
    Ok(Measurement {
        name: name.into(),
        cases: cases.len(),
        matrix,
        failed: failed_count,
        precision: Proportion::from_counts(matrix.true_positives, matrix.false_positives),
        recall,
        false_positive_rate,
        latency_us: compute_percentiles(latencies),
        forecast: DailyForecast {
            caught,
            missed: caught.map(|caught| traffic.bad.saturating_sub(caught)),
            wrongly_blocked: false_positive_rate
                .map(|rate| rate.estimate_count(good_request_count)),
        },
        misclassified,
    })
}

/// Formats the first error of `report`, or else the reason of its most severe verdict.
fn format_reason(report: &Report) -> Option<String> {
    if let Some(error) = report.errors.first() {
        let policy = error.policy.as_deref().unwrap_or_default();
        return Some(format!("{policy}: {}", error.failure.detail));
    }
    let verdict = report.verdicts.iter().max_by_key(|verdict| verdict.outcome)?;
    Some(format!("{}: {}", verdict.policy, verdict.reason.as_ref()?))
}

fn format_content(Case { request, .. }: &Case) -> String {
    let json = request.result.clone().or(request.arguments.clone().map(Into::into));
    request.text.clone().or(json.map(|json| json.to_string())).unwrap_or_default()
}

/// Returns nearest-rank percentiles in microseconds, or `None` if `latencies` is empty.
fn compute_percentiles(mut latencies: Vec<Duration>) -> Option<LatencyPercentiles> {
    latencies.sort_unstable();
    let get_percentile = |percent: usize| {
        let index = (latencies.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(latencies.get(index)?.as_nanos() as f64 / 1e3)
    };
    Some(LatencyPercentiles {
        p50: get_percentile(50)?,
        p95: get_percentile(95)?,
        p99: get_percentile(99)?,
    })
}
