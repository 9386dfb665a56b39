//! The resources that the policy sets of all tenants share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::compilers::Compilers;
use super::component::PolicyFile;
use super::configure::run_configure;
use super::program::{MatcherCell, Program};
use super::weak_cache::WeakCache;
use crate::capabilities::ModelOpener;
use crate::file_watcher::FileWatcher;

/// The options of an [`Engine`].
#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// The directory of the code cache. Defaults to `$VARCO_CACHE_DIR`, or else to `varco` in the
    /// user's cache directory.
    pub cache_dir: Option<PathBuf>,
    /// The maximum number of concurrent instances. Further checks are queued. Defaults to 256.
    pub instances: u16,
    /// Whether a stock policy that has no cached code starts on a quick compiler, and is optimized
    /// in the background once it is used. Defaults to true.
    pub baseline_compiler: bool,
}

impl Default for EngineOptions {
    fn default() -> Self {
        let cache_dir = match std::env::var_os("VARCO_CACHE_DIR") {
            Some(directory) if !directory.is_empty() => Some(directory.into()),
            _ => dirs::cache_dir().map(|directory| directory.join("varco")),
        };
        Self { cache_dir, instances: 256, baseline_compiler: true }
    }
}

/// The compiler, the instance pool and the compiled code. Clones share them.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<EngineState>);

pub(super) struct EngineState {
    pub compilers: Arc<Compilers>,
    pub max_instances: usize,
    pub instance_slots: Semaphore,
    pub programs: WeakCache<Program>,
    pub matchers: WeakCache<MatcherCell>,
    file_watcher: OnceLock<Arc<FileWatcher>>,
}

impl Engine {
    /// Creates an engine. It reserves about 4 GiB of address space for each instance. If the system
    /// forbids that, it runs without an instance pool, which is slower.
    ///
    /// # Errors
    ///
    /// Returns an error if Wasmtime cannot be initialized, or the epoch thread cannot be spawned.
    pub fn new(options: EngineOptions) -> Result<Self> {
        let max_instances = options.instances.max(1);
        let compilers =
            Compilers::new(max_instances, options.cache_dir, options.baseline_compiler)?;
        Ok(Self(Arc::new(EngineState {
            compilers: Arc::new(compilers),
            max_instances: max_instances.into(),
            instance_slots: Semaphore::new(max_instances.into()),
            programs: WeakCache::default(),
            matchers: WeakCache::default(),
            file_watcher: OnceLock::new(),
        })))
    }

    /// Returns the process-wide engine, which has the default options.
    ///
    /// # Errors
    ///
    /// Returns the error of [`Engine::new`].
    pub fn shared() -> Result<Self> {
        static SHARED: Mutex<Option<Engine>> = Mutex::new(None);
        let mut shared = SHARED.lock();
        if let Some(engine) = &*shared {
            return Ok(engine.clone());
        }
        Ok(shared.insert(Self::new(EngineOptions::default())?).clone())
    }

    /// The number of compilations so far: one for the code of each new file, and a much shorter one
    /// for the snapshot of each new combination of a file and its settings. Optimizing a stock
    /// policy repeats both.
    pub fn compilation_count(&self) -> u64 {
        self.0.compilers.compilation_count()
    }

    /// Whether `file` can be loaded without compiling its code.
    pub(crate) fn has_code(&self, file: &PolicyFile) -> bool {
        self.0.compilers.has_code(file)
    }

    /// Runs the `configure` of `file`, and discards the instance.
    pub(crate) fn run_configure(
        &self,
        file: &PolicyFile,
        settings: &str,
        open_model: &ModelOpener,
    ) -> Result<()> {
        run_configure(&self.0.compilers, file, settings, open_model)
    }

    /// All policy sets share one watcher, because the system limits the watchers of each user.
    pub(crate) fn get_file_watcher(&self) -> &Arc<FileWatcher> {
        self.0.file_watcher.get_or_init(|| Arc::new(FileWatcher::new()))
    }
}
