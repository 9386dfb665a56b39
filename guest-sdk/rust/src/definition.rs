//! A policy's definition and its load-time configuration.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Event, Layer, Patterns, Result, Streaming, Verdict};

/// A type that can be deserialized from `varco.toml`. `#[settings]` implements this trait.
pub trait SettingsType: DeserializeOwned + JsonSchema {}

/// Initialization that runs once, at load time: validating settings, compiling patterns, building
/// tables. Every check starts with the result already in memory.
///
/// ```
/// use varco_sdk::{Configure, Pattern, Patterns, Result, Setup, settings};
///
/// #[settings]
/// struct Settings {
///     phrases: Vec<String>,
/// }
///
/// struct Blocklist(Patterns);
///
/// impl Configure for Blocklist {
///     type Settings = Settings;
///
///     fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
///         let patterns = Patterns::new(settings.phrases.into_iter().map(Pattern::Phrase))?;
///         setup.trigger_on(&patterns);
///         Ok(Self(patterns))
///     }
/// }
/// ```
pub trait Configure: Sized + 'static {
    /// The type of the policy's `settings` table.
    type Settings: SettingsType;

    /// Builds the policy's state. The host caches the result, so it must depend only on `settings`
    /// and on local models.
    ///
    /// # Errors
    ///
    /// Return an error if `settings` is invalid; the host then rejects the configuration. If the
    /// message starts with the setting's path, as in `rules[0].when: …`, the host shows that line.
    fn configure(settings: Self::Settings, setup: &mut Setup) -> Result<Self>;
}

/// A settings type that needs no initialization is its own state.
impl<T: SettingsType + 'static> Configure for T {
    type Settings = T;

    fn configure(settings: T, _: &mut Setup) -> Result<T> {
        Ok(settings)
    }
}

/// The execution options that a policy declares at load time.
///
/// A trigger is a precondition for any verdict other than a plain `allow`. If a policy declares
/// triggers, the host instantiates it only for events that satisfy at least one.
#[derive(Default)]
pub struct Setup {
    pub(crate) layers: Vec<Layer>,
    pub(crate) triggers: Vec<Trigger>,
    pub(crate) models: Vec<Option<String>>,
    pub(crate) streaming: Option<Streaming>,
    pub(crate) pseudonymizes: bool,
    pub(crate) may_run_beside_model: bool,
}

pub(crate) enum Trigger {
    Matches(Patterns),
    LargerThan(usize),
    Tool(String),
}

impl Setup {
    /// Adds a trigger that fires when one of `patterns` matches the event.
    pub fn trigger_on(&mut self, patterns: &Patterns) {
        self.triggers.push(Trigger::Matches(patterns.clone()));
    }

    /// Adds a trigger that fires when the size of the event exceeds `bytes`.
    pub fn trigger_above(&mut self, bytes: usize) {
        self.triggers.push(Trigger::LargerThan(bytes));
    }

    /// Adds a trigger that fires for calls and results of the tool called `name`, in any namespace.
    /// The event then has `name` as its tool's name.
    pub fn trigger_on_tool(&mut self, name: impl Into<String>) {
        self.triggers.push(Trigger::Tool(name.into()));
    }

    /// Declares that the policy queries the model called `name`, or the default model if `None`.
    pub fn use_model(&mut self, name: Option<String>) {
        self.models.push(name);
    }

    /// Enables streaming for this policy. By default the host buffers the whole reply.
    pub fn stream(&mut self, streaming: Streaming) {
        self.streaming = Some(streaming);
    }

    /// Makes the host turn the policy's edits into pseudonyms. Each replacement must name a kind,
    /// as in `[EMAIL]`.
    pub fn pseudonymize(&mut self) {
        self.pseudonymizes = true;
    }

    /// Allows the operator to run the policy concurrently with the model call. The policy must make
    /// no edits, and its purpose must not be to withhold data from the provider.
    pub fn allow_beside_model(&mut self) {
        self.may_run_beside_model = true;
    }

    /// Removes `layer` from the policy's default layers. The operator may still select it.
    pub fn skip_by_default(&mut self, layer: Layer) {
        self.layers.retain(|&other| other != layer);
    }
}

pub(crate) type CheckFn = Box<dyn Fn(&Event) -> Result<Verdict>>;

/// A policy's metadata and entry points. `#[policy]` generates it as the constant `POLICY`.
#[expect(missing_docs, reason = "only `#[policy]` sets these fields")]
pub struct Definition {
    pub name: &'static str,
    pub version: &'static str,
    pub summary: &'static str,
    pub layers: &'static [Layer],
    pub also: &'static [Layer],
    pub schema: fn() -> String,
    pub configure: fn(&str, &mut Setup) -> Result<CheckFn>,
}

impl Definition {
    pub(crate) fn instantiate(&self, settings: &str) -> Result<(CheckFn, Setup)> {
        let mut setup = Setup { layers: self.layers.to_vec(), ..Setup::default() };
        let check = (self.configure)(settings, &mut setup)?;
        Ok((check, setup))
    }
}

/// Returns the JSON Schema of `T::Settings`.
pub fn generate_schema<T: Configure>() -> String {
    schemars::schema_for!(T::Settings).as_value().to_string()
}

/// Parses the JSON in `settings`, builds the policy's state, and binds `check` to that state.
///
/// # Errors
///
/// Fails if `settings` does not deserialize or [`Configure::configure`] fails.
pub fn configure_policy<T: Configure>(
    settings: &str,
    setup: &mut Setup,
    check: fn(&T, &Event) -> Result<Verdict>,
) -> Result<CheckFn> {
    let mut deserializer = serde_json::Deserializer::from_str(settings);
    let settings = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        // Remove the position: it refers to the host's generated JSON, not to `varco.toml`.
        let position =
            format!(" at line {} column {}", error.inner().line(), error.inner().column());
        error.to_string().replace(&position, "")
    })?;
    let state = T::configure(settings, setup)?;
    Ok(Box::new(move |event| check(&state, event)))
}

/// The return types that a policy function may have.
#[diagnostic::on_unimplemented(
    message = "a policy function must return `Verdict` or `Result<Verdict>`"
)]
pub trait IntoVerdict {
    /// Converts the return value to a `Result`.
    ///
    /// # Errors
    ///
    /// Returns the error of the policy function, if any.
    fn into_result(self) -> Result<Verdict>;
}

impl IntoVerdict for Verdict {
    fn into_result(self) -> Result<Verdict> {
        Ok(self)
    }
}

impl IntoVerdict for Result<Verdict> {
    fn into_result(self) -> Result<Verdict> {
        self
    }
}
