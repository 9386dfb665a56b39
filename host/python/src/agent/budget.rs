//! Charges a framework's model calls to the caller's budgets.

use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use varco::audit::InteractionStatus;
use varco::internal::{CacheWrite, CallBounds, OutputLimit, RefusalCause};
use varco::{BilledUsage, Event, Usage};
use varco_llm::{Charge, InputSize, may_be_billed};

use super::part::{Part, Role};
use super::state::{RunState, reject_event};
use crate::conversion::Text;
use crate::operation::Operation;
use crate::process::{ProcessLocal, get_runtime};

/// The framework owns the call's timeout, so a lease is renewed for this long.
const MAX_CALL_DURATION: Duration = Duration::from_hours(1);
/// The lowest `max_output_tokens` that the Responses API accepts.
const MIN_OUTPUT_LIMIT: u64 = 16;

/// A `varco.adapters._budget.RequestBounds`.
#[derive(FromPyObject)]
pub struct RequestBounds {
    model: String,
    parts: Vec<Part>,
    definitions: Vec<Text>,
    max_tokens: Option<u64>,
}

impl RequestBounds {
    fn measure_input(&self) -> InputSize {
        let mut size = InputSize {
            byte_count: self.definitions.iter().map(|definition| definition.0.len()).sum(),
            message_count: self.parts.len() + self.definitions.len(),
            unread_part_count: 0,
            has_tools: !self.definitions.is_empty(),
        };
        for part in &self.parts {
            size.byte_count += part.count_bytes() + part.call_id.len() + part.tool.len();
            // The text of reasoning may only summarize the tokens that the provider charges for.
            size.unread_part_count +=
                part.unread_kinds.len() + usize::from(part.role == Role::Reasoning);
        }
        size
    }
}

/// A `varco.adapters._budget.TokenUsage`.
#[derive(FromPyObject)]
struct TokenUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

impl From<TokenUsage> for BilledUsage {
    fn from(usage: TokenUsage) -> Self {
        let TokenUsage { input_tokens, output_tokens, .. } = usage;
        let mut billed = Self::from(Usage { input_tokens, output_tokens });
        billed.cache_read_tokens = usage.cache_read_tokens;
        billed.cache_write_tokens = usage.cache_write_tokens;
        billed
    }
}

impl RunState {
    /// Reserves the maximum cost of `request`. If it does not fit in a cap, the run is blocked.
    pub async fn reserve_budget(&mut self, request: RequestBounds) -> PyResult<ModelCharge> {
        let input_tokens = request.measure_input().estimate_max_tokens();
        let limit = OutputLimit::Adjustable { max: request.max_tokens, min: MIN_OUTPUT_LIMIT };
        let bounds = CallBounds {
            cache_write: CacheWrite::Short,
            ..CallBounds::new(&request.model, input_tokens, limit, MAX_CALL_DURATION)
        };
        let refusal = match Charge::reserve(&self.session.wallet(), &bounds).await {
            Ok(charge) => return Ok(ModelCharge(ProcessLocal::new(charge.into()))),
            Err(refusal) => refusal,
        };
        let error = reject_event(&mut self.session, Event::perimeter(0), refusal.failure).await;
        if refusal.cause != RefusalCause::Store {
            self.session.set_status(InteractionStatus::BudgetExceeded, None);
        }
        Err(error)
    }
}

/// Budget reserved for one model call. Only the first `settle` or `abandon` has an effect.
#[pyclass(frozen, module = "varco._native")]
pub struct ModelCharge(ProcessLocal<Mutex<Charge>>);

impl ModelCharge {
    fn take_charge(&self) -> PyResult<Charge> {
        Ok(std::mem::take(&mut *self.0.get()?.lock()))
    }
}

#[pymethods]
impl ModelCharge {
    /// Returns the output limit that the request must set, if the budget cannot afford its own.
    fn get_lowered_limit(&self) -> PyResult<Option<u64>> {
        Ok(self.0.get()?.lock().lowered_limit())
    }

    /// Charges `usage`, or the full reservation if that has no input tokens.
    fn settle(&self, usage: TokenUsage, action: String) -> PyResult<Operation> {
        let mut charge = self.take_charge()?;
        let usage = (usage.input_tokens > 0).then(|| usage.into());
        Ok(Operation::new(async move {
            charge.settle(usage, &action).await;
            Ok(())
        }))
    }

    /// Ends a call that has no reply. The reservation is released if the request was not sent, or if
    /// the provider's error `status` means that it generated nothing. Otherwise it is charged.
    fn abandon(&self, is_sent: bool, status: Option<u16>) -> PyResult<()> {
        let mut charge = self.take_charge()?;
        let _context = get_runtime()?.enter();
        let status = status.and_then(|status| status.try_into().ok());
        if !(is_sent && status.is_none_or(may_be_billed)) {
            charge.release();
        }
        drop(charge);
        Ok(())
    }
}
