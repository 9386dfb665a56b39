//! Runs one check of a WebAssembly policy.

use std::sync::Arc;

use anyhow::ensure;
use tokio::sync::{Semaphore, SemaphorePermit};
use varco_contract::{Event, Verdict};
use varco_matcher::StreamMatcher;
use wasmtime::Store;

use super::bindings::types;
use super::component::PolicyFile;
use super::cpu_limiter::CpuTimeLimiter;
use super::decode_cache::DecodeCache;
use super::engine::Engine;
use super::executable::Executable;
use super::instance_state::{CheckInput, InstanceState, Phase, create_store};
use super::manifest::Manifest;
use super::prepare::load_program;
use super::program::{Program, TriggerResult};
use super::tier::TierKind;
use super::verdict_cache::{VerdictCache, VerdictCacheKey};
use crate::box_future::BoxFuture;
use crate::capabilities::{CapabilityContext, Fetch, ModelOpener, OpenedModel, PolicyMemory};
use crate::failure::{Failure, FailureKind};
use crate::limits::{InstanceLimits, MIB, PolicyLimits, QUEUE_TIMEOUT};
use crate::validation::validate_string_lengths;

/// Whether a check uses the verdict cache.
#[derive(Clone, Copy)]
pub enum CacheMode<'a> {
    Disabled,
    /// The policy's only inputs are the event, models, and this memory from earlier turns.
    Enabled(Option<&'a PolicyMemory>),
    /// The policy's memory is in the store, so only a check that does not access it is cached.
    Stateless,
}

/// The result of running a check in one instance.
enum CheckResult {
    Done {
        verdict: Verdict,
        is_deterministic: bool,
        has_accessed_memory: bool,
    },
    /// The check must run again after this request has completed.
    Suspended(Box<Fetch>),
    Failed(Failure),
}

/// A program with the limits and the verdict cache of one entry of a chain.
pub struct SandboxedPolicy {
    engine: Engine,
    program: Arc<Program>,
    /// `None` if the policy opened no model.
    local_models: Option<Arc<[OpenedModel]>>,
    limits: PolicyLimits,
    /// A quarter of the engine's slots, so that a policy in an infinite loop cannot occupy them
    /// all.
    instance_quota: Semaphore,
    verdict_cache: VerdictCache,
    /// Set by `varco policy test`, to verify that triggers change no verdict.
    pub ignores_triggers: bool,
}

impl SandboxedPolicy {
    /// Configures `file` with the JSON `settings`. Blocks the thread while it compiles.
    pub fn load(
        engine: &Engine,
        file: &Arc<PolicyFile>,
        settings: &str,
        limits: PolicyLimits,
        open_model: &ModelOpener,
    ) -> anyhow::Result<Self> {
        let (program, local_models) = load_program(engine, file, settings, open_model)?;
        ensure!(
            limits.memory_bytes.is_none_or(|limit| limit > program.manifest.snapshot_bytes),
            "the configured policy uses {} MB before its first check; raise `memory_mb`",
            program.manifest.snapshot_bytes.div_ceil(MIB)
        );
        Ok(Self {
            engine: engine.clone(),
            program,
            local_models: (!local_models.is_empty()).then(|| local_models.into()),
            limits,
            instance_quota: Semaphore::new(engine.0.max_instances.div_ceil(4)),
            verdict_cache: VerdictCache::default(),
            ignores_triggers: false,
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.program.manifest
    }

    pub fn local_models(&self) -> &[OpenedModel] {
        self.local_models.as_deref().unwrap_or_default()
    }

    /// Returns `None` if the policy does not stream, or its streaming patterns are invalid.
    pub async fn get_stream_matcher(&self) -> Option<Arc<StreamMatcher>> {
        let compile_matcher = async || {
            let program = self.program.clone();
            tokio::task::spawn_blocking(move || program.compile_stream_matcher()).await.ok()?
        };
        self.program.stream_matcher.get_or_init(compile_matcher).await.clone()
    }

    /// Loads what every check needs: the matchers, and the code unless a trigger may skip it. A check
    /// repeats a load that fails here, and reports the error.
    pub async fn preload_program(&self) {
        _ = self.program.get_matchers().await;
        if self.program.manifest.triggers.is_empty() {
            _ = self.program.executable.wait_for_tier(TierKind::Baseline).await;
        }
    }

    /// Returns the verdict, or `None` if no trigger fired. Calls `activate_context` before each
    /// instance.
    pub async fn check_event(
        &self,
        event: &Arc<Event>,
        decode_cache: &DecodeCache,
        cache_mode: CacheMode<'_>,
        mut activate_context: impl FnMut() -> Arc<CapabilityContext>,
    ) -> Result<Option<Verdict>, Failure> {
        let limits = self.limits.resolve_for_event(event, self.program.manifest.snapshot_bytes);
        let matchers = self.program.get_matchers().await?;
        // Decoding does not count towards the CPU time limit, since all policies share the result.
        let decoded = (!matchers.is_empty()).then(|| decode_cache.get_or_decode(event));
        let mut limiter = CpuTimeLimiter::new(limits.cpu_time);
        let mut trigger_matches = match limiter
            .run_limited(self.program.evaluate_triggers(matchers, event, decoded.map(Arc::as_ref)))
            .await?
        {
            TriggerResult::Fired(matches) => matches,
            TriggerResult::NotFired if self.ignores_triggers => None,
            TriggerResult::NotFired => return Ok(None),
        };

        let cache_key = match cache_mode {
            CacheMode::Enabled(memory) => Some(VerdictCacheKey::new(event, memory)),
            CacheMode::Stateless => Some(VerdictCacheKey::new(event, None).into_stateless()),
            CacheMode::Disabled => None,
        };
        if let Some(key) = &cache_key
            && let Some((verdict, memory)) = self.verdict_cache.get(key)
        {
            if let Some(memory) = memory {
                activate_context().stage_interaction_memory(memory);
            }
            return Ok(Some(verdict));
        }

        let mut executable = self.program.executable.get_executable(event.bytes).await?;
        loop {
            let context = activate_context();
            let input = CheckInput {
                matchers: matchers.clone(),
                local_models: self.local_models.clone(),
                event: event.clone(),
                decoded: decoded.cloned(),
                context: context.clone(),
                trigger_matches: trigger_matches.take(),
            };
            let instance = self.run_instance(&executable, event, input, limits, &mut limiter);
            let fetch = match instance.await {
                CheckResult::Done { verdict, is_deterministic, has_accessed_memory } => {
                    let has_hidden_input =
                        has_accessed_memory && matches!(cache_mode, CacheMode::Stateless);
                    if is_deterministic
                        && !has_hidden_input
                        && let Some(key) = &cache_key
                    {
                        context.inspect_interaction_memory(|memory| {
                            self.verdict_cache.insert(key, verdict.clone(), memory);
                        });
                    }
                    return Ok(Some(verdict));
                }
                CheckResult::Suspended(fetch) => fetch,
                // Baseline code needs more time and stack, which must not change the verdict.
                CheckResult::Failed(Failure {
                    kind: FailureKind::Timeout | FailureKind::Stack,
                    ..
                }) if executable.is_baseline() => {
                    let slot = &self.program.executable;
                    executable = Box::pin(slot.wait_for_tier(TierKind::Optimizing)).await?;
                    limiter = CpuTimeLimiter::new(limits.cpu_time);
                    continue;
                }
                CheckResult::Failed(failure) => return Err(failure),
            };
            context.fetch_response(*fetch).await;
        }
    }

    fn run_instance<'a>(
        &'a self,
        executable: &'a Executable,
        event: &'a Event,
        input: CheckInput,
        limits: InstanceLimits,
        limiter: &'a mut CpuTimeLimiter,
    ) -> BoxFuture<'a, CheckResult> {
        Box::pin(async move {
            let tier = &executable.tier;
            // Declared before `store`, so that the permits are released only after its instance is
            // dropped.
            let _permits = match self.acquire_permits().await {
                Ok(permits) => permits,
                Err(failure) => return CheckResult::Failed(failure),
            };
            let _ticker_guard = tier.ticker.acquire_guard();
            let mut store = create_store(&tier.linked_engine.engine, Phase::Check(input), limits);
            let guest_event = self.program.convert_event(event);
            let result = limiter.run_limited(call_check(executable, &mut store, guest_event)).await;
            let state = store.data_mut();
            let result = state.attach_output(result);
            if let Some(fetch) = state.pending_fetch.take() {
                return CheckResult::Suspended(fetch);
            }
            match result {
                Ok(verdict) => CheckResult::Done {
                    verdict,
                    is_deterministic: state.is_deterministic(),
                    has_accessed_memory: state.has_accessed_memory,
                },
                Err(failure) => CheckResult::Failed(failure),
            }
        })
    }

    async fn acquire_permits(&self) -> Result<[SemaphorePermit<'_>; 2], Failure> {
        let quota_permit = acquire_permit(&self.instance_quota).await?;
        let slot_permit = acquire_permit(&self.engine.0.instance_slots).await?;
        Ok([quota_permit, slot_permit])
    }
}

async fn call_check(
    executable: &Executable,
    store: &mut Store<InstanceState>,
    event: types::Event,
) -> Result<Verdict, Failure> {
    // The generated bindings would check the types of all three exports for each instance.
    let instance =
        executable.linked_component.instance_pre().instantiate_async(&mut *store).await?;
    let check = instance.get_typed_func(&mut *store, executable.check_export)?;
    let (result,): (Result<types::Verdict, String>,) = check.call_async(store, (event,)).await?;
    match result {
        Ok(verdict) => Ok(verdict.into()),
        Err(message) => {
            validate_string_lengths([&message])?;
            Err(FailureKind::Reported.with_detail(message))
        }
    }
}

async fn acquire_permit(semaphore: &Semaphore) -> Result<SemaphorePermit<'_>, Failure> {
    if let Ok(permit) = semaphore.try_acquire() {
        return Ok(permit);
    }
    if let Ok(Ok(permit)) = tokio::time::timeout(QUEUE_TIMEOUT, semaphore.acquire()).await {
        return Ok(permit);
    }
    let detail = format!("no instance slot was available within {} s", QUEUE_TIMEOUT.as_secs());
    Err(FailureKind::Overload.with_detail(detail))
}
