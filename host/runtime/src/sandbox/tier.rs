//! One compiler, with the Wasmtime engine that runs its code and the caches of that code.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use wasmtime::Module;
use wasmtime::component::Component;

use super::code_cache::{Artifact, ArtifactKind, CodeCache};
use super::component::PolicyFile;
use super::cpu_limiter::EpochTicker;
use super::error::add_context;
use super::linked_engine::LinkedEngine;
use super::snapshot::{ComponentLayout, encode_code_component};
use super::weak_cache::WeakCache;
use crate::digest::{Digest, compute_digest};

const COMPILE_ERROR_CONTEXT: &str = "cannot compile the component";

/// In ascending order of the speed of the code.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum TierKind {
    /// Winch. It compiles about eight times as fast as Cranelift, and its code is slower.
    Baseline,
    /// Cranelift.
    Optimizing,
}

pub struct Tier {
    pub kind: TierKind,
    pub linked_engine: LinkedEngine,
    pub ticker: EpochTicker,
    pub code_cache: Option<CodeCache>,
    code_components: WeakCache<Component>,
    compilation_count: AtomicU64,
}

impl Tier {
    pub fn new(
        kind: TierKind,
        linked_engine: LinkedEngine,
        cache_dir: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(Self {
            kind,
            ticker: EpochTicker::spawn(linked_engine.engine.clone())?,
            code_cache: cache_dir.and_then(|dir| CodeCache::open(dir, &linked_engine.engine)),
            linked_engine,
            code_components: WeakCache::default(),
            compilation_count: AtomicU64::new(0),
        })
    }

    pub fn compilation_count(&self) -> u64 {
        self.compilation_count.load(Ordering::Relaxed)
    }

    /// Whether the code of `file` is in memory or in the code cache. The entry is not verified.
    pub fn has_code(&self, file: &PolicyFile) -> bool {
        self.code_components.contains(&file.sha256)
            || self.code_cache.as_ref().is_some_and(|cache| {
                cache.get_metadata(&file.sha256).is_some_and(|code_key| cache.contains(&code_key))
            })
    }

    /// Returns the file's code component from memory or from the code cache, or else compiles it.
    /// The cache maps the file's digest to that of its code component, which other files may share.
    pub fn load_code(&self, file: &PolicyFile) -> Result<Arc<Component>> {
        self.code_components.get_or_build(file.sha256, || {
            let encode_code =
                || encode_code_component(&self.parse_layout(file)?).context(COMPILE_ERROR_CONTEXT);
            let Some(cache) = &self.code_cache else {
                return self.compile_code(file, &encode_code()?);
            };
            let get_cached_code = |code_key: &Digest| match cache.get(code_key, ArtifactKind::Code)
            {
                Some(((), Artifact::Code(code))) => Some(code),
                _ => None,
            };
            if let Some(code) = cache.get_metadata(&file.sha256).as_ref().and_then(get_cached_code)
            {
                return Ok(code);
            }
            let wasm = encode_code()?;
            let code_key = compute_digest(&[&wasm]);
            cache.put(&file.sha256, &code_key, None);
            if let Some(code) = get_cached_code(&code_key) {
                return Ok(code);
            }
            let code = self.compile_code(file, &wasm)?;
            cache.put(&code_key, &(), Some(Artifact::Code(code.clone())));
            Ok(code)
        })
    }

    pub fn parse_layout<'a>(&self, file: &'a PolicyFile) -> Result<ComponentLayout<'a>> {
        ComponentLayout::parse(&file.bytes, self.linked_engine.engine.get_wasm_features())
            .context(COMPILE_ERROR_CONTEXT)
    }

    /// Compiles the state module of a configured policy.
    pub fn compile_snapshot(&self, wasm: &[u8]) -> Result<Module> {
        self.compilation_count.fetch_add(1, Ordering::Relaxed);
        self.compile_state(wasm)
    }

    pub fn compile_state(&self, wasm: &[u8]) -> Result<Module> {
        run_in_thread_pool(|| Module::from_binary(&self.linked_engine.engine, wasm))?
            .map_err(add_context("cannot compile the policy's memory image"))
    }

    fn compile_code(&self, file: &PolicyFile, wasm: &[u8]) -> Result<Component> {
        let megabytes = file.bytes.len() as f64 / 1e6;
        let suffix =
            if self.kind == TierKind::Baseline { " with the baseline compiler" } else { "" };
        tracing::info!(
            target: "varco_runtime::compile",
            "compiling {} ({megabytes:.1} MB){suffix}",
            file.name
        );
        self.compilation_count.fetch_add(1, Ordering::Relaxed);
        run_in_thread_pool(|| Component::from_binary(&self.linked_engine.engine, wasm))?
            .map_err(add_context(COMPILE_ERROR_CONTEXT))
    }
}

/// Wasmtime would otherwise use Rayon's global pool, which has no threads in a forked process.
fn run_in_thread_pool<T: Send>(compile: impl FnOnce() -> T + Send) -> Result<T> {
    let builder = rayon::ThreadPoolBuilder::new().thread_name(|_| "varco-compiler".into());
    Ok(builder.build().context("cannot start the compiler's threads")?.install(compile))
}
