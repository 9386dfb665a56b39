//! Runs one load of a source on a blocking thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Context;

use super::bundle_loader::parse_bundle_document;
use super::catalog::Catalog;
use super::local_models::LocalModelSpec;
use super::model_discovery::discover_local_models;
use super::set_loader::load_policy_set;
use crate::chain::PolicySet;
use crate::config::{ConfigDocument, FileFingerprints, LoadError, Source, SourceReader};
use crate::sandbox::Engine;
use crate::store::Store;

/// The state of one load in progress.
pub struct LoadContext<'a> {
    engine: &'a Engine,
    reader: &'a mut SourceReader,
    document: Arc<ConfigDocument>,
}

impl<'a> LoadContext<'a> {
    /// `reader` records each file that it opens, even if the load fails.
    fn new(engine: &'a Engine, reader: &'a mut SourceReader) -> Result<Self, LoadError> {
        let mut document = ConfigDocument::read(reader)?;
        if let Some(bundle) = &reader.source.bundle {
            document.bundle_document = Some(Box::new(parse_bundle_document(bundle)?));
        }
        Ok(Self { engine, reader, document: Arc::new(document) })
    }

    /// The parsed configuration. The caller must reject the top-level keys that no crate reads.
    pub fn document(&self) -> &ConfigDocument {
        &self.document
    }

    /// The engine that compiles the policies.
    pub fn engine(&self) -> &Engine {
        self.engine
    }

    /// Reads the file that the configuration calls `name`. If the source is watched, a change to
    /// the file causes a reload.
    ///
    /// # Errors
    ///
    /// Returns an error if the file is unreadable, or larger than `max_bytes`.
    pub fn read_file(&mut self, name: &str, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
        self.reader.read_named_file(name, max_bytes)
    }

    /// Reads the file that the configuration of the source's bundle calls `name`.
    ///
    /// # Errors
    ///
    /// Returns an error if there is no such file, or it is larger than `max_bytes`.
    pub fn read_bundle_file(&self, name: &str, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
        let bundle = self.reader.source.bundle.as_ref().context("the source has no bundle")?;
        Ok(bundle.get_file(name, max_bytes)?.to_vec())
    }

    /// Compiles and configures the policies. Blocks the thread.
    ///
    /// # Errors
    ///
    /// Returns an error if one of the runtime's tables is invalid, or a policy fails to load.
    pub fn load_policies(
        &mut self,
        catalog: &Catalog,
        store: &Store,
    ) -> Result<PolicySet, LoadError> {
        load_policy_set(self.engine, self.reader, &self.document, catalog, store)
    }

    /// Lists the local models that the configuration declares or that its policies open, without
    /// loading any. Blocks the thread.
    ///
    /// # Errors
    ///
    /// Returns an error if one of the runtime's tables is invalid, or a policy fails before it
    /// opens a model.
    pub fn list_local_models(
        &mut self,
        catalog: &Catalog,
    ) -> Result<Vec<LocalModelSpec>, LoadError> {
        discover_local_models(self.engine, self.reader, &self.document, catalog)
    }
}

/// Parses `source` without watching it, and calls `build` on a blocking thread. If `engine` is
/// `None`, the process-wide engine is used.
///
/// # Errors
///
/// Returns an error if `source` cannot be read or parsed, or if `build` fails or panics.
pub async fn load_once<T: Send + 'static>(
    engine: Option<Engine>,
    source: Source,
    build: impl FnOnce(&mut LoadContext) -> Result<T, LoadError> + Send + 'static,
) -> Result<T, LoadError> {
    let engine = resolve_engine(engine, &source)?;
    let (result, _files) = load_and_track_files(engine, source, build).await;
    result
}

pub fn resolve_engine(engine: Option<Engine>, source: &Source) -> Result<Engine, LoadError> {
    match engine {
        Some(engine) => Ok(engine),
        None => Engine::shared().map_err(|error| LoadError::from_cause(&source.name(), error)),
    }
}

/// Like [`load_once`], but also returns the files that the load opened, even after an error.
pub async fn load_and_track_files<T: Send + 'static>(
    engine: Engine,
    source: Source,
    build: impl FnOnce(&mut LoadContext) -> Result<T, LoadError> + Send + 'static,
) -> (Result<T, LoadError>, FileFingerprints) {
    let name = source.name();
    let panic_error = LoadError::from_cause(&name, "a policy could not be compiled or snapshotted");
    let task = tokio::task::spawn_blocking(move || {
        let mut reader = SourceReader::new(source);
        // A panic of the compiler on an unusual component must not end the reload task.
        let load = AssertUnwindSafe(|| build(&mut LoadContext::new(&engine, &mut reader)?));
        let result = catch_unwind(load).unwrap_or(Err(panic_error));
        (result, reader.files)
    });
    task.await.unwrap_or_else(|_| {
        (Err(LoadError::from_cause(&name, "the load task was cancelled")), Vec::new())
    })
}
