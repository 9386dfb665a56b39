//! Builds a program from a policy file and its settings, or finds it in a cache. These steps block
//! the thread.

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_lite::future::block_on;
use tokio::sync::OnceCell;
use varco_contract::Pattern;
use varco_matcher::Matcher;

use super::component::PolicyFile;
use super::engine::Engine;
use super::executable::{Executable, ExecutableSlot, LoadedExecutable, ProgramSource};
use super::manifest::{Manifest, ModelDependency};
use super::program::Program;
use crate::capabilities::{ModelOpener, OpenedModel};
use crate::digest::compute_digest;
use crate::limits::KIB;

/// Patterns up to this total size compile in milliseconds. A cached program leaves them to its first
/// check, since a short-lived process uses only the policies of one layer.
const MAX_DEFERRED_PATTERN_BYTES: usize = 64 * KIB;

/// The maximum number of cache keys that one load tries. See [`load_program`].
const MAX_PROGRAM_KEYS: usize = 8;

/// Returns the program, and the local models that it opens.
///
/// The models are known only after `configure` has run, so the first cache key omits them. If the
/// program under a key was configured with other versions of its models, the next key adds the
/// current fingerprints.
pub fn load_program(
    engine: &Engine,
    file: &Arc<PolicyFile>,
    settings: &str,
    open_model: &ModelOpener,
) -> Result<(Arc<Program>, Vec<OpenedModel>)> {
    let mut key = compute_digest(&[&file.sha256, settings.as_bytes()]);
    for _ in 0..MAX_PROGRAM_KEYS {
        let program = engine.0.programs.get_or_build(key, || {
            let compilers = engine.0.compilers.clone();
            let source =
                ProgramSource { compilers, file: file.clone(), settings: settings.into(), key };
            build_program(engine, source, open_model)
        })?;
        let mut models = Vec::new();
        let mut is_current = true;
        for ModelDependency { name, task, fingerprint } in &program.manifest.local_models {
            let model = open_model(name, *task)?;
            is_current &= model.fingerprint() == fingerprint;
            key = compute_digest(&[&key, model.fingerprint().as_bytes()]);
            models.push(OpenedModel { name: name.as_str().into(), task: *task, model });
        }
        if is_current {
            return Ok((program, models));
        }
    }
    bail!("the policy's local models changed {MAX_PROGRAM_KEYS} times while it was loading")
}

/// A stock policy is known to load on this host if its manifest is cached. Its code is then left to
/// its first instance, unless it must match the local models that are opened now.
fn build_program(
    engine: &Engine,
    source: ProgramSource,
    open_model: &ModelOpener,
) -> Result<Program> {
    let manifest_key = compute_digest(&[&source.key, b"manifest"]);
    let cache = engine.0.compilers.optimizing_tier.code_cache.as_ref();
    let cache = cache.filter(|_| source.file.is_stock);
    if let Some(manifest) = cache.and_then(|cache| cache.get_metadata(&manifest_key)) {
        return create_program(engine, source, manifest, None, None);
    }
    let LoadedExecutable { executable, manifest, matchers } =
        source.load_executable(Some(open_model))?;
    if let Some(cache) = cache.filter(|_| manifest.local_models.is_empty()) {
        cache.put(&manifest_key, &manifest, None);
    }
    create_program(engine, source, manifest, Some(executable), matchers)
}

fn create_program(
    engine: &Engine,
    source: ProgramSource,
    manifest: Manifest,
    executable: Option<Executable>,
    matchers: Option<Vec<Matcher>>,
) -> Result<Program> {
    let patterns_key = compute_digest(&[&serde_json::to_vec(&manifest.patterns)?]);
    let program = Program {
        matchers: engine.0.matchers.get_or_build(patterns_key, || Ok(OnceCell::new()))?,
        stream_matcher: OnceCell::new(),
        executable: Arc::new(ExecutableSlot::new(source, executable)),
        manifest,
    };
    let pattern_bytes = program.manifest.patterns.iter().flatten().map(get_pattern_bytes);
    if let Some(matchers) = matchers {
        // Another program with the same patterns may have set them already.
        let _ = program.matchers.set(matchers.into());
    } else if pattern_bytes.sum::<usize>() > MAX_DEFERRED_PATTERN_BYTES {
        block_on(program.get_matchers())?;
    }
    Ok(program)
}

fn get_pattern_bytes(pattern: &Pattern) -> usize {
    match pattern {
        Pattern::Regex(source) | Pattern::Phrase(source) => source.len(),
    }
}
