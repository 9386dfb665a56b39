//! The capability state of one event: the responses fetched for its policies, and their staged
//! writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{Timestamp, ZonedDateTime};
use parking_lot::Mutex;
use varco_contract::{Caller, Claim, Date, Event, Excess, Json, Question, Scope};

use super::counter::{Counter, Increment, increment_counter};
use super::fetch::{
    FactKey, FactRequest, Fetch, InferenceRequest, Lookup, ModelRequest, ResponseCache,
    StoreRequest,
};
use super::inference::InferenceOutput;
use super::model::BudgetedModelClient;
use super::policy_memory::{PolicyMemory, PolicyMemoryMap};
use super::services::Services;
use super::staged_writes::{MemoryWrite, StagedWrites};
use crate::box_future::BoxFuture;
use crate::failure::{Failure, FailureKind};
use crate::limits::{
    MAX_CLAIMS, MAX_EXTERNAL_REQUESTS, MAX_POLICY_MEMORY_BYTES, MAX_STORE_REQUESTS,
};
use crate::store::{
    EntryMetadata, Key, add_saturating, derive_conversation_key, derive_key, derive_owner_key,
};
use crate::vault::Vault;

/// The policy whose check is running.
#[derive(Default)]
pub struct ActivePolicy {
    pub policy_index: usize,
    pub name: Arc<str>,
    pub is_shadow: bool,
    pub fails_open: bool,
    /// The number of edit rounds that the event has had.
    pub event_version: usize,
    /// The values to pseudonymize in model requests.
    pub vault: Option<Arc<Vault>>,
}

/// The evaluation options that capabilities depend on.
pub struct ContextOptions {
    pub model_client: Option<BudgetedModelClient>,
    pub interaction_memories: Option<Arc<PolicyMemoryMap>>,
    /// If set, memory belongs to the interaction even if the caller has a conversation.
    pub follows_history: bool,
    /// If set, `attempt` does not write to the store.
    pub is_read_only: bool,
}

/// Serves the capability calls of all policies that check one event.
pub struct CapabilityContext {
    services: Arc<Services>,
    options: ContextOptions,
    /// Fixed for the whole event, so that a check makes the same requests each time that it runs.
    now: Timestamp,
    state: Mutex<ContextState>,
}

#[derive(Default)]
struct ContextState {
    policy: ActivePolicy,
    responses: ResponseCache,
    /// The number of uncached fact, model and inference requests in the current check.
    external_request_count: usize,
    /// The number of uncached store requests in the current check.
    store_request_count: usize,
    /// Keyed by policy index.
    staged_writes: BTreeMap<usize, StagedWrites>,
}

impl CapabilityContext {
    pub fn new(services: Arc<Services>, options: ContextOptions) -> Self {
        Self { now: services.store.now(), services, options, state: Mutex::default() }
    }

    /// Starts a check, which supersedes any earlier check of this event by the same policy.
    pub fn begin_check(&self, policy_index: usize) {
        let mut state = self.state.lock();
        state.staged_writes.remove(&policy_index);
        state.external_request_count = 0;
        state.store_request_count = 0;
    }

    /// Starts one run of the check. Only the writes of the last run are kept.
    pub fn set_active_policy(&self, policy: ActivePolicy) {
        let mut state = self.state.lock();
        state.staged_writes.remove(&policy.policy_index);
        state.policy = policy;
    }

    pub fn discard_staged_writes(&self, policy_index: usize) {
        self.state.lock().staged_writes.remove(&policy_index);
    }

    /// Takes the writes to commit. Also invalidates cached store reads, so that an evaluation after
    /// a commit conflict reads current values.
    pub fn take_staged_writes(&self) -> Vec<StagedWrites> {
        let mut state = self.state.lock();
        state.responses.counters.clear();
        state.responses.memories.clear();
        std::mem::take(&mut state.staged_writes).into_values().collect()
    }

    /// Performs the request that suspended a check, and caches its response.
    pub fn fetch_response(&self, fetch: Fetch) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            match fetch {
                Fetch::Fact(request) => {
                    let response = request.send_request().await;
                    self.state.lock().responses.facts.insert(request.key, response);
                }
                Fetch::Model(request) => {
                    let response = request.send_request().await;
                    self.state.lock().responses.model_answers.insert(request.question, response);
                }
                Fetch::Inference(request) => {
                    let response = request.send_request().await;
                    self.state.lock().responses.inferences.insert(request.create_key(), response);
                }
                Fetch::Store(request) => self.fetch_from_store(request).await,
            }
        })
    }

    async fn fetch_from_store(&self, request: StoreRequest) {
        let store = &self.services.store;
        match request {
            StoreRequest::ReadCounter(key) => {
                let response = store.get::<Counter>(key).await.map(Option::unwrap_or_default);
                self.state.lock().responses.counters.insert(key, response.map_err(Failure::from));
            }
            StoreRequest::IncrementCounter(increment) => {
                let response = increment_counter(store, increment).await.map_err(Failure::from);
                self.state.lock().responses.attempts.insert(increment.key, response);
            }
            StoreRequest::ReadMemory(key) => {
                let response = store.get(key).await.map_err(Failure::from);
                self.state.lock().responses.memories.insert(key, response);
            }
        }
    }

    /// Returns the response to `request`, which `get_cached` selects from the cache. An in-memory
    /// store responds immediately, so only a durable store suspends the check.
    async fn query_store<T: Clone>(
        &self,
        request: StoreRequest,
        get_cached: impl Fn(&ResponseCache) -> Option<&Result<T, Failure>>,
    ) -> Result<Lookup<T>, Failure> {
        {
            let mut state = self.state.lock();
            if let Some(response) = get_cached(&state.responses) {
                return response.clone().map(Lookup::Ready);
            }
            state.count_store_request()?;
        }
        if !self.services.store.backend.is_durable() {
            self.fetch_from_store(request).await;
            if let Some(response) = get_cached(&self.state.lock().responses) {
                return response.clone().map(Lookup::Ready);
            }
        }
        Ok(Lookup::Suspended(Box::new(Fetch::Store(request))))
    }

    pub fn get_fact(
        &self,
        event: &Arc<Event>,
        name: String,
    ) -> Result<Lookup<Option<Arc<Json>>>, Failure> {
        let Some(source) = self.services.facts.get(&name) else { return Ok(Lookup::Ready(None)) };
        let mut state = self.state.lock();
        let key = FactKey { name, event_version: state.policy.event_version };
        if let Some(response) = state.responses.facts.get(&key) {
            return response.clone().map(Lookup::Ready);
        }
        state.count_external_request()?;
        let request = FactRequest { key, source: source.clone(), event: event.clone() };
        Ok(Lookup::Suspended(Box::new(Fetch::Fact(request))))
    }

    pub fn ask_model(&self, mut question: Question) -> Result<Lookup<String>, Failure> {
        let mut state = self.state.lock();
        if let Some(vault) = &state.policy.vault {
            question.text = vault.conceal(&question.text);
            question.instructions = vault.conceal(&question.instructions);
        }
        let classifier = self.services.classifiers.get(&question.model);
        let (Some(classifier), Some(client)) = (classifier, &self.options.model_client) else {
            let detail = "the policy requested a model that is not in the `models` of its setup";
            return Err(FailureKind::Trap.with_detail(detail));
        };
        if let Some(response) = state.responses.model_answers.get(&question) {
            return response.clone().map(Lookup::Ready);
        }
        state.count_external_request()?;
        Ok(Lookup::Suspended(Box::new(Fetch::Model(ModelRequest {
            policy_name: state.policy.name.clone(),
            client: client.clone(),
            classifier: classifier.clone(),
            question,
        }))))
    }

    pub fn run_inference(
        &self,
        request: InferenceRequest,
    ) -> Result<Lookup<Arc<[InferenceOutput]>>, Failure> {
        let mut state = self.state.lock();
        if let Some(response) = state.responses.inferences.get(&request.create_key()) {
            return response.clone().map(Lookup::Ready);
        }
        state.count_external_request()?;
        Ok(Lookup::Suspended(Box::new(Fetch::Inference(request))))
    }

    fn get_local_time(&self) -> ZonedDateTime {
        self.now.to_zoned_datetime(self.services.time_zone.clone())
    }

    pub fn get_date(&self) -> Date {
        let date = self.get_local_time().date();
        Date {
            year: date.year(),
            month: date.month().unsigned_abs(),
            day: date.day().unsigned_abs(),
        }
    }

    /// Resolves `claim` to a store key. The host derives the key from `caller`, so that a policy
    /// cannot access the counter of another tenant, caller or policy.
    fn resolve_claim(&self, caller: &Caller, mut claim: Claim) -> Result<Increment, Failure> {
        let (scope, id) = match claim.scope {
            Scope::User => ("user", caller.user.as_deref()),
            Scope::Key => ("key", caller.key.as_deref()),
            Scope::Agent => ("agent", caller.agent.as_deref()),
            Scope::Tenant => ("tenant", Some("all")),
        };
        if id.is_none_or(str::is_empty) {
            let detail =
                format!("the counter's scope is `{scope}`, and the event has no `{scope}`");
            return Err(FailureKind::Reported.with_detail(detail));
        }
        if let Some(mock) = &self.services.mock {
            mock.intercept_claim(&mut claim);
        }
        let policy = &self.state.lock().policy;
        let counter_id = (scope, id, claim.window, &claim.name);
        let key =
            derive_key(("counter", &caller.tenant, &policy.name, policy.is_shadow, counter_id));
        Increment::new(key, &claim, &self.get_local_time())
            .map_err(|_| FailureKind::Trap.with_detail("the claim's `window` is out of range"))
    }

    /// Stages `claim`, if it fits, to be committed when the event passes.
    pub async fn reserve_claim(
        &self,
        caller: &Caller,
        claim: Claim,
    ) -> Result<Lookup<Result<(), Excess>>, Failure> {
        let increment = self.resolve_claim(caller, claim)?;
        if self.state.lock().get_staged_increments().len() >= MAX_CLAIMS {
            let detail = format!("the policy reserved more than {MAX_CLAIMS} claims in one check");
            return Err(FailureKind::Trap.with_detail(detail));
        }
        let key = increment.key;
        let request = StoreRequest::ReadCounter(key);
        match self.query_store(request, |cache| cache.counters.get(&key)).await? {
            Lookup::Ready(counter) => {
                Ok(Lookup::Ready(self.state.lock().stage_increment(counter, increment, self.now)))
            }
            Lookup::Suspended(fetch) => Ok(Lookup::Suspended(fetch)),
        }
    }

    /// Commits `claim` immediately, if it fits, regardless of the event's outcome.
    pub async fn attempt_claim(
        &self,
        caller: &Caller,
        claim: Claim,
    ) -> Result<Lookup<Result<(), Excess>>, Failure> {
        if self.options.is_read_only {
            return self.reserve_claim(caller, claim).await;
        }
        let increment = self.resolve_claim(caller, claim)?;
        let request = StoreRequest::IncrementCounter(increment);
        self.query_store(request, |cache| cache.attempts.get(&increment.key)).await
    }

    /// Returns `None` if the memory belongs to the interaction, and so is not in the store.
    fn derive_memory_key(&self, caller: &Caller) -> Option<Key> {
        if self.options.follows_history {
            return None;
        }
        let policy = &self.state.lock().policy;
        derive_conversation_key(("note", &policy.name, policy.is_shadow), caller)
    }

    pub async fn read_memory(&self, caller: &Caller) -> Result<Lookup<Option<String>>, Failure> {
        if let Some(mock) = &self.services.mock {
            return Ok(Lookup::Ready(mock.memory.clone()));
        }
        let Some(key) = self.derive_memory_key(caller) else {
            let memories = self.options.interaction_memories.as_ref();
            let memory = memories.and_then(|memories| memories.get(&self.state.lock().policy.name));
            return Ok(Lookup::Ready(memory.map(|memory| memory.text.clone())));
        };
        let request = StoreRequest::ReadMemory(key);
        let lookup = self.query_store(request, |cache| cache.memories.get(&key)).await?;
        if let Lookup::Ready(text) = &lookup {
            self.state.lock().get_staged_writes().expected_memory = Some(text.clone());
        }
        Ok(lookup)
    }

    pub fn write_memory(&self, caller: &Caller, text: String) -> Result<(), Failure> {
        if text.len() > MAX_POLICY_MEMORY_BYTES {
            return Err(FailureKind::Trap.with_detail(format!(
                "the policy wrote {} bytes of memory (limit {MAX_POLICY_MEMORY_BYTES} bytes)",
                text.len()
            )));
        }
        let Some(key) = self.derive_memory_key(caller) else {
            self.stage_interaction_memory(PolicyMemory::new(text));
            return Ok(());
        };
        let owner = derive_owner_key(caller.tenant.as_deref(), caller.user.as_deref());
        let expires_at = add_saturating(self.now, self.services.memory_ttl);
        let metadata = EntryMetadata::new(expires_at).with_owner(owner);
        self.state.lock().get_staged_writes().memory = Some(MemoryWrite { key, text, metadata });
        Ok(())
    }

    /// Stages `memory` for the rest of the interaction.
    pub fn stage_interaction_memory(&self, memory: PolicyMemory) {
        let mut state = self.state.lock();
        let name = state.policy.name.clone();
        state.get_staged_writes().interaction_memory = Some((name, memory));
    }

    /// Calls `inspect` with the interaction memory that the active policy staged, if any.
    pub fn inspect_interaction_memory(&self, inspect: impl FnOnce(Option<&PolicyMemory>)) {
        let state = self.state.lock();
        let writes = state.staged_writes.get(&state.policy.policy_index);
        let staged = writes.and_then(|writes| writes.interaction_memory.as_ref());
        inspect(staged.map(|(_, memory)| memory));
    }
}

impl ContextState {
    fn count_external_request(&mut self) -> Result<(), Failure> {
        self.external_request_count += 1;
        validate_request_count(
            "fact, model or inference",
            self.external_request_count,
            MAX_EXTERNAL_REQUESTS,
        )
    }

    fn count_store_request(&mut self) -> Result<(), Failure> {
        self.store_request_count += 1;
        validate_request_count("counter or memory", self.store_request_count, MAX_STORE_REQUESTS)
    }

    fn get_staged_writes(&mut self) -> &mut StagedWrites {
        let ActivePolicy { policy_index, is_shadow, fails_open, .. } = self.policy;
        self.staged_writes.entry(policy_index).or_insert_with(|| StagedWrites {
            is_shadow,
            is_optional: is_shadow || fails_open,
            ..StagedWrites::default()
        })
    }

    fn get_staged_increments(&self) -> &[Increment] {
        self.staged_writes.get(&self.policy.policy_index).map_or(&[], |writes| &writes.increments)
    }

    /// Stages `increment` if it fits in `counter` after the active policy's earlier increments.
    fn stage_increment(
        &mut self,
        mut counter: Counter,
        increment: Increment,
        now: Timestamp,
    ) -> Result<(), Excess> {
        for earlier in self.get_staged_increments() {
            if earlier.key == increment.key {
                counter.add_increment(earlier, now)?;
            }
        }
        counter.add_increment(&increment, now)?;
        self.get_staged_writes().increments.push(increment);
        Ok(())
    }
}

fn validate_request_count(kind: &str, count: usize, limit: usize) -> Result<(), Failure> {
    if count > limit {
        return Err(FailureKind::Trap.with_detail(format!(
            "the policy made {count} {kind} requests in one check (limit {limit}); \
             requests must be deterministic"
        )));
    }
    Ok(())
}
