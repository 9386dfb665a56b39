//! Varco's sandbox, policy chain and hot reload. Services embed the `varco` crate, which is built
//! on this one.
//!
//! Each module imports only modules that are listed after it:
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `reload` | Holds the active configuration, and replaces it when its files change |
//! | `load` | Builds a [`PolicySet`] from a [`Source`] |
//! | `chain` | Evaluates an event against each policy of a set |
//! | `config` | Parses `varco.toml`, and locates errors in it |
//! | `sandbox` | Compiles and runs one WebAssembly policy |
//! | `capabilities` | Implements counters, memory, facts, model requests and inference |
//! | `vault` | Maps pseudonyms to their values |
//! | `file_watcher`, `validation`, `failure`, [`store`], [`limits`], [`numbers`], `digest`, `box_future` | Shared utilities |

mod box_future;
mod capabilities;
mod chain;
mod config;
mod digest;
mod failure;
mod file_watcher;
pub mod limits;
mod load;
pub mod numbers;
mod reload;
mod sandbox;
pub mod store;
mod usage;
mod validation;
mod vault;

pub use box_future::BoxFuture;
pub use capabilities::{
    BudgetedModelClient, Classification, Classifier, ClassifierError, CommitHook, FactSource,
    Grant, InferenceFuture, InferenceOutput, LocalModel, MockCapabilities, PolicyMemory,
    PolicyMemoryMap, Prediction, Task, compute_fingerprint,
};
pub use chain::{
    EvaluationMode, EvaluationOptions, ExecutionStatus, Explanation, Hold, PolicyError,
    PolicyExecution, PolicyInfo, PolicyResult, PolicySet, Report, ReportedEdit, ReportedFinding,
    SpeculativeStartCallback, StreamEvaluator, SystemScan, Trace, resolve_language,
};
pub use config::{
    BUNDLE_CONFIG_FILE, Bundle, BundleInfo, ConfigDocument, ConversationsConfig, FactConfig,
    LayerName, LoadError, LocalModelConfig, Mode, ModelConfig, Provider, PseudonymsConfig,
    REFERENCE_PREFIX, RuntimeTables, SIGNATURE_SUFFIX, Sha256, Source, TimeSpan, Trust,
    convert_toml_to_json, deserialize_http_url, format_hint, format_suggestion,
    list_top_level_keys, normalize_bundle_path,
};
pub use failure::{Failure, FailureKind};
pub use load::{
    BundleInput, Catalog, LoadContext, LocalModelProvider, LocalModelSpec, NodeSettings,
    PolicyArtifact, PolicyRegistry, list_bundle_inputs, list_policy_interfaces, load_once,
};
pub use reload::{LiveConfig, Loader, Status, StatusReceiver};
pub use sandbox::{Description, Engine, EngineOptions};
pub use usage::{BilledUsage, Usage};
pub use vault::{Occurrence, ValueFinder, Vault};
