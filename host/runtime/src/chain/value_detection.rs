//! Runs the policies that detect values outside the chain, for the audit's redaction.

use std::sync::Arc;

use serde_json::{Value, json};
use varco_contract::{Event, Layer};

use super::options::EvaluationOptions;
use super::policy::Policy;
use super::policy_set::PolicySet;
use super::trace::Trace;
use crate::box_future::BoxFuture;
use crate::capabilities::Grant;
use crate::sandbox::DecodeCache;

/// The result of running detectors on stored content.
struct Detections {
    /// Each detected value with its kind.
    values: Vec<(String, String)>,
    /// Whether no check failed.
    is_complete: bool,
}

impl PolicySet {
    /// Runs each streaming policy of `layer` on `content` independently. Returns each detected
    /// value with its kind.
    #[doc(hidden)]
    pub async fn detect_values(&self, layer: Layer, content: Value) -> Vec<(String, String)> {
        let is_selected = |policy: &Policy| {
            policy.get_streaming().is_some()
                && policy.info.layers.contains(&layer)
                && !is_model_detector(policy)
        };
        self.run_detectors(content, is_selected).await.values
    }

    /// Whether a policy detects values with a local model.
    #[doc(hidden)]
    pub fn has_model_detector(&self) -> bool {
        self.policies.iter().any(is_model_detector)
    }

    /// Runs each policy that detects values with a local model on `contents`, whatever its layers.
    /// Returns each detected value with its kind, or `None` if a check failed.
    #[doc(hidden)]
    pub async fn detect_values_with_models(
        &self,
        contents: Vec<Value>,
    ) -> Option<Vec<(String, String)>> {
        let mut values = Vec::new();
        // One event for each content, so that their total may exceed the limits of a check.
        for content in contents {
            let detections = self.run_detectors(content, is_model_detector).await;
            if !detections.is_complete {
                return None;
            }
            values.extend(detections.values);
        }
        Some(values)
    }

    fn run_detectors<'a>(
        &'a self,
        content: Value,
        is_selected: impl Fn(&Policy) -> bool + Send + 'a,
    ) -> BoxFuture<'a, Detections> {
        Box::pin(async move {
            let options = EvaluationOptions::default();
            let event = Arc::new(Event::tool_result("audit", json!({}), content));
            let decode_cache = DecodeCache::default();
            let mut trace = Trace::default();
            let mut is_complete = true;
            for policy in &self.policies {
                if !is_selected(policy) {
                    continue;
                }
                // A suspended check runs again in the same context, which holds the model's response.
                let context = self.create_context(&options);
                match policy.check_event(&event, &decode_cache, &options, || context.clone()).await
                {
                    Ok(Some(verdict)) => trace.record_detected_values(&event, &verdict.findings),
                    Ok(None) => {}
                    Err(_) => is_complete = false,
                }
            }
            Detections { values: trace.detected_values, is_complete }
        })
    }
}

/// A policy that streams judges spans of text, unlike one that classifies a whole message.
fn is_model_detector(policy: &Policy) -> bool {
    policy.grants.contains(&Grant::Inference) && policy.get_streaming().is_some()
}
