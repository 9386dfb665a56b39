//! Configurations and guards in the test process.

use std::path::Path;
use std::sync::LazyLock;

use varco::{
    Caller, Decision, Engine, EngineOptions, Guard, GuardBuilder, Outcome, Report, Source,
};

use super::get_cache_directory;

pub fn create_engine(cache_dir: Option<&Path>, instances: u16) -> Engine {
    Engine::new(EngineOptions {
        cache_dir: cache_dir.map(Into::into),
        instances,
        baseline_compiler: false,
    })
    .unwrap()
}

/// Creates a builder with the shared engine and the extensions that the `varco` binary registers.
pub fn create_guard_builder() -> GuardBuilder {
    static ENGINE: LazyLock<Engine> =
        LazyLock::new(|| create_engine(Some(&get_cache_directory()), 64));
    Guard::builder()
        .engine(&ENGINE)
        .extension(varco_agent::internal::AgentTablesExtension)
        .extension(varco_server::ServerTablesExtension)
        .fact_sources(varco_facts::connect)
        .models(varco_agent::classifier)
}

/// Returns the compiled component of the test guest `name`.
pub fn get_guest_wasm(name: &str) -> &'static [u8] {
    varco_test_guests::POLICIES.iter().find(|(guest_name, _)| *guest_name == name).unwrap().1
}

/// Creates an in-memory source in which every test guest is available as `<name>.wasm`.
pub fn create_source(toml: &str) -> Source {
    let mut source = Source::memory(toml);
    for (name, bytes) in varco_test_guests::POLICIES {
        source = source.with_wasm(format!("{name}.wasm"), *bytes);
    }
    source
}

pub async fn load_guard(toml: &str) -> Guard {
    create_guard_builder().load(create_source(toml)).await.unwrap_or_else(|error| panic!("{error}"))
}

/// Formats a `[[policy]]` table that uses `source` and has the additional TOML `keys`.
pub fn format_policy(source: &str, keys: &str) -> String {
    format!("[[policy]]\nuse = '{source}'\n{keys}\n")
}

/// Formats a `[[policy]]` table for a `patterns` policy called `name`.
pub fn format_patterns_policy(name: &str, settings: &str) -> String {
    format_policy("patterns", &format!("name = '{name}'\nsettings = {{ {settings} }}"))
}

/// Checks `text` on the input layer, as the user `u-1`.
pub async fn check_input(guard: &Guard, text: &str) -> Decision<String> {
    guard.begin(Caller::user("u-1")).input(text).await
}

/// Asserts that `report` has `outcome`, was decided by `policy`, and has no errors.
#[track_caller]
pub fn assert_decided(report: &Report, outcome: Outcome, policy: Option<&str>) {
    assert_eq!((report.outcome, report.policy.as_deref()), (outcome, policy), "{report:?}");
    assert!(report.errors.is_empty(), "{report:?}");
}
