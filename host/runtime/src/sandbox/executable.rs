//! The machine code and the snapshot of a program. A stock policy's are loaded on first use, and
//! its baseline code is replaced with optimized code once it is hot.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use varco_matcher::Matcher;
use wasmtime::component::{Component, ComponentExportIndex};

use super::bindings::{GuardrailPre, find_check_export};
use super::code_cache::{Artifact, ArtifactKind};
use super::compilers::Compilers;
use super::component::PolicyFile;
use super::configure::{Configuration, GuestLoader};
use super::instance_state::InstanceState;
use super::manifest::Manifest;
use super::tier::{Tier, TierKind};
use crate::capabilities::ModelOpener;
use crate::digest::Digest;
use crate::failure::{Failure, FailureKind};
use crate::limits::KIB;

/// Baseline code is optimized after this much work: 16 small checks, or one large one.
const HOT_WORK_BYTES: usize = 256 * KIB;
/// The work that an instance counts as, in addition to the size of its event.
const INSTANCE_WORK_BYTES: usize = 16 * KIB;

/// A file's code, linked to the host and to a snapshot.
pub struct Executable {
    pub linked_component: GuardrailPre<InstanceState>,
    pub check_export: ComponentExportIndex,
    pub tier: Arc<Tier>,
    /// Keeps the component in the tier's cache, for loads of the same file with other settings.
    _code: Arc<Component>,
}

/// The inputs from which an executable is built.
pub struct ProgramSource {
    pub compilers: Arc<Compilers>,
    pub file: Arc<PolicyFile>,
    pub settings: String,
    /// The key of the snapshot in the code cache.
    pub key: Digest,
}

pub struct LoadedExecutable {
    pub executable: Executable,
    pub manifest: Manifest,
    /// `None` if the snapshot was cached, so that `configure` did not run.
    pub matchers: Option<Vec<Matcher>>,
}

impl ProgramSource {
    /// Loads the executable for the tier that can provide it soonest. Blocks the thread.
    pub fn load_executable(&self, open_model: Option<&ModelOpener>) -> Result<LoadedExecutable> {
        self.compilers.run_on_first_tier(&self.file, |tier| {
            // A policy that opens a model fails on the baseline tier. Its `configure` is too slow
            // to run twice.
            self.load_on_tier(tier, open_model.filter(|_| tier.kind == TierKind::Optimizing))
        })
    }

    fn load_on_tier(
        &self,
        tier: &Arc<Tier>,
        open_model: Option<&ModelOpener>,
    ) -> Result<LoadedExecutable> {
        let code = tier.load_code(&self.file)?;
        let cache = tier.code_cache.as_ref();
        let cached = cache.and_then(|cache| cache.get(&self.key, ArtifactKind::State));
        let (manifest, snapshot, matchers) = match cached {
            Some((manifest, Artifact::State(snapshot))) => (manifest, snapshot, None),
            _ => {
                let loader = GuestLoader::new(&self.compilers, tier, &self.file)?;
                let Configuration { manifest, snapshot, matchers } =
                    loader.configure(&self.settings, open_model)?;
                if let Some(cache) = cache {
                    cache.put(&self.key, &manifest, Some(Artifact::State(snapshot.clone())));
                }
                (manifest, snapshot, Some(matchers))
            }
        };
        let linked_component = tier.linked_engine.link_component(&code, &snapshot)?;
        let check_export = find_check_export(&code).context("the component exports no `check`")?;
        let executable =
            Executable { linked_component, check_export, tier: tier.clone(), _code: code };
        Ok(LoadedExecutable { executable, manifest, matchers })
    }
}

/// The current executable of a program. One that opens local models is optimized from the start.
pub struct ExecutableSlot {
    current: ArcSwapOption<Executable>,
    /// `None` once `current` is optimized. It is locked during a load.
    source: Mutex<Option<ProgramSource>>,
    baseline_work_bytes: AtomicUsize,
}

impl Executable {
    pub fn is_baseline(&self) -> bool {
        self.tier.kind == TierKind::Baseline
    }
}

impl ExecutableSlot {
    /// Without `executable`, the first instance loads one from `source`.
    pub fn new(source: ProgramSource, executable: Option<Executable>) -> Self {
        Self {
            source: Mutex::new(
                executable.as_ref().is_none_or(Executable::is_baseline).then_some(source),
            ),
            current: ArcSwapOption::from_pointee(executable),
            baseline_work_bytes: AtomicUsize::new(0),
        }
    }

    /// Returns the executable for one instance, which checks an event of `event_bytes` bytes.
    pub async fn get_executable(
        self: &Arc<Self>,
        event_bytes: usize,
    ) -> Result<Arc<Executable>, Failure> {
        let executable = match self.current.load_full() {
            Some(executable) => executable,
            None => Box::pin(self.wait_for_tier(TierKind::Baseline)).await?,
        };
        if executable.is_baseline() {
            let work_bytes = INSTANCE_WORK_BYTES.saturating_add(event_bytes);
            let earlier_bytes = self.baseline_work_bytes.fetch_add(work_bytes, Ordering::Relaxed);
            if HOT_WORK_BYTES.checked_sub(earlier_bytes).is_some_and(|left| left < work_bytes) {
                self.spawn_optimization();
            }
        }
        Ok(executable)
    }

    /// Waits until the current executable is of `min_tier` or a faster one, and returns it.
    pub async fn wait_for_tier(
        self: &Arc<Self>,
        min_tier: TierKind,
    ) -> Result<Arc<Executable>, Failure> {
        let slot = self.clone();
        let result = tokio::task::spawn_blocking(move || slot.load_for_tier(min_tier)).await;
        result.map_err(anyhow::Error::from).flatten().map_err(|error| {
            FailureKind::Trap.with_detail(format!("cannot load the policy's code: {error:#}"))
        })
    }

    /// The runtime's shutdown waits for the task, so that a short-lived program caches the code too.
    fn spawn_optimization(self: &Arc<Self>) {
        let slot = self.clone();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = slot.load_for_tier(TierKind::Optimizing) {
                tracing::warn!(
                    "cannot optimize a policy, so it keeps its baseline code: {error:#}"
                );
            }
        });
    }

    fn load_for_tier(&self, min_tier: TierKind) -> Result<Arc<Executable>> {
        let mut locked_source = self.source.lock();
        let current = self.current.load_full();
        if let Some(executable) = current.filter(|executable| executable.tier.kind >= min_tier) {
            return Ok(executable);
        }
        let source = locked_source.as_ref().context("the program has no source")?;
        let LoadedExecutable { executable, .. } = match min_tier {
            TierKind::Baseline => source.load_executable(None)?,
            TierKind::Optimizing => source.load_on_tier(&source.compilers.optimizing_tier, None)?,
        };
        if !executable.is_baseline() {
            *locked_source = None;
        }
        let executable = Arc::new(executable);
        self.current.store(Some(executable.clone()));
        Ok(executable)
    }
}
