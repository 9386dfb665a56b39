//! Formats the results of a replay for a terminal.

use std::io::{self, Write};

use console::{style, truncate_str};
use varco::Content;
use varco::audit::ReplayLimitation;

use super::replayer::{ReplayTotals, StepDifference};
use crate::output::{escape_invisible_characters, style_outcome};

pub struct TextReport {
    max_section_length: usize,
    changed_steps: Vec<StepDifference>,
    /// The steps that have a `ReplayLimitation`.
    inexact_steps: Vec<StepDifference>,
}

impl TextReport {
    pub fn new(max_section_length: usize) -> Self {
        Self { max_section_length, changed_steps: Vec::new(), inexact_steps: Vec::new() }
    }

    pub fn add_difference(&mut self, difference: StepDifference) {
        let section = match difference.limitation {
            Some(_) => &mut self.inexact_steps,
            None => &mut self.changed_steps,
        };
        if section.len() < self.max_section_length {
            section.push(difference);
        }
    }

    pub fn write_report(&self, writer: &mut impl Write, totals: &ReplayTotals) -> io::Result<()> {
        let ReplayTotals { record_count, exact_count, changed_count, limitation_counts } = totals;
        write_section(writer, "Would change", &self.changed_steps, *changed_count)?;
        let inexact_count = limitation_counts.values().sum();
        write_section(writer, "Not judged faithfully", &self.inexact_steps, inexact_count)?;
        writeln!(
            writer,
            "Records: {record_count}. Events judged faithfully: {exact_count}, of which \
             {changed_count} would change."
        )?;
        for (limitation, count) in limitation_counts {
            writeln!(writer, "Not faithfully, since {limitation}: {count}.")?;
        }
        Ok(())
    }
}

fn write_section(
    writer: &mut impl Write,
    title: &str,
    differences: &[StepDifference],
    total_count: usize,
) -> io::Result<()> {
    if total_count == 0 {
        return Ok(());
    }
    writeln!(writer, "{}", style(title).bold())?;
    for difference in differences {
        writeln!(writer, "  {}", format_difference(difference))?;
    }
    if total_count > differences.len() {
        writeln!(writer, "  and {} more", total_count - differences.len())?;
    }
    Ok(())
}

fn format_difference(difference: &StepDifference) -> String {
    let StepDifference { record_id, layer, recorded_outcome, .. } = difference;
    let mut change = match difference.replayed_outcome.filter(|_| difference.has_changed) {
        Some(outcome) if outcome == *recorded_outcome => format!("{outcome}, with other edits"),
        Some(outcome) => format!("{recorded_outcome} → {}", style_outcome(outcome)),
        None => recorded_outcome.to_string(),
    };
    if let Some(policy) = &difference.policy {
        change += &format!(" ({policy})");
    }
    let detail = match (difference.limitation, &difference.reason, &difference.content) {
        (Some(ReplayLimitation::Failed), Some(reason), _) => reason.clone(),
        (Some(limitation), _, _) => limitation.to_string(),
        (None, _, Some(content)) => Content::Result(content.clone()).into_text(),
        (None, _, None) => String::new(),
    };
    let detail = escape_invisible_characters(&detail).replace('\n', " ");
    format!("{record_id}  {layer:<11}  {change}  {}", truncate_str(&detail, 60, "…"))
}
