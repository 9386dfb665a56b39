//! `varco policy inspect` and `varco policy list`

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use console::style;
use serde::Serialize;
use varco::registry::{PolicyArtifact, REFERENCE_PREFIX};
use varco::{Description, Engine};

use super::files::{PolicyFile, read_policy};
use super::settings_outline::format_settings;
use super::sign::{SignatureStatus, check_signature, read_signature};
use crate::global_options::GlobalOptions;
use crate::output;

#[derive(Serialize)]
struct InspectOutput {
    #[serde(flatten)]
    description: Description,
    signer: Option<SignatureStatus>,
}

/// Compiles the component in `bytes`, and returns its description.
pub async fn describe_policy(
    bytes: impl Into<Cow<'static, [u8]>> + Send + 'static,
) -> Result<Description> {
    let task = tokio::task::spawn_blocking(|| Engine::shared()?.describe(bytes));
    output::with_spinner("compiling", task).await?
}

/// Returns the `use` name and the description of each stock policy, sorted by name.
pub async fn describe_stock_policies() -> Result<Vec<(&'static str, Description)>> {
    let mut descriptions = Vec::new();
    for (name, bytes) in varco::internal::STOCK_POLICIES {
        descriptions.push((*name, describe_policy(*bytes).await?));
    }
    descriptions.sort_by_key(|(name, _)| *name);
    Ok(descriptions)
}

fn format_layers(description: &Description) -> String {
    description.layers.iter().map(|layer| layer.name()).collect::<Vec<_>>().join(", ")
}

pub async fn list_stock_policies(global: &GlobalOptions) -> Result<()> {
    let mut stdout = std::io::stdout();
    for (name, description) in describe_stock_policies().await? {
        if global.json {
            output::print_json_line(&description)?;
        } else {
            writeln!(stdout, "{:<12} {}", style(name).bold(), description.summary)?;
            writeln!(stdout, "{:<12} {}", "", style(format_layers(&description)).dim())?;
        }
    }
    Ok(())
}

/// Also returns whether `policy` is a stock policy.
async fn read_artifact(policy: &Path) -> Result<(PolicyArtifact, bool)> {
    if let Some(reference) = policy.to_str().filter(|text| text.starts_with(REFERENCE_PREFIX)) {
        let (artifact, _) = varco_registry::pull_policy(&reference.parse()?).await?;
        return Ok((artifact, false));
    }
    let PolicyFile { bytes, path } = read_policy(policy)?;
    let signature = path.as_deref().map(read_signature).transpose()?.flatten();
    Ok((PolicyArtifact { wasm: bytes, signature }, path.is_none()))
}

pub async fn inspect_policy(global: &GlobalOptions, policy: &Path) -> Result<()> {
    let (artifact, is_stock) = read_artifact(policy).await?;
    let signer = check_signature(&global.config, &artifact)?;
    let description = describe_policy(artifact.wasm).await?;
    if global.json {
        return Ok(output::print_json_line(&InspectOutput { description, signer })?);
    }
    let signer = match signer {
        Some(status) => status.to_string(),
        None if is_stock => "none (stock policy)".into(),
        None => "none (unsigned)".into(),
    };
    let capabilities = if description.capabilities.is_empty() {
        "none that need a grant".into()
    } else {
        description.capabilities.join(", ")
    };
    let Description { name, version, summary, interface, sha256, .. } = &description;
    let layers = format_layers(&description);
    let settings = format_settings(&description.settings);
    let text = format!(
        "{name} {version}\n{summary}\n\n\
         Layers:       {layers}\n\
         Capabilities: {capabilities}\n\
         Interface:    {interface}\n\
         SHA-256:      {sha256}\n\
         Signer:       {signer}\n\n\
         Settings:\n{settings}"
    );
    Ok(write!(std::io::stdout(), "{}", output::escape_control_characters(&text))?)
}
