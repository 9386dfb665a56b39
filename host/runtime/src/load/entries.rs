//! Validates the names of `[[policy]]` tables, and locates their errors in the text.

use std::collections::HashSet;
use std::sync::Arc;

use super::registry::PullError;
use crate::config::{ConfigDocument, LoadError, PolicyConfig, SettingPath};
use crate::sandbox::InvalidSettings;

/// Returns the `name` keys of `entries`, which must be unique and not blank.
pub fn collect_explicit_names(
    document: &ConfigDocument,
    entries: &[PolicyConfig],
) -> Result<HashSet<Arc<str>>, LoadError> {
    let mut names = HashSet::new();
    for name in entries.iter().filter_map(|entry| entry.name.as_ref()) {
        if name.get_ref().trim().is_empty() {
            return Err(document.create_error_at(name.span(), "the policy's `name` is empty"));
        }
        if !names.insert(name.get_ref().as_str().into()) {
            let message = format!("two policies are named `{name}`");
            return Err(document.create_error_at(name.span(), message));
        }
    }
    Ok(names)
}

/// Attaches the span of the rejected setting to `error`, or else the span of the entry's `use`.
pub fn locate_policy_error(
    document: &ConfigDocument,
    entry: &PolicyConfig,
    error: &anyhow::Error,
) -> LoadError {
    let mut span = entry.source.span();
    let mut message = format!("policy `{}`: {error:#}", entry.source);
    if let Some(invalid) = error.downcast_ref::<InvalidSettings>() {
        let path = SettingPath::from_message(&invalid.message);
        span = path.find_span(document.root_table(), &span).unwrap_or(span);
        if let Ok(settings) = entry.convert_settings_to_json()
            && let Ok(schema) = invalid.schema.parse()
            && let Some(suggestion) = path.suggest_correction(&settings, &schema)
        {
            message += &suggestion;
        }
    }
    LoadError { is_transient: error.is::<PullError>(), ..document.create_error_at(span, message) }
}
