//! Lists, follows and exports audit records.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;
use varco::Control;
use varco::store::StoreError;

use super::printer::{ExportFormat, RecordPrinter};
use crate::commands::audit_filters::{FilterOptions, PAGE_SIZE};
use crate::global_options::GlobalOptions;
use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct ListOptions {
    /// The number of most recent records to show
    #[arg(long, short = 'n', default_value_t = 50, conflicts_with = "export")]
    limit: usize,
    /// Keep printing new records as they are written
    #[arg(long, short)]
    follow: bool,
    /// Write every record that matches the filters, oldest first
    #[arg(long, value_name = "FORMAT")]
    export: Option<ExportFormat>,
    #[command(flatten)]
    filters: FilterOptions,
}

pub async fn list_records(
    global: &GlobalOptions,
    control: &Control,
    options: ListOptions,
) -> Result<()> {
    let ListOptions { limit, follow, export, mut filters } = options;
    filters.marked_wrong |= export == Some(ExportFormat::Cases);
    let filter = filters.into_filter(control)?;
    let audit = control.audit();
    let format = export.or(global.json.then_some(ExportFormat::Jsonl));
    let mut printer = RecordPrinter::new(format, control)?;
    let mut cursor = 0;
    if export.is_none() {
        let last_position = audit.get_last_position().await?;
        let records = output::with_spinner("searching", audit.list_latest(&filter, limit)).await?;
        if records.is_empty() && !follow && !global.json {
            eprintln!("No record matches the filters.");
        }
        printer.print_records(&records)?;
        if !follow {
            return Ok(());
        }
        cursor = records.last().map_or(last_position, |record| record.position.max(last_position));
    }

    let progress = if follow { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    loop {
        let query = async {
            let last_position = audit.get_last_position().await?;
            Ok((last_position, audit.list_after(cursor, &filter, PAGE_SIZE).await?))
        };
        let (last_position, page) = match query.await {
            Err(StoreError::Unavailable(_)) if follow => (cursor, Vec::new()),
            result => result?,
        };
        progress.suspend(|| printer.print_records(&page))?;
        progress.inc(page.len() as u64);
        progress.set_message(format!("{} records", progress.position()));
        cursor = page.last().map_or(cursor, |record| record.position);
        if page.len() < PAGE_SIZE {
            if !follow {
                break;
            }
            cursor = cursor.max(last_position);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    progress.finish_and_clear();
    Ok(())
}
