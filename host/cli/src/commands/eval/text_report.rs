//! Formats an evaluation for a terminal.

use console::{Alignment, pad_str, truncate_str};

use super::measurement::{DailyForecast, DailyTraffic, Measurement, MisclassifiedCase, Proportion};
use super::sweep::SweepPoint;
use crate::output::{compute_column_widths, escape_control_characters};

const BAR_WIDTH: usize = 30;

/// Returns the sections for the metrics, the daily forecast, and up to `max_listed_cases`
/// misclassified cases.
pub fn format_results(
    overall: &Measurement,
    policies: &[Measurement],
    traffic: DailyTraffic,
    max_listed_cases: usize,
) -> Vec<String> {
    let bad_count = overall.matrix.true_positives + overall.matrix.false_negatives;
    let introduction = format!(
        "{} cases, {bad_count} of them bad. Ranges are 95% confidence intervals.\n",
        overall.cases
    );
    let header = [
        "",
        "cases",
        "precision",
        "recall",
        "false-positive rate",
        "failed",
        "µs: median / p95 / p99",
    ];
    let rows = std::iter::once(overall).chain(policies).map(format_metrics_row);
    let [caught, missed, wrongly_blocked] = format_forecast(overall.forecast);
    let forecast = format!(
        "{}: {caught} caught, {missed} missed, {wrongly_blocked} wrongly blocked.\n",
        format_traffic(traffic)
    );
    let mut sections = vec![introduction, format_table(header, rows), forecast];

    let total_count = overall.misclassified.len();
    let listed_count = total_count.min(max_listed_cases);
    if listed_count > 0 {
        let cases = overall.misclassified.iter().take(listed_count);
        let listing: String = cases.map(format_misclassified_case).collect();
        sections.push(format!("Wrong cases ({listed_count} of {total_count}):\n{listing}"));
    }
    sections
}

/// Returns the table and the bar chart of a sweep over `setting`.
pub fn format_sweep(setting: &str, points: &[SweepPoint], traffic: DailyTraffic) -> [String; 2] {
    let header = [
        setting,
        "precision",
        "recall",
        "false-positive rate",
        "caught",
        "missed",
        "wrongly blocked",
    ];
    let rows = points.iter().map(|SweepPoint { measurement, .. }| {
        let [precision, recall, rate] = format_proportions(measurement);
        let [caught, missed, wrongly_blocked] = format_forecast(measurement.forecast);
        [measurement.name.clone(), precision, recall, rate, caught, missed, wrongly_blocked]
    });
    let table = format!("{}:\n{}", format_traffic(traffic), format_table(header, rows));
    [table, format_bar_chart(setting, points)]
}

fn format_traffic(traffic: DailyTraffic) -> String {
    format!("Of {} requests a day, {} of them bad", traffic.requests, traffic.bad)
}

fn format_metrics_row(measurement: &Measurement) -> [String; 7] {
    let Measurement { name, cases, failed, .. } = measurement;
    let latency = match measurement.latency_us {
        Some(latency) => format!("{:.0} / {:.0} / {:.0}", latency.p50, latency.p95, latency.p99),
        None => "-".into(),
    };
    let [precision, recall, rate] = format_proportions(measurement);
    [name.clone(), cases.to_string(), precision, recall, rate, failed.to_string(), latency]
}

/// Plots recall next to the false-positive rate, which is usually small and so has its own scale.
fn format_bar_chart(setting: &str, points: &[SweepPoint]) -> String {
    let get_value = |proportion: Option<Proportion>| proportion.map_or(0.0, |known| known.value);
    let rates = points.iter().map(|point| get_value(point.measurement.false_positive_rate));
    let max_rate = rates.fold(0.001, f64::max);
    let rows = points.iter().map(|SweepPoint { measurement, .. }| {
        let recall_bar = format_bar(get_value(measurement.recall));
        let rate_bar = format_bar(get_value(measurement.false_positive_rate) / max_rate);
        [measurement.name.clone(), recall_bar, rate_bar]
    });
    let rate_title = format!("false positives, 0 to {:.2}%", max_rate * 100.0);
    format_table([setting, "recall, 0 to 100%", &rate_title], rows)
}

fn format_bar(fraction: f64) -> String {
    let filled_width = ((fraction * BAR_WIDTH as f64).ceil() as usize).min(BAR_WIDTH);
    "█".repeat(filled_width) + &"·".repeat(BAR_WIDTH - filled_width)
}

/// Formats precision, recall and the false-positive rate, each with its confidence interval.
fn format_proportions(measurement: &Measurement) -> [String; 3] {
    [measurement.precision, measurement.recall, measurement.false_positive_rate].map(|proportion| {
        let Some(Proportion { value, low, high }) = proportion else { return "-".into() };
        let digits = if high < 0.1 { 2 } else { 1 };
        format!("{:.digits$}% ({:.digits$}-{:.digits$})", value * 100.0, low * 100.0, high * 100.0)
    })
}

fn format_forecast(forecast: DailyForecast) -> [String; 3] {
    [forecast.caught, forecast.missed, forecast.wrongly_blocked]
        .map(|count| count.map_or("?".into(), |count| count.to_string()))
}

fn format_misclassified_case(case: &MisclassifiedCase) -> String {
    let words: Vec<_> = case.content.split_whitespace().collect();
    let content = escape_control_characters(&words.join(" "));
    let content = truncate_str(&content, 100, "…");
    let mut text = format!("  {} {}: {content}\n", case.location, case.error_kind);
    if let Some(reason) = &case.reason {
        text += &format!("      {}\n", escape_control_characters(reason));
    }
    text
}

fn format_table<const N: usize>(
    header: [&str; N],
    body: impl Iterator<Item = [String; N]>,
) -> String {
    let mut rows = vec![header.map(String::from)];
    rows.extend(body);
    let widths = compute_column_widths(&rows);
    let mut text = String::new();
    for row in &rows {
        let mut cells = Vec::new();
        for (cell, width) in row.iter().zip(widths) {
            cells.push(pad_str(cell, width, Alignment::Left, None));
        }
        text += &escape_control_characters(cells.join("  ").trim_end());
        text.push('\n');
    }
    text
}
