//! Event parameters in URL templates and SQL queries, for facts and tools.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use varco_contract::{Caller, Event};

/// An invalid URL template or parameter name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TemplateError {
    /// A placeholder names no value of an event.
    #[error(
        "unknown parameter `{name}`; valid parameters are user, tenant, agent, conversation, \
         args.NAME and attributes.NAME"
    )]
    UnknownParameter {
        /// The name in the placeholder.
        name: String,
    },
    /// A placeholder has no closing brace.
    #[error("the URL template has a `{{` that is not closed")]
    UnclosedPlaceholder,
    /// A placeholder comes before the end of the host name.
    #[error("a URL template parameter is not allowed in the host")]
    PlaceholderInHost,
}

/// A value of the event, such as `user` or `args.order`.
pub enum EventParameter {
    /// One of the caller's ids.
    Id(fn(&Caller) -> &Option<String>),
    /// A JSON Pointer into the call's arguments.
    Argument(String),
    /// A JSON Pointer into the caller's attributes.
    Attribute(String),
}

impl EventParameter {
    /// Parses a parameter name.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is not a value of an event.
    pub fn from_name(name: &str) -> Result<Self, TemplateError> {
        let to_pointer = |path: &str| format!("/{}", path.replace('.', "/"));
        Ok(match (name, name.split_once('.')) {
            ("user", _) => Self::Id(|caller| &caller.user),
            ("tenant", _) => Self::Id(|caller| &caller.tenant),
            ("agent", _) => Self::Id(|caller| &caller.agent),
            ("conversation", _) => Self::Id(|caller| &caller.conversation),
            (_, Some(("args", path))) => Self::Argument(to_pointer(path)),
            (_, Some(("attributes", path))) => Self::Attribute(to_pointer(path)),
            _ => return Err(TemplateError::UnknownParameter { name: name.into() }),
        })
    }

    /// Returns the parameter's value as text, or `None` if `event` has no scalar value for it.
    pub fn get_value(&self, event: &Event) -> Option<String> {
        let value = match self {
            Self::Id(get_id) => return get_id(&event.caller).clone().filter(|id| !id.is_empty()),
            Self::Argument(pointer) => event.tool.as_ref()?.arguments.value().pointer(pointer),
            Self::Attribute(pointer) => event.caller.attributes.as_ref()?.value().pointer(pointer),
        };
        match value? {
            Value::String(text) => Some(text.clone()),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Some(scalar.to_string()),
            _ => None,
        }
    }
}

/// A URL with placeholders, such as `https://shop.example/orders/{args.order}`.
pub struct UrlTemplate {
    prefix: String,
    /// Each placeholder, and the text after it.
    placeholders: Vec<(EventParameter, String)>,
}

impl UrlTemplate {
    /// Parses a template.
    ///
    /// # Errors
    ///
    /// Returns an error if a placeholder is unknown, unclosed, or part of the host name.
    pub fn parse(url: &str) -> Result<Self, TemplateError> {
        let mut parts = url.split('{');
        let prefix = parts.next().unwrap_or_default().to_owned();
        let mut placeholders = Vec::new();
        for part in parts {
            let (name, suffix) = part.split_once('}').ok_or(TemplateError::UnclosedPlaceholder)?;
            placeholders.push((EventParameter::from_name(name)?, suffix.to_owned()));
        }
        let prefix_includes_host = prefix.matches('/').count() > 2 || prefix.contains('?');
        if !placeholders.is_empty() && !prefix_includes_host {
            return Err(TemplateError::PlaceholderInHost);
        }
        Ok(Self { prefix, placeholders })
    }

    /// The text before the first placeholder.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Fills each placeholder. Returns `None` if `event` lacks a value.
    pub fn render(&self, event: &Event) -> Option<String> {
        let mut url = self.prefix.clone();
        for (parameter, suffix) in &self.placeholders {
            let value = parameter.get_value(event)?;
            // These segments would select a different path, even when percent-encoded.
            if matches!(value.as_str(), "" | "." | "..") {
                return None;
            }
            url += &percent_encode(&value);
            url += suffix;
        }
        Some(url)
    }
}

/// Percent-encodes every byte of `value` except ASCII letters, digits and `-._~`.
pub fn percent_encode(value: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(value, RESERVED).to_string()
}
