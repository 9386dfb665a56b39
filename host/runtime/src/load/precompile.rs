//! Loads the stock policies that have no compiled code, in parallel. Much of each load is serial.

use std::sync::Arc;

use super::catalog::{Catalog, CatalogEntry};
use crate::capabilities::ModelOpener;
use crate::config::PolicyConfig;
use crate::sandbox::{Engine, PolicyFile, SandboxedPolicy};

/// The result keeps the programs in the engine's cache. Errors are left to the load of each entry.
pub fn precompile_stock_policies(
    engine: &Engine,
    catalog: &Catalog,
    entries: &[PolicyConfig],
    open_model: &ModelOpener,
) -> Vec<SandboxedPolicy> {
    let mut loads = Vec::<(&Arc<PolicyFile>, &PolicyConfig)>::new();
    for entry in entries {
        if let Some(CatalogEntry::Stock(stock)) = catalog.find_policy(entry.source.get_ref())
            && let Ok(file) = stock.get_file()
            && !loads.iter().any(|(listed_file, _)| Arc::ptr_eq(listed_file, file))
            && !engine.has_code(file)
        {
            loads.push((file, entry));
        }
    }
    if loads.len() < 2 {
        return Vec::new();
    }
    let runtime = tokio::runtime::Handle::try_current();
    let load_policy = |file, entry: &PolicyConfig| {
        // Inference during `configure` needs the runtime.
        let _runtime_guard = runtime.as_ref().map(|runtime| runtime.enter());
        let settings = entry.convert_settings_to_json().ok()?.to_string();
        SandboxedPolicy::load(engine, file, &settings, entry.get_limits(), open_model).ok()
    };
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (file, entry) in loads {
            let builder = std::thread::Builder::new().name("varco-loader".into());
            threads.extend(builder.spawn_scoped(scope, move || load_policy(file, entry)));
        }
        threads.into_iter().filter_map(|thread| thread.join().ok()?).collect()
    })
}
