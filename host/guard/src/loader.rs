//! Builds each version of a guard's configuration.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use futures_lite::future::block_on;
use tokio::runtime::Handle;
use varco_runtime::store::Clock;
use varco_runtime::{Catalog, LoadContext, LoadError, Loader, RuntimeTables, list_top_level_keys};

use crate::approvals::create_loaded_provider;
use crate::audit::{AuditLog, Redactor};
use crate::case_gate::CaseGate;
use crate::config::{GuardTables, OPTIONAL_CRATE_KEYS, Purpose, StoreConfig};
use crate::control::{Channel, Control};
use crate::extension::DynExtension;
use crate::loaded_config::LoadedConfig;
use crate::outbox::ChannelConfig;
use crate::services::{GuardResources, Services};
use crate::store::Storage;
use crate::types::notice::Topic;
use crate::types::record::StoredText;

/// The inputs of a load that come from the embedding program, not from `varco.toml`.
#[derive(Clone, Default)]
pub(crate) struct LoaderOptions {
    pub catalog: Catalog,
    pub clock: Option<Clock>,
    pub storage: Option<Storage>,
    pub connect_store: Option<fn(&StoreConfig, &Path) -> Result<Storage>>,
    pub channels: Vec<(ChannelConfig, Channel)>,
    pub connect_channel: Option<fn(&ChannelConfig) -> Result<Channel>>,
    pub purpose: Purpose,
    /// Overrides the default of `purpose`.
    pub runs_cases: Option<bool>,
    pub extensions: Vec<Arc<dyn DynExtension>>,
}

/// The parts of a configuration that a load validates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoadScope {
    /// Everything that evaluating events requires.
    Guard,
    /// Only the operator API. A channel that cannot be connected is not an error.
    ControlOnly,
}

/// Builds each version of one guard.
pub(crate) struct ConfigLoader {
    options: LoaderOptions,
    runtime: Handle,
    /// The `[store]` table of the first version, and the resources that were created from it.
    resources: OnceLock<(StoreConfig, GuardResources)>,
}

impl Loader for ConfigLoader {
    type Config = LoadedConfig;
    type Candidate = (LoadedConfig, Option<CaseGate>);

    fn load(&self, context: &mut LoadContext) -> Result<Self::Candidate, LoadError> {
        let control = self.load_control(context, LoadScope::Guard)?;
        let services = control.services();
        if services.purpose == Purpose::OneOff && services.audit.is_recording() {
            self.preload_audit(&services.audit);
        }
        let case_gate = self.create_case_gate(context)?;
        let policy_set = context.load_policies(&self.options.catalog, &services.store)?;
        let model_names = policy_set.models.iter().map(|model| model.name.as_str());
        for name in model_names.chain(policy_set.classifier_names()) {
            services
                .budget
                .get_price(name)
                .map_err(|error| context.document().create_error(error))?;
        }
        Ok((LoadedConfig::new(policy_set, control), case_gate))
    }

    async fn finish_load(
        &self,
        (mut config, case_gate): Self::Candidate,
        previous: Option<Arc<LoadedConfig>>,
    ) -> Result<LoadedConfig, LoadError> {
        let Some(policy_set) = Arc::get_mut(&mut config.policy_set) else {
            let cause = "the policy set was shared before its policies were named";
            return Err(config.policy_set.config_document().create_error(cause));
        };
        let previous_set = previous.as_ref().map(|previous| &*previous.policy_set);
        policy_set.restore_policy_names(previous_set).await?;
        if let Some(gate) = case_gate {
            config.case_run = Some(gate.run_cases(policy_set, previous.as_deref()).await?);
        }
        let previous_values = previous.as_ref().map(|previous| &previous.extensions);
        for extension in &self.options.extensions {
            let value = extension.build_value(&config.policy_set, previous_values).await?;
            config.extensions.push(value);
        }
        if config.policy_set.has_model_detector() {
            config.services().audit.model_detectors.get_or_init(|| config.policy_set.clone());
        }
        config.control.set_policy_provider(create_loaded_provider(config.policy_set.clone()));
        Ok(config)
    }

    fn on_reload(&self, config: &LoadedConfig) {
        config.save_policy_names();
    }
}

impl ConfigLoader {
    pub fn new(options: LoaderOptions) -> Self {
        Self { options, runtime: Handle::current(), resources: OnceLock::new() }
    }

    /// Builds the store, the channels and the services. It loads no policy.
    pub fn load_control(
        &self,
        context: &LoadContext,
        scope: LoadScope,
    ) -> Result<Control, LoadError> {
        let document = context.document();
        document.reject_unknown_keys(&self.list_known_keys())?;
        let tables = document.deserialize()?;
        self.build_control(context, tables, scope).map_err(|error| document.create_error(error))
    }

    /// Returns `None` if the configuration has no `cases`, or this guard does not run them.
    fn create_case_gate(&self, context: &mut LoadContext) -> Result<Option<CaseGate>, LoadError> {
        if !self.options.runs_cases.unwrap_or(self.options.purpose == Purpose::Service) {
            return Ok(None);
        }
        let tables: GuardTables = context.document().deserialize()?;
        let bundle_cases = match context.document().bundle_document() {
            Some(document) => document.deserialize::<GuardTables>()?.cases,
            None => Vec::new(),
        };
        if tables.cases.is_empty() && bundle_cases.is_empty() {
            return Ok(None);
        }
        let clock = self.options.clock.clone();
        let resources =
            GuardResources::new(Storage::memory(), clock, context.engine().clone(), &self.runtime);
        let gate = CaseGate::load(context, tables, &bundle_cases, &resources);
        gate.map(Some).map_err(|error| context.document().create_error(error))
    }

    /// Prepares the first record's write on other threads, while the policies load. A one-off
    /// program would otherwise wait for each step in turn.
    fn preload_audit(&self, audit: &AuditLog) {
        self.runtime.spawn(audit.backend.open_connection());
        if audit.config().text == StoredText::Redacted {
            let redactor = audit.processor.redactor.clone();
            self.runtime.spawn_blocking(move || block_on(redactor.preload_detectors()));
        }
    }

    fn list_known_keys(&self) -> Vec<&'static str> {
        let mut keys = OPTIONAL_CRATE_KEYS.to_vec();
        keys.extend(list_top_level_keys::<RuntimeTables>());
        keys.extend(list_top_level_keys::<GuardTables>());
        for extension in &self.options.extensions {
            keys.extend(extension.list_keys());
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    fn build_control(
        &self,
        context: &LoadContext,
        mut tables: GuardTables,
        scope: LoadScope,
    ) -> Result<Control> {
        let purpose = self.options.purpose;
        let mut connected_channels = self.options.channels.clone();
        if purpose == Purpose::DryRun {
            tables.prepare_dry_run();
            connected_channels.clear();
        }
        let resources = self.get_or_create_resources(context, &tables.store)?;
        let mut channel_configs: Vec<_> =
            connected_channels.iter().map(|(config, _)| config.clone()).collect();
        for config in std::mem::take(&mut tables.channel) {
            let name = config.name();
            ensure!(
                channel_configs.iter().all(|existing| existing.name() != name),
                "two channels are named `{name}`; give each a distinct `name`"
            );
            match self.connect_channel(&config) {
                Ok(channel) => connected_channels.push((config.clone(), channel)),
                Err(_) if scope == LoadScope::ControlOnly => {}
                Err(error) => return Err(error.context(format!("channel `{name}`"))),
            }
            channel_configs.push(config);
        }
        let services = Services::new(resources, tables, channel_configs, purpose)?;
        if scope == LoadScope::Guard {
            validate_services(&services)?;
        }
        Ok(Control::new(services, connected_channels))
    }

    fn get_or_create_resources(
        &self,
        context: &LoadContext,
        config: &StoreConfig,
    ) -> Result<&GuardResources> {
        if let Some((initial_config, resources)) = self.resources.get() {
            ensure!(
                initial_config == config,
                "[store] cannot be reloaded; restart Varco to apply it"
            );
            return Ok(resources);
        }
        let storage = self.connect_storage(context, config).context("[store]")?;
        let clock = self.options.clock.clone();
        let resources =
            GuardResources::new(storage, clock, context.engine().clone(), &self.runtime);
        let (_, resources) = self.resources.get_or_init(|| (config.clone(), resources));
        Ok(resources)
    }

    fn connect_storage(&self, context: &LoadContext, config: &StoreConfig) -> Result<Storage> {
        if self.options.purpose == Purpose::DryRun {
            return Ok(Storage::memory());
        }
        if let Some(storage) = &self.options.storage {
            return Ok(storage.clone());
        }
        if config.url.as_deref() == Some("memory") {
            return Ok(Storage::memory());
        }
        let is_unconfigured = *config == StoreConfig::default();
        match (self.options.connect_store, context.document().directory()) {
            (None, _) | (_, None) if is_unconfigured => Ok(Storage::memory()),
            (Some(connect), directory) => connect(config, directory.unwrap_or(Path::new(""))),
            (None, _) => {
                bail!("this program has no database connector; see `GuardBuilder::stores`")
            }
        }
    }

    fn connect_channel(&self, config: &ChannelConfig) -> Result<Channel> {
        let Some(connect) = self.options.connect_channel else {
            bail!("this program has no channel connector; see `GuardBuilder::channels`");
        };
        connect(config)
    }
}

fn validate_services(services: &Services) -> Result<()> {
    let audit_config = services.audit.config();
    let requires_redaction = audit_config.enabled && audit_config.text == StoredText::Redacted;
    ensure!(
        !requires_redaction || Redactor::HAS_DETECTORS,
        "the audit log cannot redact personal data without the `stock` feature of the varco crate; \
         enable the feature, or set `text` under [audit] to \"none\" or \"full\""
    );
    ensure!(
        services.budget.report_config.is_none() || services.outbox.has_subscriber(Topic::Reports),
        "[report] is set, and no [[channel]] subscribes to `reports`"
    );
    Ok(())
}
