//! `varco replay`: evaluates recorded traffic with a candidate configuration.

mod replayer;
mod text_report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::ProgressBar;
use varco::{Purpose, Source};

use self::replayer::Replayer;
use self::text_report::TextReport;
use super::audit_filters::{FilterOptions, PAGE_SIZE};
use crate::global_options::GlobalOptions;
use crate::{loading, output};

#[derive(Args)]
#[command(after_help = "--config is the candidate configuration. Its counters start at zero and \
    use the records' timestamps. No approvals, notifications or records are created.")]
pub struct Options {
    /// The configuration whose store has the traffic [default: varco.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The number of steps to list in each section; --json lists all
    #[arg(long, value_name = "N", default_value_t = 50)]
    show: usize,
    #[command(flatten)]
    filters: FilterOptions,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    let default_path = Some(PathBuf::from("varco.toml")).filter(|path| path.exists());
    let store_config = options.from.or(default_path).unwrap_or_else(|| global.config.clone());
    let control = loading::load_control(Source::file(&store_config)).await?;
    let audit = control.audit();
    let filter = options.filters.into_filter(&control)?;

    let clock_micros = Arc::new(AtomicI64::new(0));
    let builder = loading::create_builder(Purpose::DryRun).clock({
        let clock_micros = clock_micros.clone();
        move || UNIX_EPOCH + Duration::from_micros(clock_micros.load(Relaxed).unsigned_abs())
    });
    let guard =
        loading::load_with_builder(builder, global.get_config_source()?.unwatched()).await?;

    let mut replayer = Replayer::new(&guard);
    let mut text_report = TextReport::new(options.show);
    let last_position = audit.get_last_position().await?;
    let progress = ProgressBar::new_spinner();
    let mut cursor = 0;
    while cursor < last_position {
        let page = audit.list_after(cursor, &filter, PAGE_SIZE).await?;
        cursor = page.last().map_or(last_position, |record| record.position);
        for record in page.iter().filter(|record| record.position <= last_position) {
            // Records are ordered by completion time, and the clock must be monotonic.
            clock_micros.fetch_max(record.at.as_microsecond(), Relaxed);
            for difference in replayer.replay_record(record).await {
                if global.json {
                    output::print_json_line(&difference)?;
                } else {
                    text_report.add_difference(difference);
                }
            }
        }
        progress.set_message(format!("{} records", replayer.totals.record_count));
        guard.control().run_maintenance().await?;
    }
    progress.finish_and_clear();
    ensure!(
        replayer.totals.record_count > 0,
        "the store of {} has no such records; select another store with --from",
        store_config.display()
    );
    if global.json {
        output::print_json_line(&serde_json::json!({"totals": replayer.totals}))?;
    } else {
        text_report.write_report(&mut std::io::stdout(), &replayer.totals)?;
    }
    Ok(ExitCode::SUCCESS)
}
