//! `/v1/approvals`. An operator with a `tenant` has access to that tenant's approvals only.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use varco::Control;
use varco::approvals::{Answer, Approval, ApprovalError};

use crate::config::OperatorConfig;
use crate::error::ApiError;
use crate::extract::{Approver, Operator, Viewer};

const MAX_RECENT_APPROVALS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalQuery {
    /// Whether to include decided approvals.
    #[serde(default)]
    all: bool,
    tenant: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionRequest {
    decision: DecisionKind,
    /// Replacement content: a tool call's complete arguments, or a text.
    edit: Option<Value>,
    /// A note for the audit log.
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum DecisionKind {
    Approve,
    Reject,
}

/// Loads the approval `id`. Another tenant's approval is reported as not found.
pub async fn load_visible_approval(
    control: &Control,
    operator: &OperatorConfig,
    id: &str,
) -> Result<Approval, ApprovalError> {
    let approval = control.approvals().get(id).await?;
    if operator.can_view(&approval.caller) { Ok(approval) } else { Err(ApprovalError::NotFound) }
}

pub async fn list_approvals(operator: Operator<Viewer>) -> Result<Json<Vec<Approval>>, ApiError> {
    let ApprovalQuery { all, tenant } = operator.request.parse_query()?;
    let service = operator.request.snapshot.control().approvals();
    let mut approvals = if all {
        let tenant_filter = operator.config.tenant.as_deref().or(tenant.as_deref());
        service.list_open_and_recent(tenant_filter, MAX_RECENT_APPROVALS).await?
    } else {
        service.list_pending().await?
    };
    approvals.retain(|approval| {
        operator.config.can_view(&approval.caller)
            && (tenant.is_none() || approval.caller.tenant == tenant)
    });
    Ok(Json(approvals))
}

pub async fn get_approval(
    Path(id): Path<String>,
    operator: Operator<Viewer>,
) -> Result<Json<Approval>, ApiError> {
    let control = operator.request.snapshot.control();
    Ok(Json(load_visible_approval(control, &operator.config, &id).await?))
}

pub async fn decide_approval(
    Path(id): Path<String>,
    mut operator: Operator<Approver>,
) -> Result<Json<Approval>, ApiError> {
    let (DecisionRequest { decision, edit, note }, _) = operator.request.read_json().await?;
    let answer = match decision {
        DecisionKind::Approve => edit.map_or(Answer::Approve, Answer::Edit),
        DecisionKind::Reject => Answer::Reject,
    };
    let control = operator.request.snapshot.control();
    let Approval { id, .. } = load_visible_approval(control, &operator.config, &id).await?;
    Ok(Json(control.approvals().decide(&id, answer, &operator.config.name, note.as_deref()).await?))
}
