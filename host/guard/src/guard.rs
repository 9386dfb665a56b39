//! The handle to a configuration that reloads, and to one version of it.

use std::sync::Arc;

use futures_lite::future::or;
use tokio::task::JoinSet;
use varco_contract::{Caller, Event};
use varco_runtime::{
    BoxFuture, Bundle, Engine, LiveConfig, LoadError, PolicySet, Source, StatusReceiver,
};

use crate::config::Purpose;
use crate::control::Control;
use crate::decision::{Content, Decision};
use crate::fleet::reporter::StatusReporter;
use crate::interaction::{Interaction, ResumeResult};
use crate::json::RequestError;
use crate::json_api::{Request, Response};
use crate::loaded_config::{CaseSummary, LoadedConfig};
use crate::loader::ConfigLoader;
use crate::maintenance::run_background_jobs;
use crate::types::approval::ApprovalError;

/// A configuration that reloads when its files change. Clones share it.
///
/// Create one with [`Guard::from_file`] or [`Guard::builder`], and call [`Guard::begin`] for each
/// request.
#[derive(Clone)]
pub struct Guard {
    live_config: Arc<LiveConfig<ConfigLoader>>,
    /// Dropping the last clone cancels the background jobs.
    _background_jobs: Arc<JoinSet<()>>,
}

impl Guard {
    pub(crate) fn load_source(
        engine: Option<Engine>,
        source: Source,
        loader: ConfigLoader,
    ) -> BoxFuture<'static, Result<Self, LoadError>> {
        Box::pin(async move {
            let source_name = source.name();
            let live_config = Arc::new(LiveConfig::load(engine, source, loader).await?);
            let control = live_config.current().control.clone();
            control.verify_store(&source_name).await?;
            live_config.current().save_policy_names();
            let mut background_jobs = JoinSet::new();
            if control.services().purpose == Purpose::Service {
                let live_config = live_config.clone();
                let get_control = move || live_config.current().control.clone();
                background_jobs.spawn(run_background_jobs(get_control));
            }
            Ok(Self { live_config, _background_jobs: Arc::new(background_jobs) })
        })
    }

    /// Starts an interaction, which uses the currently active version until it is dropped.
    pub fn begin(&self, caller: Caller) -> Interaction {
        Interaction::new(self.live_config.current(), caller)
    }

    /// The active version. Use it to read several values that must belong to the same version, such
    /// as an agent's tools and their policies.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.live_config.current())
    }

    /// Resumes the held event of a decided or expired approval, under the active version. Of
    /// concurrent calls on any nodes, exactly one succeeds.
    ///
    /// # Errors
    ///
    /// Returns an error of [`Interaction::resume`].
    ///
    /// # Examples
    ///
    /// ```no_run
    /// use varco::approvals::ApprovalError;
    /// use varco::{Guard, Ruling};
    ///
    /// # async fn wait_and_resume(guard: &Guard, approval_id: &str) -> Result<(), ApprovalError> {
    /// guard.control().approvals().wait(approval_id).await?;
    /// let (interaction, resumed) = guard.resume(approval_id).await?;
    /// if let Ruling::Pass(content) = resumed.decision.ruling {
    ///     // Run the tool with `content`, and pass its result to `interaction.tool_result`.
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn resume(
        &self,
        approval_id: &str,
    ) -> Result<(Interaction, ResumeResult), ApprovalError> {
        let config = self.live_config.current();
        let caller = config.control.approvals().get(approval_id).await?.caller;
        let mut interaction = Interaction::new(config, caller);
        let result = interaction.resume(approval_id).await?;
        Ok((interaction, result))
    }

    /// The operator API of the active version.
    pub fn control(&self) -> Control {
        self.live_config.current().control.clone()
    }

    /// The policies of the active version.
    pub fn policy_set(&self) -> Arc<PolicySet> {
        self.live_config.current().policy_set.clone()
    }

    /// Loads `source` and makes it the active configuration.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is invalid, or one of its `cases` fails. The previous version
    /// then stays active.
    pub async fn replace(&self, source: Source) -> Result<(), LoadError> {
        self.live_config.replace(source).await
    }

    /// Reloads the active source, which must be a watched file, with `bundle` in place of its
    /// current one.
    ///
    /// # Errors
    ///
    /// Returns an error if the bundle is untrusted or invalid, or a case fails. The previous version
    /// then stays active.
    pub async fn replace_bundle(&self, bundle: Bundle) -> Result<(), LoadError> {
        self.live_config.replace_bundle(bundle).await
    }

    /// Publishes the result of an attempt to update the bundle in [`Self::status`].
    pub fn set_bundle_error(&self, error: Option<LoadError>) {
        self.live_config.set_bundle_error(error);
    }

    /// Stores the generated policy names, if a one-off command has created the database since the
    /// load. [`Control::flush`] waits for the write.
    #[doc(hidden)]
    pub fn save_policy_names(&self) {
        self.live_config.current().save_policy_names();
    }

    /// A receiver for the digest of the active version and the error of the latest reload.
    pub fn status(&self) -> StatusReceiver {
        self.live_config.status()
    }

    /// Publishes this guard's digests and reload error in the store until `stop` completes, and then
    /// removes them. `node_name` should be unique among the nodes, and the same after a restart.
    pub async fn report_status(&self, node_name: &str, stop: impl Future<Output = ()>) {
        let mut reporter = StatusReporter::new(self.control().services().store.clone(), node_name);
        or(stop, reporter.run_loop(self.status(), || self.policy_set())).await;
        reporter.delete_report().await;
    }
}

impl Request {
    /// Evaluates the event in a new interaction.
    ///
    /// # Errors
    ///
    /// Returns an error of [`Self::prepare`].
    pub async fn check(self, guard: &Guard) -> Result<Response, RequestError> {
        let (caller, check) = self.prepare()?;
        Ok(check.run(guard.begin(caller)).await)
    }
}

/// One immutable version of a configuration.
#[derive(Clone)]
pub struct Snapshot(Arc<LoadedConfig>);

impl Snapshot {
    /// Starts an interaction under this version.
    pub fn begin(&self, caller: Caller) -> Interaction {
        Interaction::new(self.0.clone(), caller)
    }

    /// Evaluates `event` with an explanation. It reads counters without changing them, and creates
    /// no approval, notice or record. Policies' model calls are charged to the user `(playground)`.
    pub async fn preview_event(&self, caller: Caller, event: Event) -> Decision<Option<Content>> {
        self.begin(Caller { conversation: None, ..caller }).preview_event(event).await
    }

    /// The operator API of this version.
    pub fn control(&self) -> &Control {
        &self.0.control
    }

    /// The value of type `Value` that a [`ConfigExtension`](crate::ConfigExtension) built for this
    /// version, or `None` if the builder had no such extension.
    pub fn extension<Value: Send + Sync + 'static>(&self) -> Option<Arc<Value>> {
        self.0.extensions.get()
    }

    /// The results of this version's `cases`, or `None` if it has none or they were not run.
    pub fn case_summary(&self) -> Option<CaseSummary> {
        self.0.case_run.map(|run| run.summary)
    }

    /// The policies of this version.
    pub fn policy_set(&self) -> &PolicySet {
        &self.0.policy_set
    }
}
