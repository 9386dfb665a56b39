//! Asks the stock policies which tools a caller can never call, so that a list can omit them.
//!
//! The answers only shorten a list: each call still passes the chain. A policy that fails here
//! therefore omits nothing.

use std::collections::HashSet;
use std::sync::Arc;

use varco_contract::{Caller, Event, Outcome, Verdict};

use super::options::{EvaluationMode, EvaluationOptions};
use super::policy::Policy;
use super::policy_set::PolicySet;
use crate::box_future::BoxFuture;
use crate::sandbox::DecodeCache;

/// With this label, `tool-rules` reads the texts of a call as tool names.
const LISTING_LABEL: &str = "varco.tool_listing";
/// Keeps one check far below the default CPU time limit.
const MAX_NAMES_PER_CHECK: usize = 32;

impl PolicySet {
    /// Returns those of `tool_names` that a `tool-rules` policy blocks for `caller`, whatever the
    /// arguments.
    #[doc(hidden)]
    pub async fn find_denied_tools(
        &self,
        caller: &Arc<Caller>,
        tool_names: &[&str],
    ) -> HashSet<String> {
        let mut denied_names = HashSet::new();
        for policy in self.list_enforced_stock_policies("tool-rules") {
            for names in tool_names.chunks(MAX_NAMES_PER_CHECK) {
                let mut event = Event::tool_call("", names.into());
                event.caller = caller.clone();
                event.labels.insert(LISTING_LABEL.into(), String::new());
                let Some(verdict) = self.query_policy(policy, event).await else { continue };
                let findings = verdict.findings.into_iter();
                denied_names.extend(findings.filter_map(|finding| finding.detail));
            }
        }
        denied_names
    }

    /// Returns whether an `access` policy blocks every request of `caller`.
    #[doc(hidden)]
    pub async fn is_access_denied(&self, caller: Arc<Caller>) -> bool {
        for policy in self.list_enforced_stock_policies("access") {
            let mut event = Event::perimeter(0);
            event.caller = caller.clone();
            let verdict = self.query_policy(policy, event).await;
            if verdict.is_some_and(|verdict| verdict.outcome == Outcome::Block) {
                return true;
            }
        }
        false
    }

    fn list_enforced_stock_policies(&self, kind: &str) -> Vec<&Policy> {
        let policies = self.policies.iter();
        policies.filter(|policy| policy.is_stock_kind(kind) && policy.is_enforced()).collect()
    }

    /// Runs `policy` alone, with no writes. Returns `None` if it does not apply, or fails.
    fn query_policy<'a>(
        &'a self,
        policy: &'a Policy,
        event: Event,
    ) -> BoxFuture<'a, Option<Verdict>> {
        Box::pin(async move {
            if !policy.applies_to_event(&event) {
                return None;
            }
            let options = EvaluationOptions { mode: EvaluationMode::Preview, ..Default::default() };
            let create_context = || self.create_context(&options);
            let event = Arc::new(event);
            let decode_cache = DecodeCache::default();
            policy.check_event(&event, &decode_cache, &options, create_context).await.ok()?
        })
    }
}
