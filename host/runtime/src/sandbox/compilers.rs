//! The baseline and the optimizing tier, and the choice between them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use tokio::sync::Semaphore;
use wasmtime::Strategy;

use super::component::PolicyFile;
use super::error::InvalidSettings;
use super::linked_engine::{LinkedEngine, create_config, create_pool_config};
use super::tier::{Tier, TierKind};

/// The number of instances that may run `describe` or `configure` concurrently. The pool reserves
/// them in addition to the instances for checks.
const MAX_LOAD_INSTANCES: u8 = 4;

pub struct Compilers {
    pub optimizing_tier: Arc<Tier>,
    pub load_slots: Semaphore,
    /// Created on first use. `None` if it is disabled, or does not support this CPU.
    baseline_tier: OnceLock<Option<Arc<Tier>>>,
    cache_dir: Option<PathBuf>,
    can_reserve_address_space: bool,
}

impl Compilers {
    pub fn new(max_instances: u16, cache_dir: Option<PathBuf>, has_baseline: bool) -> Result<Self> {
        let mut config = create_config(true);
        let slot_count = u32::from(max_instances) + u32::from(MAX_LOAD_INSTANCES);
        config.allocation_strategy(create_pool_config(slot_count));
        let pooled_engine = LinkedEngine::new(&config);
        let can_reserve_address_space = pooled_engine.is_ok();
        let linked_engine = pooled_engine.or_else(|error| {
            tracing::warn!("checks run without an instance pool, and are slower: {error}");
            LinkedEngine::new(&create_config(false))
        })?;
        let optimizing_tier = Tier::new(TierKind::Optimizing, linked_engine, cache_dir.clone())?;
        Ok(Self {
            optimizing_tier: Arc::new(optimizing_tier),
            load_slots: Semaphore::new(MAX_LOAD_INSTANCES.into()),
            baseline_tier: if has_baseline { OnceLock::new() } else { None.into() },
            cache_dir,
            can_reserve_address_space,
        })
    }

    pub fn compilation_count(&self) -> u64 {
        let baseline_tier = self.baseline_tier.get().and_then(Option::as_ref);
        self.optimizing_tier.compilation_count()
            + baseline_tier.map_or(0, |tier| tier.compilation_count())
    }

    /// Whether `file` can be loaded without compiling its code.
    pub fn has_code(&self, file: &PolicyFile) -> bool {
        self.optimizing_tier.has_code(file)
            || self.get_baseline_tier(file).is_some_and(|tier| tier.has_code(file))
    }

    /// Runs `load` on the baseline tier if that avoids an optimizing compilation of `file`. If it
    /// fails there, as by exceeding a time limit, the result is that of the optimizing tier.
    pub fn run_on_first_tier<T>(
        &self,
        file: &PolicyFile,
        load: impl Fn(&Arc<Tier>) -> Result<T>,
    ) -> Result<T> {
        if !self.optimizing_tier.has_code(file)
            && let Some(tier) = self.get_baseline_tier(file)
        {
            match load(tier) {
                Err(error) if !error.is::<InvalidSettings>() => {
                    tracing::debug!("cannot load {} on the baseline tier: {error:#}", file.name);
                }
                result => return result,
            }
        }
        load(&self.optimizing_tier)
    }

    /// Only stock policies have a baseline tier, so that the isolation of other code depends on one
    /// compiler.
    fn get_baseline_tier(&self, file: &PolicyFile) -> Option<&Arc<Tier>> {
        if !file.is_stock {
            return None;
        }
        let create_tier = || {
            let mut config = create_config(self.can_reserve_address_space);
            let linked_engine = LinkedEngine::new(config.strategy(Strategy::Winch))?;
            Tier::new(TierKind::Baseline, linked_engine, self.cache_dir.clone()).map(Arc::new)
        };
        let log_error = |error: &anyhow::Error| tracing::debug!("no baseline compiler: {error:#}");
        self.baseline_tier.get_or_init(|| create_tier().inspect_err(log_error).ok()).as_ref()
    }
}
