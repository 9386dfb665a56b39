//! `varco policy`: the commands for policy authors.

mod build;
mod case_runner;
mod cases;
mod files;
mod inspect;
mod new;
mod path_remapping;
mod project;
mod registry;
mod scripted_models;
mod settings_outline;
mod sign;
mod test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

pub use self::inspect::describe_stock_policies;
use self::project::{Language, Project};
use crate::global_options::GlobalOptions;
use crate::output;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create a policy project in a new directory, with settings, a unit test and test cases
    New {
        /// The directory, whose name becomes the policy's name
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// The programming language
        #[arg(long, default_value = "rust")]
        lang: Language,
    },
    /// Compile a policy to DIR/<name>.wasm
    Build {
        /// The project directory
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
    },
    /// Run test cases against the .wasm in the sandbox, building it first if it is out of date
    Test(test::Options),
    /// Show a policy's metadata, settings, digest and signer
    Inspect {
        /// A .wasm file, a project directory, an oci:// reference, or the name of a stock policy
        #[arg(default_value = ".")]
        policy: PathBuf,
    },
    /// List the stock policies
    List,
    /// Generate a signing key
    Keygen {
        /// The output path of the secret key
        file: PathBuf,
    },
    /// Sign a policy, writing the signature to FILE.minisig
    Sign(sign::Options),
    /// Publish a policy and its signature in an OCI registry, and print a reference to its digest
    Push(registry::PushOptions),
    /// Download a policy and its signature from an OCI registry
    Pull(registry::PullOptions),
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    match options.command {
        Command::New { directory, lang } => {
            new::create_project(&directory, lang)?;
            let hint = format!(" Next:\n  cd {}\n  varco policy test", directory.display());
            print_created_path(global, &directory, &hint)?;
        }
        Command::Build { directory } => {
            let wasm_path = build::build_project(&Project::open(&directory)?)?;
            print_created_path(global, &wasm_path, "")?;
        }
        Command::Test(options) => return test::run(global, options).await,
        Command::Inspect { policy } => inspect::inspect_policy(global, &policy).await?,
        Command::List => inspect::list_stock_policies(global).await?,
        Command::Push(options) => registry::push_policy(global, options).await?,
        Command::Pull(options) => registry::pull_policy(global, options).await?,
        Command::Keygen { file } => sign::generate_key(global, &file)?,
        Command::Sign(options) => print_created_path(global, &sign::sign_policy(options)?, "")?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_created_path(global: &GlobalOptions, path: &Path, hint: &str) -> Result<()> {
    if global.json {
        output::print_json_line(&serde_json::json!({"created": path}))?;
    } else {
        eprintln!("Wrote {}.{hint}", path.display());
    }
    Ok(())
}
