//! Lists the local models that a configuration needs, without loading any.

use std::collections::BTreeSet;
use std::future::ready;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::catalog::{Catalog, CatalogEntry};
use super::entries::locate_policy_error;
use super::local_models::{DeclaredModels, LocalModelSpec};
use super::policy_loader::{is_wasm_path, pull_policy};
use crate::capabilities::{Grant, InferenceFuture, InferenceOutput, LocalModel, ModelOpener, Task};
use crate::config::{
    ConfigDocument, LoadError, PolicyConfig, REFERENCE_PREFIX, RuntimeTables, SourceReader,
};
use crate::sandbox::{Engine, PolicyFile};

/// A model that has no labels, and the same output for every text.
struct StubModel(Task);

impl LocalModel for StubModel {
    fn fingerprint(&self) -> &str {
        ""
    }

    fn labels(&self) -> &[String] {
        &[]
    }

    fn infer(&self, texts: Arc<[String]>) -> InferenceFuture {
        let output = match self.0 {
            Task::Embed => InferenceOutput::Embedding(vec![1.0]),
            Task::Classify | Task::Tag => InferenceOutput::Predictions(Vec::new()),
        };
        Box::pin(ready(Ok(vec![output; texts.len()])))
    }
}

/// Returns the declared models and those that the policies open, sorted by name.
pub fn discover_local_models(
    engine: &Engine,
    reader: &mut SourceReader,
    document: &ConfigDocument,
    catalog: &Catalog,
) -> Result<Vec<LocalModelSpec>, LoadError> {
    let tables: RuntimeTables = document.deserialize()?;
    let declared = DeclaredModels::new(&tables, document.directory());
    let mut names: BTreeSet<String> = declared.iter_names().cloned().collect();
    for entry in &tables.policy {
        let opened_names = list_entry_models(engine, reader, catalog, &tables, entry);
        names.extend(opened_names.map_err(|error| locate_policy_error(document, entry, &error))?);
    }
    Ok(names.iter().map(|name| declared.create_spec(name)).collect())
}

fn list_entry_models(
    engine: &Engine,
    reader: &mut SourceReader,
    catalog: &Catalog,
    tables: &RuntimeTables,
    entry: &PolicyConfig,
) -> Result<Vec<String>> {
    let source = entry.source.get_ref();
    let is_reference = source.starts_with(REFERENCE_PREFIX);
    match catalog.find_policy(source) {
        Some(CatalogEntry::Stock(stock)) => list_opened_models(engine, entry, stock.get_file()?),
        Some(CatalogEntry::Closure(..)) => Ok(Vec::new()),
        None if !is_reference && !is_wasm_path(source) => {
            Err(catalog.create_unknown_policy_error(source))
        }
        None if entry.grants.contains(&Grant::Inference) => {
            let bytes = if is_reference {
                pull_policy(catalog, tables.trust.as_ref(), entry)?.0
            } else {
                reader.read_policy_file(source)?
            };
            list_opened_models(engine, entry, &PolicyFile::parse(source, bytes.into())?)
        }
        None => Ok(Vec::new()),
    }
}

/// Runs the `configure` of `file` against stubs.
fn list_opened_models(
    engine: &Engine,
    entry: &PolicyConfig,
    file: &PolicyFile,
) -> Result<Vec<String>> {
    if !file.required_grants.contains(&Grant::Inference) {
        return Ok(Vec::new());
    }
    let names = Arc::new(Mutex::new(Vec::new()));
    let recorded_names = names.clone();
    let open_stub: ModelOpener = Arc::new(move |name, task| {
        recorded_names.lock().push(name.to_owned());
        Ok(Arc::new(StubModel(task)))
    });
    let result =
        engine.run_configure(file, &entry.convert_settings_to_json()?.to_string(), &open_stub);
    let names = std::mem::take(&mut *names.lock());
    match result {
        Err(error) if names.is_empty() => Err(error),
        // Once a policy has opened a stub, its error may be caused by the stub's labels or outputs.
        _ => Ok(names),
    }
}
