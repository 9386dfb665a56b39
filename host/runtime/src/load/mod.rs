//! Builds a policy set from a source, or returns an error with its position in `varco.toml`.

mod agent_policies;
mod bundle_loader;
mod catalog;
mod connections;
mod context;
mod entries;
mod local_models;
mod model_discovery;
mod policy_loader;
mod precompile;
mod registry;
mod set_loader;

pub use bundle_loader::{BundleInput, NodeSettings, list_bundle_inputs};
pub use catalog::Catalog;
pub use context::{LoadContext, load_once};
pub(crate) use context::{load_and_track_files, resolve_engine};
pub use local_models::{LocalModelProvider, LocalModelSpec};
pub use registry::{PolicyArtifact, PolicyRegistry, list_policy_interfaces};
