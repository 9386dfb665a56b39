//! An HTTP client for the console, with a session cookie and a CSRF token.

use reqwest::RequestBuilder;
use reqwest::redirect::Policy;

use crate::server::support::*;
use crate::support::*;

#[derive(Clone)]
pub struct ConsoleSession {
    pub server_url: String,
    pub cookie: String,
    pub csrf_token: String,
}

/// Builds a form submission that does not follow redirects.
fn build_form_request(url: String, fields: &[(&str, &str)]) -> RequestBuilder {
    let client = reqwest::Client::builder().redirect(Policy::none()).build().unwrap();
    client.post(url).body(serde_urlencoded::to_string(fields).unwrap())
}

impl ConsoleSession {
    /// Signs in with the key `key-{operator_name}`, and asserts the cookie's attributes.
    pub async fn sign_in(server: &TestServer, operator_name: &str) -> Self {
        let url = format!("{}/console/sign-in", server.url);
        let key = format!("key-{operator_name}");
        let response = send_request(build_form_request(url, &[("key", &key)])).await;
        let set_cookie = response.headers["set-cookie"].to_str().unwrap();
        for attribute in ["HttpOnly", "SameSite=Lax", "Path=/console"] {
            assert_contains(set_cookie, attribute);
        }
        let mut session = Self {
            server_url: server.url.clone(),
            cookie: set_cookie.split(';').next().unwrap().into(),
            csrf_token: String::new(),
        };
        let page = session.get_page("").await.body;
        session.csrf_token =
            page.split("name=\"proof\" value=\"").nth(1).unwrap().chars().take(64).collect();
        session
    }

    pub async fn get_page(&self, path: &str) -> TestResponse {
        let url = format!("{}/console{path}", self.server_url);
        send_request(reqwest::Client::new().get(url).header("cookie", &self.cookie)).await
    }

    pub fn post_form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let url = format!("{}/console{path}", self.server_url);
        let fields = [&[("proof", &*self.csrf_token)], fields].concat();
        build_form_request(url, &fields).header("cookie", &self.cookie)
    }

    pub async fn is_signed_in(&self) -> bool {
        self.get_page("/audit").await.body.contains("Sign out")
    }
}
