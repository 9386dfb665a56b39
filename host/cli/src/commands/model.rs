//! `varco model`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use varco::Purpose;
use varco_inference::{Hub, Progress, PulledModel};

use crate::global_options::GlobalOptions;
use crate::{loading, output};

const PROGRESS_TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: ModelCommand,
}

#[derive(Subcommand)]
enum ModelCommand {
    /// Download the local models that the configuration needs, and verify those already there
    Pull,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    match options.command {
        ModelCommand::Pull => pull_models(global).await,
    }
}

async fn pull_models(global: &GlobalOptions) -> Result<ExitCode> {
    let builder = loading::create_validating_builder(Purpose::OneOff);
    let listing = builder.list_local_models(global.get_config_source()?.unwatched());
    let specs = output::with_spinner("loading policies", listing).await?;
    let model_directory = varco_inference::get_default_model_directory();
    let hub = Hub::from_env()?;
    let style = ProgressStyle::with_template(PROGRESS_TEMPLATE)?;
    let mut pulled_count = 0;
    for spec in &specs {
        let bar = ProgressBar::no_length().with_style(style.clone());
        let on_progress = |progress: Progress<'_>| show_progress(&bar, &spec.name, progress);
        let result = hub.pull_model(spec, &model_directory, &on_progress).await;
        bar.finish_and_clear();
        if let Some(model) = result? {
            print_model(global, &model)?;
            pulled_count += 1;
        }
    }
    if pulled_count == 0 {
        eprintln!("{} has no model to download", global.config.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// Updates `bar` on a terminal. Elsewhere, writes one line when a file's download begins.
fn show_progress(bar: &ProgressBar, model_name: &str, progress: Progress<'_>) {
    let message = format!("{model_name}: downloading {}", progress.file_name);
    bar.set_position(progress.received_bytes);
    if bar.message() == message {
        return;
    }
    if bar.is_hidden() {
        eprintln!("{message} ({})", HumanBytes(progress.total_bytes));
    }
    bar.set_length(progress.total_bytes);
    bar.set_message(message);
    bar.reset_eta();
}

fn print_model(global: &GlobalOptions, model: &PulledModel) -> Result<()> {
    if global.json {
        return Ok(output::print_json_line(model)?);
    }
    let PulledModel { name, repository, revision, directory, .. } = model;
    let state = if model.downloaded { "downloaded" } else { "verified" };
    eprintln!("{name}: {state} {repository} at revision {revision}, in {}", directory.display());
    Ok(())
}
