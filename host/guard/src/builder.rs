//! The constructors of [`Guard`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use futures_lite::FutureExt;
use serde_json::Value;
use varco_contract::{Event, Layer, Question, Verdict};
use varco_runtime::{
    Classifier, Description, Engine, FactConfig, FactSource, LoadContext, LoadError,
    LocalModelProvider, LocalModelSpec, MockCapabilities, ModelConfig, PolicyRegistry, Source,
};

use crate::approvals::create_lazy_provider;
use crate::config::{Purpose, StoreConfig};
use crate::control::{Channel, Control, Delivery};
use crate::extension::{ConfigExtension, DynExtension};
use crate::guard::Guard;
use crate::loader::{ConfigLoader, LoadScope, LoaderOptions};
use crate::outbox::ChannelConfig;
use crate::stock::STOCK_CATALOG;
use crate::store::Storage;
use crate::types::notice::Topic;

/// The output token count that budgets assume for a classifier closure, which reports no usage.
const CLASSIFIER_MAX_TOKENS: u32 = 256;

impl Guard {
    /// Loads the `varco.toml` at `path`, and reloads it when it or a policy file changes.
    ///
    /// # Errors
    ///
    /// Returns an error of [`GuardBuilder::load`].
    pub async fn from_file(path: impl Into<PathBuf>) -> Result<Self, LoadError> {
        Self::builder().load(Source::file(path)).await
    }

    /// Creates a builder, to add a database, channels, closures or a custom engine, or to load an
    /// in-memory source.
    pub fn builder() -> GuardBuilder {
        let options = LoaderOptions { catalog: STOCK_CATALOG.clone(), ..LoaderOptions::default() };
        GuardBuilder { engine: None, options }
    }
}

/// Configures and loads guards. One builder can load any number of them.
///
/// # Examples
///
/// ```no_run
/// use varco::notices::Topic;
/// use varco::{Guard, LoadError, Source};
///
/// # async fn load_guard() -> Result<Guard, LoadError> {
/// Guard::builder()
///     .fact("plan", |_event| async { Ok("premium".into()) })
///     .channel("log", [Topic::Approvals], |delivery| async move {
///         println!("notice {}", delivery.id);
///         Ok(())
///     })
///     .load(Source::file("varco.toml"))
///     .await
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct GuardBuilder {
    engine: Option<Engine>,
    options: LoaderOptions,
}

impl GuardBuilder {
    /// Uses `engine` instead of the process-wide default engine.
    pub fn engine(mut self, engine: &Engine) -> Self {
        self.engine = Some(engine.clone());
        self
    }

    /// Adds the closure `policy` to the chain, at the position of `use = "<name>"` or else last.
    ///
    /// The closure is trusted code with no sandbox and no timeout, so it must not block. An error
    /// or a panic is a policy failure, to which `on_error` applies.
    pub fn closure(
        self,
        name: &str,
        layers: impl Into<Vec<Layer>>,
        policy: impl Fn(&Event) -> Result<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.async_closure(name, layers, move |event| std::future::ready(policy(&event)))
    }

    /// Like [`Self::closure`], for a `policy` that awaits I/O. It must apply its own timeout.
    pub fn async_closure<Check>(
        mut self,
        name: &str,
        layers: impl Into<Vec<Layer>>,
        policy: impl Fn(Arc<Event>) -> Check + Send + Sync + 'static,
    ) -> Self
    where
        Check: Future<Output = Result<Verdict>> + Send + 'static,
    {
        self.options.catalog.add_closure(name, layers.into(), move |event| policy(event).boxed());
        self
    }

    /// Calls `fetch` when a policy requests the fact `name` and the event lacks it. The timeout is
    /// the `timeout_ms` of `[facts.<name>]`, or 2 s by default.
    pub fn fact<Fetch>(
        mut self,
        name: &str,
        fetch: impl Fn(Arc<Event>) -> Fetch + Send + Sync + 'static,
    ) -> Self
    where
        Fetch: Future<Output = Result<Value>> + Send + 'static,
    {
        let source = move |event| {
            let future = fetch(event);
            async move { future.await.map(Some) }.boxed()
        };
        self.options.catalog.facts.insert(name.into(), Arc::new(source));
        self
    }

    /// Enables HTTP and SQL fact sources. Pass `varco_facts::connect`.
    pub fn fact_sources(mut self, connect: fn(&FactConfig, &Path) -> Result<FactSource>) -> Self {
        self.options.catalog.connect_fact = Some(connect);
        self
    }

    /// Adds a model that policies such as `judge` can call. The first one added is their default.
    pub fn classifier<Answer>(
        mut self,
        name: &str,
        classify: impl Fn(Question) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Result<String>> + Send + 'static,
    {
        self.options.catalog.classifiers.push(Classifier {
            name: name.into(),
            max_tokens: CLASSIFIER_MAX_TOKENS,
            ask: Arc::new(move |question, _max_tokens| {
                let future = classify(question);
                async move { Ok((future.await?, None)) }.boxed()
            }),
        });
        self
    }

    /// Lets policies call the models of the `[[model]]` tables. Pass `varco_agent::classifier`.
    pub fn models(mut self, connect: fn(&ModelConfig) -> Result<Classifier>) -> Self {
        self.options.catalog.connect_model = Some(connect);
        self
    }

    /// Lets policies run local models, which `provider` loads.
    pub fn local_models(mut self, provider: impl LocalModelProvider + 'static) -> Self {
        self.options.catalog.local_models = Some(Arc::new(provider));
        self
    }

    /// Enables `use = "oci://…"`. Pass a `varco_registry::PolicyCache`.
    pub fn registry(mut self, registry: impl PolicyRegistry + 'static) -> Self {
        self.options.catalog.registry = Some(Arc::new(registry));
        self
    }

    /// Replaces the system clock with `get_time`, for counters, dates, approvals and budgets.
    pub fn clock(mut self, get_time: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.options.clock = Some(Arc::new(get_time));
        self
    }

    /// Enables the `[store]` table. Pass `varco_store::connect`. State is in memory without this,
    /// and for an in-memory source that has no `[store]` table.
    pub fn stores(mut self, connect: fn(&StoreConfig, &Path) -> Result<Storage>) -> Self {
        self.options.connect_store = Some(connect);
        self
    }

    /// Uses `storage`, and ignores the `[store]` table.
    pub fn store(mut self, storage: Storage) -> Self {
        self.options.storage = Some(storage);
        self
    }

    /// Enables the `[[channel]]` tables. Pass `varco_channels::connect`.
    pub fn channels(mut self, connect: fn(&ChannelConfig) -> Result<Channel>) -> Self {
        self.options.connect_channel = Some(connect);
        self
    }

    /// Delivers the notices on `topics` to the closure `send`. A delivery that fails is retried.
    pub fn channel<Sending>(
        mut self,
        name: &str,
        topics: impl Into<Vec<Topic>>,
        send: impl Fn(Delivery) -> Sending + Send + Sync + 'static,
    ) -> Self
    where
        Sending: Future<Output = Result<()>> + Send + 'static,
    {
        let channel = Arc::new(move |delivery| {
            let future = send(delivery);
            async move { future.await.map(|()| None) }.boxed()
        });
        self.options.channels.push((ChannelConfig::from_topics(name, topics.into()), channel));
        self
    }

    /// Replaces counters, memory and models with `mocks`, for policy tests.
    #[doc(hidden)]
    pub fn mock_capabilities(mut self, mocks: MockCapabilities) -> Self {
        self.options.catalog.mock_capabilities = Some(mocks);
        self.purpose(Purpose::DryRun)
    }

    /// Sets the operating mode. The default is [`Purpose::Service`].
    pub fn purpose(mut self, purpose: Purpose) -> Self {
        self.options.purpose = purpose;
        self
    }

    /// Sets whether each load runs the configuration's `cases`. By default, only a guard with
    /// [`Purpose::Service`] does.
    pub fn run_cases(mut self, runs_cases: bool) -> Self {
        self.options.runs_cases = Some(runs_cases);
        self
    }

    /// Adds an extension, which is built inside each load. It replaces an earlier extension that
    /// has the same `Tables` type.
    pub fn extension(mut self, extension: impl ConfigExtension) -> Self {
        let extensions = &mut self.options.extensions;
        extensions.retain(|earlier| earlier.tables_type_id() != extension.tables_type_id());
        extensions.push(Arc::new(extension));
        self
    }

    /// Generates a JSON Schema for `varco.toml`, with the tables of this builder's extensions and
    /// the settings of `policies`. Each policy is paired with its name in `use`.
    pub fn generate_config_schema<'a>(
        &self,
        policies: impl IntoIterator<Item = (&'a str, &'a Description)>,
    ) -> Value {
        crate::schema::generate_config_schema(&self.options.extensions, policies)
    }

    /// Loads `source`, and compiles and validates all of its policies.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is unreadable or invalid, if a policy, channel or extension
    /// fails to load, if one of its `cases` fails, or if the store is unusable. A temporarily
    /// unavailable store is not an error.
    pub async fn load(&self, source: Source) -> Result<Guard, LoadError> {
        let loader = ConfigLoader::new(self.options.clone());
        Guard::load_source(self.engine.clone(), source, loader).await
    }

    /// Lists the local models that `source` declares or that its policies open, sorted by name. It
    /// needs no model, store or credential.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is unreadable or invalid, or a policy fails before it opens a
    /// model.
    pub async fn list_local_models(
        &self,
        source: Source,
    ) -> Result<Vec<LocalModelSpec>, LoadError> {
        let catalog = self.options.catalog.clone();
        let list_models = move |context: &mut LoadContext| context.list_local_models(&catalog);
        varco_runtime::load_once(self.engine.clone(), source, list_models).await
    }

    /// Loads only the operator API of `source`. The policies are loaded only to evaluate an
    /// approver's edit. If a channel cannot be connected, for example because its secret is unset,
    /// its notices stay in the outbox for another process.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is unreadable or invalid, or if the store is unusable.
    pub async fn control(&self, source: Source) -> Result<Control, LoadError> {
        let source_name = source.name();
        let loader = ConfigLoader::new(self.options.clone());
        let load_control =
            move |context: &mut LoadContext| loader.load_control(context, LoadScope::ControlOnly);
        let control =
            varco_runtime::load_once(self.engine.clone(), source.clone(), load_control).await?;
        control.set_policy_provider(create_lazy_provider(
            self.engine.clone(),
            source,
            self.options.catalog.clone(),
            control.services().store.clone(),
        ));
        control.verify_store(&source_name).await?;
        Ok(control)
    }
}
