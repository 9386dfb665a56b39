//! `varco bundle`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::json;
use varco::Source;
use varco::internal::{Grant, Trust};
use varco::registry::NodeSettings;
use varco_registry::{BundlePublisher, Publication, Reference, collect_bundle_files};

use super::validate::load_validated_guard;
use crate::global_options::{GlobalOptions, get_config_source};
use crate::output;
use crate::signing_key::{KeyOptions, SigningKey};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate, sign and publish a policy set with its files and cases
    Push {
        /// A TOML file with only [[policy]] tables and `cases`
        file: PathBuf,
        #[command(flatten)]
        target: TargetOptions,
        /// Do not load the policies or run the cases here; each node still does
        #[arg(long)]
        no_verify: bool,
    },
    /// Publish again the bundle that a tag had before its last change
    Rollback {
        #[command(flatten)]
        target: TargetOptions,
        /// Restore this digest or tag of the same repository instead
        #[arg(long, value_name = "VERSION")]
        to: Option<String>,
    },
}

#[derive(Args)]
struct TargetOptions {
    /// The tag that the nodes follow, as oci://HOST/NAME:TAG
    reference: Reference,
    #[command(flatten)]
    key: KeyOptions,
    /// A node's varco.toml, whose trusted keys, limits, models and policies apply
    #[arg(long, value_name = "FILE")]
    node: Option<PathBuf>,
}

pub async fn run(global: &GlobalOptions, options: Options) -> Result<ExitCode> {
    match options.command {
        Command::Push { file, target, no_verify } => {
            let (mut publisher, node_source, trust) = create_publisher(&target)?;
            let files = collect_bundle_files(&file, &trust).await?;
            let (publication, mut bundle) = publisher.prepare_bundle(files).await?;
            if !no_verify {
                // Errors then name the file that the user edits.
                bundle.info.reference = file.display().to_string();
                let result = load_validated_guard(node_source.with_bundle(bundle)).await;
                result.context("the bundle was not pushed")?;
            }
            push_publication(global, &mut publisher, &publication).await
        }
        Command::Rollback { target, to } => {
            let (mut publisher, ..) = create_publisher(&target)?;
            let publication = publisher.prepare_rollback(to.as_deref()).await?;
            push_publication(global, &mut publisher, &publication).await
        }
    }
}

/// Also returns the configuration of the node that will run the bundle, and its trusted keys.
fn create_publisher(target: &TargetOptions) -> Result<(BundlePublisher, Source, Trust)> {
    let key = SigningKey::read(&target.key)?;
    let node_source = match &target.node {
        Some(path) => get_config_source(path)?.unwatched(),
        None => create_unrestricted_node(&key)?,
    };
    let trust = NodeSettings::read(node_source.clone())?.trust;
    trust
        .verify_signature(b"", key.sign_bytes(b"")?.as_bytes())
        .ok()
        .context("the signing key is not under [trust] in the node's file")?;
    let sign = move |bytes: &[u8]| key.sign_bytes(bytes);
    let publisher = BundlePublisher::new(target.reference.clone(), trust.clone(), sign)?;
    Ok((publisher, node_source, trust))
}

/// Returns the configuration of a node that trusts `key`, and allows every grant and limit.
fn create_unrestricted_node(key: &SigningKey) -> Result<Source> {
    let public_key = key.encode_public_key()?;
    let grants = Grant::ALL.map(Grant::name);
    Ok(Source::memory(format!(
        "[trust]\nkeys = [{public_key:?}]\n\
         [bundle]\ngrants = {grants:?}\nmax_timeout_ms = {}\nmax_memory_mb = {}",
        u32::MAX,
        u16::MAX
    )))
}

async fn push_publication(
    global: &GlobalOptions,
    publisher: &mut BundlePublisher,
    publication: &Publication,
) -> Result<ExitCode> {
    let pushed = output::with_spinner("pushing", publisher.push_publication(publication)).await?;
    let restored = &publication.restored_digest;
    if global.json {
        output::print_json_line(&json!({"pushed": pushed.to_string(), "restored": restored}))?;
    } else {
        if let Some(digest) = restored {
            eprintln!("Restored the files of {digest}.");
        }
        writeln!(std::io::stdout(), "{pushed}")?;
    }
    Ok(ExitCode::SUCCESS)
}
