//! `GET /v1/holds/{id}`: long polling on one of the client's own approvals.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use varco::approvals::{Approval, ApprovalError, ApprovalStatus};

use crate::error::ApiError;
use crate::extract::{AnyApi, AuthenticatedClient};
use crate::state::LifecycleStage;

const MAX_WAIT: Duration = Duration::from_secs(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitQuery {
    /// Seconds to wait for a decision, up to 300.
    #[serde(default)]
    wait: u64,
}

/// The status of a hold's approval.
#[derive(Serialize, JsonSchema)]
pub struct HoldResponse {
    id: String,
    status: ApprovalStatus,
    #[schemars(with = "String")]
    expires: Timestamp,
}

/// Returns the client's approval `id` once it is decided, the query's `wait` has elapsed, or the
/// server starts draining. `client` is borrowed mutably because it is not `Sync`.
pub async fn wait_for_approval<A>(
    client: &mut AuthenticatedClient<A>,
    id: &str,
) -> Result<Approval, ApiError> {
    let WaitQuery { wait } = client.request.parse_query()?;
    let approvals = client.request.snapshot.control().approvals();
    let approval = approvals.get(id).await?;
    if !client.identity.can_act_as(&approval.caller) {
        return Err(ApprovalError::NotFound.into());
    }
    if wait == 0 || approval.status != ApprovalStatus::Pending {
        return Ok(approval);
    }
    let app = &client.request.app;
    tokio::select! {
        decided = approvals.wait(id) => Ok(decided?),
        () = tokio::time::sleep(Duration::from_secs(wait).min(MAX_WAIT)) => Ok(approval),
        () = app.wait_for_stage(LifecycleStage::Draining) => Ok(approval),
    }
}

pub async fn get_hold(
    Path(id): Path<String>,
    mut client: AuthenticatedClient<AnyApi>,
) -> Result<Json<HoldResponse>, ApiError> {
    let Approval { id, status, expires, .. } = wait_for_approval(&mut client, &id).await?;
    Ok(Json(HoldResponse { id, status, expires }))
}
