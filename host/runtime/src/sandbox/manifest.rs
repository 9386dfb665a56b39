//! What the host knows about a configured policy without running it.

use serde::{Deserialize, Serialize};
use varco_contract::{Layer, Pattern, Streaming};

use crate::capabilities::Task;

/// The results of a policy's `describe` and `configure`. The code cache stores it as JSON.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub summary: String,
    pub settings_schema: String,
    pub layers: Vec<Layer>,
    pub default_layers: Vec<Layer>,
    pub models: Vec<Option<String>>,
    pub streaming: Option<Streaming>,
    pub pseudonymizes: bool,
    pub may_run_beside_model: bool,
    pub(super) triggers: Vec<Trigger>,
    pub(super) patterns: Vec<Vec<Pattern>>,
    /// Indexed by model id.
    pub(super) local_models: Vec<ModelDependency>,
    /// The size of an instance's memory when a check starts.
    pub(super) snapshot_bytes: usize,
}

/// A local model that `configure` opened. The snapshot may hold its labels and outputs.
#[derive(Serialize, Deserialize)]
pub(super) struct ModelDependency {
    pub name: String,
    pub task: Task,
    pub fingerprint: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Trigger {
    Matches(u32),
    LargerThan(u64),
    Tool(String),
}
