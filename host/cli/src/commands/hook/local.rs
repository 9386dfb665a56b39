//! Evaluates a hook's request in this process.

use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::time::timeout;
use varco::internal::ControlExt;
use varco::{Caller, Engine, EngineOptions, Guard, Purpose};
use varco_hooks::{ContentKind, HookRequest, HookVerdict};
use varco_registry::PolicyCache;

use super::options::{HookOptions, compute_max_wait_ms};
use crate::global_options::get_config_source;
use crate::{loading, shutdown};

/// A hook evaluates one event at a time, and a larger instance pool takes longer to create.
const MAX_INSTANCES: u16 = 4;
/// Maintenance that does not finish in this time continues at the next prompt.
const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(1);
/// Each event is a new process, so a policy's tag is resolved at most once in this time.
const TAG_TTL: Duration = Duration::from_secs(600);

/// Loads the configuration at `config_path` for one hook.
pub async fn load_guard(config_path: &Path) -> Result<Guard> {
    let source = get_config_source(config_path)?.unwatched();
    // A hook exits before baseline code is hot, so it would never get optimized code.
    let engine = Engine::new(EngineOptions {
        instances: MAX_INSTANCES,
        baseline_compiler: false,
        ..Default::default()
    })?;
    let registry = PolicyCache { tag_ttl: TAG_TTL, ..PolicyCache::default() };
    let builder = loading::create_builder(Purpose::OneOff).engine(&engine).registry(registry);
    let guard = builder.load(source).await?;
    let policy_set = guard.policy_set();
    let needs_state = policy_set.uses_pseudonyms()
        || policy_set.uses_capability("counters")
        || policy_set.uses_capability("memory");
    ensure!(
        !needs_state || guard.control().store().backend.is_durable(),
        "the policies keep state between hooks, which the [store] `url` \"memory\" cannot; \
         use SQLite or PostgreSQL"
    );
    Ok(guard)
}

pub async fn compute_verdict(
    config_path: &Path,
    options: &HookOptions,
    mut request: HookRequest,
    deadline: Instant,
) -> Result<HookVerdict> {
    // The process is about to exit, and closing SQLite would add a checkpoint with its fsyncs.
    let guard = ManuallyDrop::new(load_guard(config_path).await?);
    // The policies load while the store is read.
    guard.policy_set().preload_layer(request.kind.layer());
    let user = options.user.clone().or(request.default_user.take());
    let caller = Caller { user, ..Caller::default() };
    request.max_wait_ms = compute_max_wait_ms(deadline);
    let verdict = varco_hooks::evaluate_request(&guard.snapshot(), caller, &request, None).await?;
    // No other process may be running to expire approvals and delete data past its retention.
    if request.kind == ContentKind::Prompt {
        _ = timeout(MAINTENANCE_TIMEOUT, guard.control().run_maintenance()).await;
    }
    let close_timeout = deadline.saturating_duration_since(Instant::now()) / 2;
    match timeout(close_timeout, shutdown::close_guard(&guard)).await {
        Ok(result) => result?,
        Err(_) if matches!(verdict, HookVerdict::Deny(_)) => {}
        Err(_) => bail!("timed out writing the audit record or sending notifications"),
    }
    Ok(verdict)
}
