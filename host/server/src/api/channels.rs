//! `/channels/{name}`: callbacks from notification channels.

use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{Request, Response};

use crate::error::ApiError;
use crate::extract::RequestContext;

/// Large enough for an edited long reply together with Slack's copy of the message.
const MAX_CALLBACK_MIB: u32 = 1;

/// The route is public because each channel authenticates its own sender.
pub async fn receive_callback(
    Path(name): Path<String>,
    parts: Parts,
    mut request: RequestContext,
) -> Result<Response<String>, ApiError> {
    let (body, _body_permit) = request.read_limited_body(MAX_CALLBACK_MIB).await?;
    let control = request.snapshot.control();
    Ok(varco_channels::receive(control, &name, Request::from_parts(parts, &body)).await)
}
