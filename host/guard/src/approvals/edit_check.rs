//! Validates an approver's edit, and evaluates it before the decision is stored.

use std::sync::Arc;

use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use serde_json::Value;
use varco_contract::Outcome;
use varco_runtime::limits::is_too_deep;
use varco_runtime::store::Store;
use varco_runtime::{
    BoxFuture, Catalog, Engine, EvaluationMode, EvaluationOptions, LoadContext, LoadError,
    PolicySet, Source, load_once,
};

use super::record::ApprovalRecord;
use crate::budget::BudgetService;
use crate::budget::wallet::Wallet;
use crate::decision::Content;
use crate::types::approval::ApprovalError;

/// Returns the policies that evaluate an edit.
pub(crate) type PolicyProvider =
    Arc<dyn Fn() -> Boxed<Result<Arc<PolicySet>, LoadError>> + Send + Sync>;

/// Creates a provider of `policy_set`, which is already loaded.
pub(crate) fn create_loaded_provider(policy_set: Arc<PolicySet>) -> PolicyProvider {
    Arc::new(move || std::future::ready(Ok(policy_set.clone())).boxed())
}

/// Creates a provider that loads the policies of `source` on each call.
pub(crate) fn create_lazy_provider(
    engine: Option<Engine>,
    source: Source,
    catalog: Catalog,
    store: Store,
) -> PolicyProvider {
    Arc::new(move || {
        let catalog = catalog.clone();
        let store = store.clone();
        let load_policies =
            move |context: &mut LoadContext| context.load_policies(&catalog, &store);
        let load = load_once(engine.clone(), source.clone(), load_policies);
        async move {
            let mut policy_set = load.await?;
            // The names select the counters and memory of unnamed policies.
            policy_set.restore_policy_names(None).await?;
            Ok(Arc::new(policy_set))
        }
        .boxed()
    })
}

#[derive(Clone)]
pub(crate) struct EditChecker {
    /// `None` only while the configuration loads.
    pub policy_provider: Option<PolicyProvider>,
    pub budget: Arc<BudgetService>,
}

impl EditChecker {
    /// Returns `edit` as the replacement content of `record`, unless the chain would block it. The
    /// evaluation changes no counter or memory. A new hold is not an error: it creates another
    /// approval when the edit is used.
    pub fn check_edit<'a>(
        &'a self,
        record: &'a ApprovalRecord,
        edit: Value,
    ) -> BoxFuture<'a, Result<Content, ApprovalError>> {
        Box::pin(async move {
            let content = validate_edit(&record.approval.content, edit)?;
            let mut record = record.clone();
            record.approval.edited = Some(content.clone());
            let policy_set = self.load_policies().await?;
            let event = record.to_event();
            let state = &record.interaction_state;
            let wallet = Wallet {
                service: self.budget.clone(),
                caller: state.initial_caller.as_ref().unwrap_or(&event.caller).clone(),
                call_log: None,
            };
            let options = EvaluationOptions {
                mode: EvaluationMode::Preview,
                follows_history: state.follows_history,
                waived_holds: record.list_waived_holds(),
                model_client: Some(wallet.into_model_client()),
                memories: state.memories.clone(),
                vault: state.vault.clone(),
                ..EvaluationOptions::default()
            };
            let (_, report, _) = policy_set.evaluate_event(event, &options).await;
            if report.outcome != Outcome::Block {
                return Ok(content);
            }
            let policy = report.policy.as_deref().unwrap_or("varco").to_owned();
            let reason = report.reason.clone().unwrap_or_else(|| "no reason given".into());
            if report.has_transient_failure() {
                return Err(ApprovalError::EditUnchecked(format!("{policy}: {reason}")));
            }
            Err(ApprovalError::EditBlocked { policy, reason })
        })
    }

    async fn load_policies(&self) -> Result<Arc<PolicySet>, ApprovalError> {
        let Some(provide_policies) = &self.policy_provider else {
            return Err(ApprovalError::EditUnchecked("the policies are not loaded".into()));
        };
        provide_policies().await.map_err(|error| ApprovalError::EditUnchecked(error.to_string()))
    }
}

/// Converts `edit` to the [`Content`] variant of `original`.
fn validate_edit(original: &Content, edit: Value) -> Result<Content, ApprovalError> {
    let reject = |cause: &str| Err(ApprovalError::InvalidEdit(cause.into()));
    match (original, edit) {
        (Content::Text(_), Value::String(text)) if !text.trim().is_empty() => {
            Ok(Content::Text(text))
        }
        (Content::Text(_), _) => reject("the text must be a non-empty string"),
        (Content::Arguments(_), edit) if !edit.is_object() => {
            reject("the arguments must be a JSON object")
        }
        (_, edit) if is_too_deep(&edit) => reject("the JSON exceeds the maximum nesting depth"),
        (Content::Arguments(_), edit) => Ok(Content::Arguments(edit)),
        (Content::Result(_), edit) => Ok(Content::Result(edit)),
    }
}
