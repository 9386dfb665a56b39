//! Runs a policy natively against a mock host, for unit tests.

use crate::definition::{CheckFn, Trigger};
use crate::host::HOST;
pub use crate::host::Host;
pub use crate::mock_model::MockModel;
use crate::{Definition, Event, Layer, Result, Setup, Value, Verdict};

/// Resets the mock host, and configures `policy` (the crate's `POLICY`) with `settings`. The
/// [crate documentation](crate) has an example.
///
/// # Errors
///
/// Fails if `settings` does not deserialize or the policy's `configure` rejects it.
pub fn load(policy: Definition, settings: Value) -> Result<Loaded> {
    load_with(policy, settings, |_| {})
}

/// Like [`load`], but calls `prepare_host` before the policy is configured, to add the local models
/// that it opens.
///
/// # Errors
///
/// The same as [`load`].
pub fn load_with(
    policy: Definition,
    settings: Value,
    prepare_host: impl FnOnce(&mut Host),
) -> Result<Loaded> {
    let mut host = Host::default();
    prepare_host(&mut host);
    HOST.set(host);
    let (check, setup) = policy.instantiate(&settings.to_string())?;
    Ok(Loaded { check, setup })
}

/// Calls `callback` with this thread's mock host, to set its responses or to inspect the requests
/// made since [`load`].
///
/// ```
/// use varco_sdk::{Date, testing};
///
/// testing::host(|host| host.today = Some(Date { year: 2027, month: 3, day: 4 }));
/// assert_eq!(varco_sdk::today().month, 3);
/// ```
pub fn host<T>(callback: impl FnOnce(&mut Host) -> T) -> T {
    HOST.with_borrow_mut(callback)
}

/// A configured policy.
pub struct Loaded {
    check: CheckFn,
    setup: Setup,
}

impl Loaded {
    /// Runs the policy on `event`.
    ///
    /// # Errors
    ///
    /// Fails if the policy returns an error, or if it returns anything but a plain `allow` for an
    /// event that fires none of its triggers: the host would skip that event.
    pub fn check(&self, event: &Event) -> Result<Verdict> {
        let verdict = (self.check)(&self.apply_trigger_name(event.clone()))?;
        if verdict != Verdict::allow() && !self.is_triggered(event) {
            let message = format!("no trigger fires, but the policy returns {verdict:?}");
            return Err(message.into());
        }
        Ok(verdict)
    }

    /// Checks `message` at the input layer, and returns it with the policy's edits applied.
    ///
    /// # Errors
    ///
    /// The same as [`Self::check`].
    pub fn edit(&self, message: &str) -> Result<String> {
        let edits = varco_contract::merge(self.check(&Event::input(message))?.edits);
        Ok(varco_contract::splice(message, &edits, |_, _| {}))
    }

    /// Returns the policy's default layers.
    pub fn layers(&self) -> &[Layer] {
        &self.setup.layers
    }

    /// Gives the tool of `event` the name of the trigger that it fires, as the host does.
    fn apply_trigger_name(&self, mut event: Event) -> Event {
        let trigger_names = self.setup.triggers.iter().filter_map(|trigger| match trigger {
            Trigger::Tool(name) => Some(name.as_str()),
            Trigger::Matches(_) | Trigger::LargerThan(_) => None,
        });
        if let Some(tool) = &mut event.tool
            && let Some(name) = tool.select_name(trigger_names)
        {
            tool.name = name.into();
        }
        event
    }

    fn is_triggered(&self, event: &Event) -> bool {
        self.setup.triggers.is_empty()
            || self.setup.triggers.iter().any(|trigger| match trigger {
                Trigger::Matches(patterns) => !patterns.find(event).is_empty(),
                Trigger::LargerThan(bytes) => event.bytes > *bytes,
                Trigger::Tool(name) => event.tool.as_ref().is_some_and(|tool| tool.has_name(name)),
            })
    }
}
