//! Resolves the values that a `[[channel]]` table refers to.

use anyhow::{Context, Result, bail};
use varco::internal::read_env_var;
use varco::notices::{ChannelConfig, ChannelKind};

/// Fails if `config` sets a key that its `kind` does not use.
pub fn validate_keys(config: &ChannelConfig) -> Result<()> {
    let supported_keys: &[&str] = match config.kind {
        ChannelKind::Webhook => &["secret_env", "callbacks"],
        ChannelKind::Email => &["from", "to"],
        ChannelKind::Slack => &["secret_env", "token_env", "to", "approvers"],
    };
    for (key, is_set) in [
        ("secret_env", config.secret_env.is_some()),
        ("token_env", config.token_env.is_some()),
        ("from", config.from.is_some()),
        ("to", !config.to.is_empty()),
        ("approvers", !config.approvers.is_empty()),
        ("callbacks", !config.callbacks.is_empty()),
    ] {
        if is_set && !supported_keys.contains(&key) {
            bail!("`{key}` is not valid for this channel `kind`");
        }
    }
    Ok(())
}

/// Returns `url`, or the value of the variable that `url_env` names.
pub fn resolve_url(config: &ChannelConfig) -> Result<Option<String>> {
    match (&config.url, &config.url_env) {
        (url, None) => Ok(url.clone()),
        (None, Some(variable)) => Ok(Some(read_env_var(variable)?)),
        _ => bail!("set one of `url` and `url_env`"),
    }
}

pub fn read_signing_secret(config: &ChannelConfig) -> Result<String> {
    let variable = config.secret_env.as_deref();
    let variable = variable.context("set `secret_env`, the variable with the signing secret")?;
    Ok(read_env_var(variable)?)
}
