//! The page that an approval email links to. Only a POST decides, because mail scanners open links.

use http::{HeaderValue, Method, Request, Response, StatusCode};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Deserialize;
use varco::Control;
use varco::approvals::{Approval, ApprovalError, ApprovalStatus};
use varco::notices::ChannelConfig;

use crate::decision_form::DecisionForm;
use crate::escape::escape_invisible_characters;
use crate::response::{create_response, get_http_status};
use crate::summary::Summary;

const STYLE: &str = ":root{color-scheme:light dark}\
    body{font:16px/1.5 system-ui;max-width:42rem;\
    margin:2rem auto;padding:0 1rem}\
    h1{font-size:1.3rem}dt{font-weight:600}dd{margin:0 0 .7rem;white-space:pre-wrap;overflow-wrap:anywhere}\
    textarea,input,select{width:100%;box-sizing:border-box;font:16px monospace;padding:.5rem}\
    label,details{display:block;margin:1rem 0}\
    .field label{margin:.7rem 0 0;overflow-wrap:anywhere}\
    button{font:inherit;padding:.5rem 1.4rem;margin:.5rem .5rem 0 0}\
    [role=alert]{border-left:4px solid #d33;padding-left:.7rem}";
const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct LinkQuery {
    token: String,
}

pub async fn handle_request(
    control: &Control,
    config: &ChannelConfig,
    request: Request<&[u8]>,
) -> Response<String> {
    let query = request.uri().query().unwrap_or_default();
    let LinkQuery { token } = serde_urlencoded::from_str(query).unwrap_or_default();
    let (approval, recipient) = match resolve_token(control, config, &token).await {
        Ok(resolved) => resolved,
        Err(error) => {
            let body = html! { p role="alert" { "This link is not valid: " (error) "." } };
            return create_page_response(get_http_status(&error), body);
        }
    };
    let form: DecisionForm = match *request.method() {
        Method::POST => serde_urlencoded::from_bytes(request.body()).unwrap_or_default(),
        _ => DecisionForm::default(),
    };
    let approver = format!("{}:{recipient}", config.name());
    let result = if form.is_submitted() {
        form.submit_decision(&control.approvals(), &approval, &approver).await
    } else {
        Ok(approval.clone())
    };
    match result {
        Ok(current) => {
            create_page_response(StatusCode::OK, render_approval(&current, &form, control))
        }
        Err(error) => {
            let current =
                if let ApprovalError::Closed(closed) = &error { closed } else { &approval };
            let body = html! {
                p role="alert" { "Nothing was decided: " (escape_invisible_characters(&error.to_string())) "." }
                (render_approval(current, &form, control))
            };
            create_page_response(get_http_status(&error), body)
        }
    }
}

/// Returns the approval and the recipient of `token`. Removing a recipient from `to` revokes that
/// recipient's tokens.
async fn resolve_token(
    control: &Control,
    config: &ChannelConfig,
    token: &str,
) -> Result<(Approval, String), ApprovalError> {
    let (approval, recipient) = control.approvals().resolve_decision_token(token).await?;
    if !config.to.contains(&recipient) {
        return Err(ApprovalError::NotFound);
    }
    Ok((approval, recipient))
}

fn render_approval(approval: &Approval, submitted: &DecisionForm, control: &Control) -> Markup {
    let Summary { title, fields } = Summary::from_approval(approval, control);
    html! {
        h1 { (title) }
        dl { @for (name, value) in fields { dt { (name) } dd { (value) } } }
        @if approval.status == ApprovalStatus::Pending {
            form method="post" { (submitted.render_controls(approval)) }
        }
    }
}

fn create_page_response(status: StatusCode, body: Markup) -> Response<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Varco approval" }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    let mut response = create_response(status, "text/html; charset=utf-8", page.into_string());
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
