//! Sign-in and sign-out.

use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{Html, IntoResponse, Redirect, Response};
use cookie::Cookie;
use maud::html;
use serde::Deserialize;

use crate::auth::hash_credential;
use crate::config::ServerConfig;
use crate::console::components::{render_alert, render_document};
use crate::console::error::PageResult;
use crate::console::layout::render_page;
use crate::console::session::{
    ConsoleSession, build_session_cookie, create_session, parse_urlencoded, read_same_origin_form,
};
use crate::extract::RequestContext;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignInForm {
    key: String,
    next: String,
    expired: bool,
}

pub async fn show_form(request: RequestContext) -> PageResult {
    let SignInForm { next, expired, .. } = request.parse_query()?;
    let message = expired.then_some("Your session has expired. Sign in to continue.");
    Ok(render_form(request.snapshot.config(), &next, message).into_response())
}

/// Renders a page with no data. `console.js` reads the operator and the CSRF token from it before it
/// submits a form.
pub async fn show_session(session: ConsoleSession) -> PageResult {
    Ok(render_page(&session, "Session", html! { p { "You are signed in." } }))
}

pub async fn sign_in(mut request: RequestContext) -> PageResult {
    let SignInForm { key, next, .. } =
        parse_urlencoded(&read_same_origin_form(&mut request).await?)?;
    let config = request.snapshot.config();
    let key_digest = hash_credential(key.trim());
    if request.snapshot.credentials().find_operator(&key_digest).is_none() {
        let form = render_form(config, &next, Some("That is not an operator's key."));
        return Ok((StatusCode::UNAUTHORIZED, form).into_response());
    }
    let mut cookie = build_session_cookie(create_session(&request.snapshot, key_digest).await?);
    let origin = request.headers.get("origin").and_then(|value| value.to_str().ok());
    let is_https = |url: Option<&str>| url.is_some_and(|url| url.starts_with("https://"));
    cookie.set_secure(
        config.tls.is_some() || is_https(config.public_url.as_deref()) || is_https(origin),
    );
    // Prevents an open redirect.
    let is_console_path = next.starts_with("/console/")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
        && !next.contains("..");
    Ok(redirect_with_cookie(if is_console_path { &next } else { "/console" }, &cookie))
}

pub async fn sign_out(session: ConsoleSession) -> PageResult {
    session.delete_from_store().await?;
    let mut cookie = build_session_cookie(String::new());
    cookie.make_removal();
    Ok(redirect_with_cookie("/console/sign-in", &cookie))
}

fn redirect_with_cookie(url: &str, cookie: &Cookie) -> Response {
    ([(SET_COOKIE, cookie.to_string())], Redirect::to(url)).into_response()
}

fn render_form(config: &ServerConfig, next_url: &str, error: Option<&str>) -> Html<String> {
    let body = html! {
        main.standalone {
            h1.brand { img src="/console/icon.svg" alt=""; "Varco" }
            @if let Some(error) = error { (render_alert(error)) }
            form.card method="post" action="/console/sign-in" {
                input type="hidden" name="next" value=(next_url);
                label {
                    "Your operator's key"
                    input type="password" name="key" autocomplete="current-password"
                        required autofocus;
                }
                button.primary { "Sign in" }
            }
            @if config.operators.is_empty() {
                p.quiet {
                    "There is no operator yet. Add one with "
                    code { "varco key NAME --operator approver >> varco.toml" }
                }
            }
        }
    };
    render_document("Sign in", body)
}
