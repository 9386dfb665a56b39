//! The operator API: a facade over the services of one configuration version.
//!
//! [`Channel`] and [`Delivery`] are defined here because they are mutually recursive with
//! [`Control`]: it owns the channels, and each delivery contains it.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_lite::future::Boxed;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use tokio::time::timeout;
use varco_contract::Caller;
use varco_runtime::store::{EntryMetadata, StoreError, Transaction, derive_key, derive_owner_key};
use varco_runtime::{BoxFuture, LoadError};

use crate::approvals::{Approvals, EditChecker, PolicyProvider};
use crate::audit::Audit;
use crate::config::Purpose;
use crate::dispatcher::{BusyRecipientAction, DeliveryTasks, SendFn};
use crate::fleet::FleetStatus;
use crate::fleet::report::list_reports;
use crate::outbox::ChannelConfig;
use crate::recovery::recover_batches;
use crate::services::Services;
use crate::statistics::Statistics;
use crate::tickets::Tickets;
use crate::tool_pins::ToolPins;
use crate::types::interaction_status::InteractionStatus;
use crate::types::notice::Notice;
use crate::types::spend::{BudgetUsage, SpendReport};

/// The maximum time that [`Control::flush`] waits for retried writes, and again for channels.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends one notice. It may return a receipt, which is passed back with later notices about the
/// same approval. Its errors are logged, so they must not quote the notice.
pub type Channel = Arc<dyn Fn(Delivery) -> Boxed<anyhow::Result<Option<String>>> + Send + Sync>;

/// One attempt to deliver a notice to one recipient.
#[non_exhaustive]
pub struct Delivery {
    /// An idempotency key, which is the same in every attempt.
    pub id: String,
    /// The time at which the notice was enqueued.
    pub created_at: Timestamp,
    /// The notice to send.
    pub notice: Notice,
    /// One entry of the channel's `to`, or `None` if that is empty.
    pub recipient: Option<String>,
    /// A caller's callback URL, which replaces the channel's `url`.
    pub callback: Option<String>,
    /// The receipt that the channel returned for an earlier notice about the same approval.
    pub receipt: Option<String>,
    /// The operator API, for creating decision links.
    pub control: Control,
}

/// The number of items that [`Control::erase`] deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasureCounts {
    /// Audit records.
    pub records: u64,
    /// Store entries: conversations, policy memory, approvals, tickets and undelivered notices.
    pub entries: u64,
}

/// Operator access to approvals, tickets, the audit log and spend, under one configuration version.
/// Cloning is cheap.
///
/// # Examples
///
/// ```no_run
/// use varco::{Guard, Source};
///
/// # async fn print_spend() -> anyhow::Result<()> {
/// let control = Guard::builder().control(Source::file("varco.toml")).await?;
/// let today = control.today();
/// let report = control.report(today..=today, None).await?;
/// println!("{} calls cost {}", report.total.calls, report.total.cost);
/// control.flush().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Control(Arc<ControlState>);

struct ControlState {
    services: Services,
    /// The channels through which this process can deliver.
    connected_channels: Vec<(ChannelConfig, Channel)>,
    /// Set after construction, because loading the policies requires the store in `services`.
    policy_provider: OnceLock<PolicyProvider>,
}

impl Control {
    pub(crate) fn new(
        services: Services,
        connected_channels: Vec<(ChannelConfig, Channel)>,
    ) -> Self {
        Self(Arc::new(ControlState {
            services,
            connected_channels,
            policy_provider: OnceLock::new(),
        }))
    }

    /// Sets the source of the policies that evaluate approvers' edits.
    pub(crate) fn set_policy_provider(&self, provider: PolicyProvider) {
        self.0.policy_provider.get_or_init(|| provider);
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.services
    }

    /// The approvals of held events.
    pub fn approvals(&self) -> Approvals {
        let edit_checker = EditChecker {
            policy_provider: self.0.policy_provider.get().cloned(),
            budget: self.services().budget.clone(),
        };
        Approvals { service: self.services().approvals.clone(), edit_checker }
    }

    /// The handover tickets.
    pub fn tickets(&self) -> Tickets {
        Tickets { service: self.services().tickets.clone() }
    }

    /// The pinned definitions of MCP servers' tools.
    pub fn tool_pins(&self) -> ToolPins {
        ToolPins { service: self.services().tool_pins.clone() }
    }

    /// The audit log.
    pub fn audit(&self) -> Audit {
        Audit { log: self.services().audit.clone() }
    }

    /// The current time of the guard's clock.
    pub fn now(&self) -> Timestamp {
        self.services().store.now()
    }

    /// The current date in [`Self::time_zone`].
    pub fn today(&self) -> Date {
        self.time_zone().to_datetime(self.now()).date()
    }

    /// The configured `time_zone`.
    pub fn time_zone(&self) -> &TimeZone {
        &self.services().time_zone
    }

    /// Formats `timestamp` in [`Self::time_zone`], with second precision.
    pub fn format_local_time(&self, timestamp: Timestamp) -> String {
        timestamp.to_zoned_datetime(self.time_zone().clone()).strftime("%F %T %Z").to_string()
    }

    /// The configuration of each channel.
    pub fn channels(&self) -> impl Iterator<Item = &ChannelConfig> {
        self.services().outbox.channels.iter()
    }

    /// Returns the configuration of the channel `name`.
    pub fn find_channel(&self, name: &str) -> Option<&ChannelConfig> {
        self.channels().find(|config| config.name() == name)
    }

    /// Returns whether `[budget]` sets any cap. If so, each model call needs a maximum token count.
    pub fn has_budget(&self) -> bool {
        self.services().budget.accounting.config.has_caps()
    }

    /// Returns whether `[prices]` has an entry for `model`.
    pub fn has_price(&self, model: &str) -> bool {
        self.services().budget.prices.contains_key(model)
    }

    /// The configured `budget.currency`.
    pub fn currency(&self) -> Option<&str> {
        self.services().budget.accounting.config.currency.as_deref()
    }

    /// Builds the spend report of `days`, in [`Self::time_zone`]. A `tenant` of `None` selects all
    /// tenants.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn report(
        &self,
        days: RangeInclusive<Date>,
        tenant: Option<&str>,
    ) -> Result<SpendReport, StoreError> {
        self.services().budget.build_report(days, tenant).await
    }

    /// Enqueues `report` for each channel that subscribes to reports. Returns false if none does.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn send_report(&self, report: SpendReport) -> Result<bool, StoreError> {
        self.services().budget.enqueue_report(report).await
    }

    /// Returns the usage of every cap that applies to `caller`.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn list_budget_usage(&self, caller: &Caller) -> Result<Vec<BudgetUsage>, StoreError> {
        self.services().budget.load_caller_usage(caller).await
    }

    /// Returns the totals of each of `days`, in [`Self::time_zone`]. Future days, and days past the
    /// 400-day retention, are omitted. A `tenant` of `None` selects all tenants.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn load_statistics(
        &self,
        days: RangeInclusive<Date>,
        tenant: Option<&str>,
    ) -> Result<Vec<(Date, Statistics)>, StoreError> {
        self.services().audit.writer.flush().await?;
        self.services().statistics.load_totals(days, tenant).await
    }

    /// Compares the nodes that report to this store with the policy digest that starts with
    /// `expected_digest`. The default is the set that a responsive node rolled out last.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails.
    pub async fn load_fleet_status(
        &self,
        expected_digest: Option<&str>,
    ) -> Result<FleetStatus, StoreError> {
        let reports = list_reports(&self.services().store).await?;
        Ok(FleetStatus::new(reports, expected_digest, self.now()))
    }

    /// Deletes all stored data of `user` in `tenant`. Counters and ledgers are retained: they hold
    /// only numbers, and erasure must not reset a limit.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails. Some of the data may then be deleted already.
    pub async fn erase(
        &self,
        tenant: Option<&str>,
        user: &str,
    ) -> Result<ErasureCounts, StoreError> {
        let Services { audit, store, statistics, .. } = self.services();
        self.recover_journal().await?;
        audit.writer.flush().await?;
        // Deletes the journal files of the flushed records.
        statistics.flush().await?;
        let owner = derive_owner_key(tenant, Some(user)).unwrap_or_default();
        let entries = store.backend.erase(owner).await?;
        let records = audit.erase_user_records(tenant, user).await?;
        Ok(ErasureCounts { records, entries })
    }

    /// Expires overdue approvals, enqueues a due report, and deletes data that is past its
    /// retention. A guard with [`Purpose::Service`](crate::Purpose::Service) does this in the
    /// background.
    ///
    /// # Errors
    ///
    /// Returns the first store error, and skips the remaining steps.
    pub async fn run_maintenance(&self) -> Result<(), StoreError> {
        let Services { approvals, budget, store, audit, .. } = self.services();
        // This needs the markers that have expired. Its failure must not suspend the retention.
        let recovery = self.recover_journal().await;
        approvals.expire_overdue_records().await?;
        budget.enqueue_scheduled_report().await?;
        store.backend.delete_expired(store.now()).await?;
        audit.delete_expired_records().await?;
        recovery
    }

    /// Writes the queued spend, audit records and statistics, and attempts once to deliver the due
    /// notices. Call this before the program exits. An undelivered notice stays in the outbox.
    ///
    /// # Errors
    ///
    /// Returns an error if the store fails, or if a retried write is still pending after 20 s.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let Services { budget, audit, statistics, background_writes, .. } = self.services();
        budget.flush_spend().await?;
        audit.writer.flush().await?;
        statistics.flush().await?;
        if timeout(FLUSH_TIMEOUT, background_writes.wait_until_idle()).await.is_err() {
            let seconds = FLUSH_TIMEOUT.as_secs();
            let cause = format!("spend or an approval is not written after {seconds} s");
            return Err(StoreError::Unavailable(cause));
        }
        timeout(FLUSH_TIMEOUT, self.deliver_due_notices()).await.unwrap_or(Ok(()))
    }

    /// Blocks every later event that needs an audit record, and then flushes. Use this to shut down
    /// while requests are still arriving.
    ///
    /// # Errors
    ///
    /// Returns an error of [`Self::flush`].
    pub async fn close(&self) -> Result<(), StoreError> {
        let Services { audit, statistics, .. } = self.services();
        audit.writer.close_queue();
        self.flush().await?;
        // Interactions that were in progress may have submitted records during the first flush.
        audit.writer.flush().await?;
        statistics.flush().await
    }

    /// Checks that the store is writable and that audit records are being written.
    ///
    /// # Errors
    ///
    /// Returns the error of a probe write, or of the latest audit write.
    pub async fn check_health(&self) -> Result<(), StoreError> {
        let key = derive_key("probe");
        let write_probe = move |transaction: &mut Transaction| {
            // The entry expires immediately, and maintenance deletes it.
            transaction.put(key, &true, EntryMetadata::new(transaction.now))
        };
        self.services().store.update(vec![key], write_probe).await?;
        self.services().audit.writer.check_health()
    }

    /// Returns the number of interactions that have ended with each status since the guard was
    /// loaded.
    pub fn list_status_counts(&self) -> Vec<(InteractionStatus, u64)> {
        self.services().statistics.status_counters.list_counts()
    }

    /// Returns the number of audit records in the write queue.
    pub fn count_unwritten_records(&self) -> u64 {
        self.services().audit.writer.count_unwritten_records()
    }

    /// Fails only if the store is unusable. An unavailable store may recover, so that is only
    /// logged.
    pub(crate) async fn verify_store(&self, source_name: &str) -> Result<(), LoadError> {
        let open_store = async {
            let Services { audit, purpose, .. } = self.services();
            // The journal needs the key of the database, which the first write creates.
            if *purpose == Purpose::Service && audit.is_recording() && !audit.backend.exists() {
                self.check_health().await?;
            }
            audit.backend.open().await?;
            self.recover_journal().await
        };
        match open_store.await {
            Err(error @ StoreError::Unusable(_)) => {
                return Err(LoadError::new(source_name, error.to_string()));
            }
            Err(error) => tracing::warn!("{error}"),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Adds a task to `tasks` for each recipient of each connected channel.
    pub(crate) fn spawn_deliveries(
        &self,
        tasks: &mut DeliveryTasks,
        busy_action: BusyRecipientAction,
    ) {
        for (config, channel) in &self.0.connected_channels {
            let send = self.bind_channel(channel.clone());
            self.services().dispatcher.spawn_deliveries(tasks, config, &send, busy_action);
        }
    }

    fn bind_channel(&self, channel: Channel) -> SendFn {
        let control = self.clone();
        Arc::new(move |message, notice, receipt| {
            channel(Delivery {
                id: message.id.clone(),
                created_at: message.created_at,
                notice,
                recipient: message.recipient.clone(),
                callback: message.callback_url.clone(),
                receipt,
                control: control.clone(),
            })
        })
    }

    /// Writes the records and the spend that a crashed process left in the journal.
    fn recover_journal(&self) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            match self.0.policy_provider.get() {
                Some(provider) => recover_batches(self.services(), provider).await,
                None => Ok(()),
            }
        })
    }

    async fn deliver_due_notices(&self) -> Result<(), StoreError> {
        let mut tasks = DeliveryTasks::new();
        self.spawn_deliveries(&mut tasks, BusyRecipientAction::Wait);
        let mut result = Ok(());
        while let Some(task_result) = tasks.join_next().await {
            // If a channel closure panics, its notice stays in the outbox for a retry.
            result = result.and(task_result.unwrap_or(Ok(())));
        }
        result
    }
}
