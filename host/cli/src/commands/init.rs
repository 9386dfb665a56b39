//! `varco init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use crate::global_options::GlobalOptions;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// The kind of application to configure
    #[arg(long, value_enum, default_value_t = Preset::Chat)]
    preset: Preset,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// An assistant that talks to customers
    Chat,
    /// An assistant that answers from retrieved documents
    Rag,
    /// A coding agent that reads and writes files
    Coding,
}

impl Preset {
    fn get_config(self) -> &'static str {
        match self {
            Self::Chat => include_str!("../presets/chat.toml"),
            Self::Rag => include_str!("../presets/rag.toml"),
            Self::Coding => include_str!("../presets/coding.toml"),
        }
    }
}

pub fn run(global: &GlobalOptions, options: &Options) -> Result<ExitCode> {
    let path = global.config.display();
    let mut file = File::create_new(&global.config).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{path} already exists, and was not overwritten"),
        _ => anyhow!("cannot write {path}: {error}"),
    })?;
    file.write_all(options.preset.get_config().as_bytes())?;
    if global.json {
        output::print_json_line(&serde_json::json!({"created": path.to_string()}))?;
    } else {
        eprintln!(
            "Wrote {path}. Try:\n  varco check --layer input \"My card is 4111 1111 1111 1111\""
        );
    }
    Ok(ExitCode::SUCCESS)
}
