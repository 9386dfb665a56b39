//! Runs a policy's `describe` and `configure`. These functions block the thread.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures_lite::future::block_on;
use tokio::task::coop::unconstrained;
use varco_contract::Streaming;
use varco_matcher::Matcher;
use wasmtime::component::{Component, Instance};
use wasmtime::{Module, Store};

use super::bindings::{self, Guardrail};
use super::compilers::Compilers;
use super::component::PolicyFile;
use super::cpu_limiter::CpuTimeLimiter;
use super::error::{InvalidSettings, convert_load_failure};
use super::instance_state::{InstanceState, LoadState, Phase, create_store, get_matcher};
use super::manifest::{Manifest, ModelDependency, Trigger};
use super::snapshot::{ComponentLayout, WASM_PAGE_BYTES, run_initializers, take_snapshot};
use super::tier::Tier;
use crate::capabilities::{ModelOpener, OpenedModel};
use crate::failure::Failure;
use crate::limits::InstanceLimits;
use crate::validation::validate_string_lengths;

/// The results of `configure`.
pub struct Configuration {
    pub manifest: Manifest,
    pub snapshot: Module,
    pub matchers: Vec<Matcher>,
}

/// Creates unconfigured instances of one file.
pub struct GuestLoader<'a> {
    compilers: &'a Compilers,
    tier: &'a Tier,
    code: Arc<Component>,
    layout: ComponentLayout<'a>,
}

impl<'a> GuestLoader<'a> {
    pub fn new(compilers: &'a Compilers, tier: &'a Tier, file: &'a PolicyFile) -> Result<Self> {
        Ok(Self { compilers, tier, code: tier.load_code(file)?, layout: tier.parse_layout(file)? })
    }

    /// Runs `configure` with the JSON `settings`, and takes a snapshot.
    pub fn configure(
        &self,
        settings: &str,
        open_model: Option<&ModelOpener>,
    ) -> Result<Configuration> {
        let (configured, state) = self.run_guest(open_model, async |store, instance| {
            Ok(match configure_policy(store, instance, settings).await? {
                Ok(manifest) => Ok((manifest, take_snapshot(&self.layout, store, instance).await?)),
                Err(invalid_settings) => Err(invalid_settings),
            })
        })?;
        let (mut manifest, snapshot_wasm) = configured?;
        ensure!(
            !state.wasi.is_some_and(|wasi| wasi.has_open_handles()),
            "`configure` printed, or opened another WASI handle, and handles do not survive a \
         snapshot; use the `log` capability instead"
        );
        let Phase::Load(LoadState { sources, matchers, local_models, .. }) = state.phase else {
            bail!("the instance is no longer in its load phase");
        };
        for trigger in &manifest.triggers {
            if let Trigger::Matches(set_id) = trigger {
                get_matcher(&matchers, *set_id)?;
            }
        }
        manifest.patterns = sources;
        for OpenedModel { name, task, model } in &local_models {
            manifest.local_models.push(ModelDependency {
                name: name.to_string(),
                task: *task,
                fingerprint: model.fingerprint().into(),
            });
        }

        let snapshot = self.tier.compile_snapshot(&snapshot_wasm)?;
        let page_count = snapshot.resources_required().max_initial_memory_size.unwrap_or(0);
        manifest.snapshot_bytes = usize::try_from(page_count)?.saturating_mul(WASM_PAGE_BYTES);
        Ok(Configuration { manifest, snapshot, matchers })
    }

    /// Runs `guest_calls` on a new instance, under the limits of a load. Returns their result and
    /// the store's data.
    fn run_guest<T>(
        &self,
        open_model: Option<&ModelOpener>,
        guest_calls: impl AsyncFnOnce(&mut Store<InstanceState>, Instance) -> Result<T, Failure>,
    ) -> Result<(T, InstanceState)> {
        let Self { compilers, tier, code, layout } = self;
        let initial_state = tier.compile_state(&layout.encode_initial_state())?;
        let linked = tier.linked_engine.link_component(code, &initial_state)?;
        // A task's cooperative budget is never refilled while its thread is blocked.
        let _permit = block_on(unconstrained(compilers.load_slots.acquire()))?;
        let _ticker_guard = tier.ticker.acquire_guard();
        let phase =
            Phase::Load(LoadState { open_model: open_model.cloned(), ..LoadState::default() });
        let mut store = create_store(&tier.linked_engine.engine, phase, InstanceLimits::LOAD);
        let result =
            block_on(CpuTimeLimiter::new(InstanceLimits::LOAD.cpu_time).run_limited(async {
                let instance = linked.instance_pre().instantiate_async(&mut store).await?;
                run_initializers(layout, &mut store, instance).await?;
                guest_calls(&mut store, instance).await
            }));
        let state = store.into_data();
        Ok((state.attach_output(result).map_err(convert_load_failure)?, state))
    }
}

/// Returns the result of the file's `describe`.
pub fn describe_file(compilers: &Compilers, file: &PolicyFile) -> Result<bindings::Description> {
    let loader = GuestLoader::new(compilers, &compilers.optimizing_tier, file)?;
    let (description, _) = loader.run_guest(None, async |store, instance| {
        let exports = Guardrail::new(&mut *store, &instance)?;
        describe_policy(store, &exports).await
    })?;
    Ok(description)
}

/// Runs the file's `configure`, and discards the instance without a snapshot.
pub fn run_configure(
    compilers: &Compilers,
    file: &PolicyFile,
    settings: &str,
    open_model: &ModelOpener,
) -> Result<()> {
    compilers.run_on_first_tier(file, |tier| {
        let loader = GuestLoader::new(compilers, tier, file)?;
        let (configured, _) = loader.run_guest(Some(open_model), async |store, instance| {
            configure_policy(store, instance, settings).await
        })?;
        configured?;
        Ok(())
    })
}

async fn describe_policy(
    store: &mut Store<InstanceState>,
    exports: &Guardrail,
) -> Result<bindings::Description, Failure> {
    let description = exports.varco_policy_policy().call_describe(store).await?;
    validate_string_lengths([&description.name, &description.version, &description.summary])?;
    Ok(description)
}

/// The outer error is a trap or an exceeded limit. The inner error is returned by `configure`.
async fn configure_policy(
    store: &mut Store<InstanceState>,
    instance: Instance,
    settings: &str,
) -> Result<Result<Manifest, InvalidSettings>, Failure> {
    let exports = Guardrail::new(&mut *store, &instance)?;
    let description = describe_policy(store, &exports).await?;
    let setup = match exports.varco_policy_policy().call_configure(store, &settings.into()).await? {
        Ok(setup) => setup,
        Err(message) => {
            return Ok(Err(InvalidSettings { message, schema: description.settings_schema }));
        }
    };
    let triggers = setup.triggers.into_iter().map(|trigger| match trigger {
        bindings::Trigger::Matches(set_id) => Trigger::Matches(set_id),
        bindings::Trigger::LargerThan(bytes) => Trigger::LargerThan(bytes),
        bindings::Trigger::Tool(name) => Trigger::Tool(name),
    });
    let manifest = Manifest {
        name: description.name,
        version: description.version,
        summary: description.summary,
        settings_schema: description.settings_schema,
        layers: description.layers.into_iter().map(Into::into).collect(),
        default_layers: setup.layers.into_iter().map(Into::into).collect(),
        models: setup.models,
        streaming: setup.streaming.map(|streaming| Streaming {
            reach: streaming.reach.into_iter().map(Into::into).collect(),
            stand_ins: streaming.stand_ins,
            replacements: streaming.replacements,
        }),
        pseudonymizes: setup.pseudonymizes,
        may_run_beside_model: setup.may_run_beside_model,
        triggers: triggers.collect(),
        patterns: Vec::new(),
        local_models: Vec::new(),
        snapshot_bytes: 0,
    };
    Ok(Ok(manifest))
}
