//! A stacked bar chart with one bar per day. Labels are HTML, so they do not scale with the SVG.

use jiff::civil::Date;
use maud::{Markup, html};

use super::format::format_number;

pub const COLOR_CLASSES: [&str; 6] = ["c1", "c2", "c3", "c4", "c5", "c6"];

pub struct Series {
    pub name: String,
    /// A CSS class.
    pub color_class: &'static str,
    /// One value per day.
    pub values: Vec<f64>,
}

impl Series {
    fn get_value(&self, day_index: usize) -> f64 {
        self.values.get(day_index).copied().unwrap_or_default()
    }
}

/// Returns the smallest round number that is at least `value`.
fn compute_axis_max(value: f64) -> f64 {
    let magnitude = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|factor| factor * magnitude)
        .find(|candidate| *candidate >= value)
        .unwrap_or(10.0 * magnitude)
}

fn format_date(date: &Date) -> String {
    date.strftime("%-d %b").to_string()
}

/// `limit` is the label and the value of a horizontal line.
pub fn render_chart(
    title: &str,
    dates: &[Date],
    mut all_series: Vec<Series>,
    limit: Option<(&str, f64)>,
) -> Markup {
    all_series.retain(|series| series.values.iter().any(|value| *value > 0.0));
    let sum_stack = |series_count: usize, day_index| {
        all_series.iter().take(series_count).map(|series| series.get_value(day_index)).sum::<f64>()
    };
    let totals = (0..dates.len()).map(|day_index| sum_stack(all_series.len(), day_index));
    let axis_max =
        compute_axis_max(totals.chain(limit.map(|(_, value)| value)).fold(0.0, f64::max));
    let format_y = |value: f64| format!("{:.2}", 100.0 - 100.0 * value / axis_max);
    html! {
        section.card.chart {
            h2 { (title) }
            @if all_series.is_empty() { p.empty { "Nothing in this period." } } @else {
                ul.legend {
                    @for series in &all_series {
                        li {
                            span.swatch.(series.color_class) {}
                            (series.name) b { (format_number(series.values.iter().sum())) }
                        }
                    }
                    @if let Some((name, value)) = limit {
                        li { span.swatch.limit {} (name) b { (format_number(value)) } }
                    }
                }
                div.plot {
                    div.scale aria-hidden="true" {
                        @for fraction in [1.0, 0.5, 0.0] {
                            span { (format_number(axis_max * fraction)) }
                        }
                    }
                    svg viewBox={ "0 0 " (dates.len()) " 100" } preserveAspectRatio="none"
                        role="img" aria-label={ (title) ", by day" }
                    {
                        @for y in [0, 50, 100] { line.rule x2=(dates.len()) y1=(y) y2=(y) {} }
                        @for (series_index, series) in all_series.iter().enumerate() {
                            @for (day_index, date) in dates.iter().enumerate() {
                                @let value = series.get_value(day_index);
                                @if value > 0.0 {
                                    rect.(series.color_class) x={ (day_index) ".14" } width="0.72"
                                        y=(format_y(sum_stack(series_index + 1, day_index)))
                                        height=(format!("{:.2}", 100.0 * value / axis_max))
                                    {
                                        title {
                                            (format_date(date)) ", "
                                            (series.name) ": " (format_number(value))
                                        }
                                    }
                                }
                            }
                        }
                        @if let Some((_, value)) = limit {
                            line.limit x2=(dates.len()) y1=(format_y(value)) y2=(format_y(value)) {}
                        }
                    }
                    div.dates aria-hidden="true" {
                        @for index in [0, dates.len() / 2, dates.len() - 1] {
                            @if let Some(date) = dates.get(index) { span { (format_date(date)) } }
                        }
                    }
                }
            }
        }
    }
}
