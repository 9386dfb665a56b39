//! One version of a guard's configuration.

use std::sync::Arc;

use serde::Serialize;
use varco_runtime::PolicySet;
use varco_runtime::store::Key;

use crate::config::Purpose;
use crate::control::Control;
use crate::extension::ExtensionValues;
use crate::services::Services;

/// One version of a configuration.
pub(crate) struct LoadedConfig {
    pub policy_set: Arc<PolicySet>,
    pub control: Control,
    pub extensions: ExtensionValues,
    /// `None` if the configuration has no `cases`, or this guard does not run them.
    pub case_run: Option<CaseRun>,
}

/// The results of the `cases` of an accepted version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CaseSummary {
    /// The number of cases that had their expected outcome.
    pub passed: usize,
    /// The number of cases with no result, because a model or a fact source was unavailable.
    pub skipped: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct CaseRun {
    /// A digest of the case files and of the behavior of the policy set.
    pub input_digest: Key,
    pub summary: CaseSummary,
}

impl LoadedConfig {
    pub fn new(policy_set: PolicySet, control: Control) -> Self {
        let extensions = ExtensionValues::default();
        Self { policy_set: Arc::new(policy_set), control, extensions, case_run: None }
    }

    pub fn services(&self) -> &Services {
        self.control.services()
    }

    /// Stores the generated policy names in the background. A one-off command creates no database
    /// for them.
    pub fn save_policy_names(&self) {
        let services = self.services();
        if services.purpose == Purpose::Service
            || services.audit.is_recording()
            || services.audit.backend.exists()
        {
            let policy_set = self.policy_set.clone();
            let save = async move { policy_set.save_policy_names().await };
            services.background_writes.spawn_task(save);
        }
    }
}

impl AsRef<PolicySet> for LoadedConfig {
    fn as_ref(&self) -> &PolicySet {
        &self.policy_set
    }
}
