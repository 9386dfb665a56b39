use super::*;

#[test]
fn finds_credentials_of_any_scheme() {
    assert_redactions(&[
        "Authorization: Bearer ⟦abc123def456ghi789⟧",
        "Authorization: Basic ⟦YW5uOmhvcnNl⟧",
        "Authorization: ApiKey ⟦FAKE0000fake1111FAKE2222⟧",
        "Authorization: ⟦FAKE0000fake1111FAKE2222⟧",
        "Proxy-Authorization: Negotiate ⟦FAKE0000fake1111FAKE2222==⟧",
        r#"{"Authorization": "Basic ⟦YW5uOkZha2U5cHc0VGVzdA==⟧"}"#,
        "headers={'Authorization': 'Token ⟦FAKE0000fake1111FAKE2222⟧'}",
        r#"request.setHeader("Authorization", "SSWS ⟦FAKE0000fake1111FAKE2222⟧")"#,
        r#"curl -H "authorization: Bot ⟦FAKE0000fake1111FAKE2222⟧" https://api.example"#,
        r#"Authorization: Digest username="ann", response="⟦0000fa4e1111fa4e2222fa4e3333fa4e⟧""#,
        "Use bearer ⟦FAKE0000fake1111FAKE2222⟧.",
    ]);
}

#[test]
fn finds_api_key_headers() {
    assert_redactions(&[
        "Ocp-Apim-Subscription-Key: ⟦0000fa4e1111fa4e2222fa4e3333fa4e⟧",
        "curl -H 'X-Api-Key: ⟦Fake9xy4Test⟧' https://api.example",
        "PRIVATE-TOKEN: ⟦FAKE0000fake1111⟧",
        "x-functions-key: ⟦FAKE0000fake1111FAKE2222==⟧",
    ]);
}

#[test]
fn finds_only_session_cookies() {
    assert_redactions(&[
        "Set-Cookie: JSESSIONID=⟦FAKE0000fake1111FAKE2222⟧; HttpOnly",
        "Cookie: theme=dark2024; connect.sid=⟦s%3AFAKE0000fake1111.FAKE2222⟧; _ga=GA1.2.1234567890",
        r#"{"cookie": "lang=en; sessionid=⟦fake0000fake1111fake2222⟧"}"#,
    ]);
}

#[test]
fn reads_on_after_many_headers_on_one_line() {
    assert_redactions(&[
        r#"["Cookie: a=1", "Cookie: b=2", "Cookie: c=3", "Cookie: d=4", "Cookie: e=5", "password=⟦fakehorse⟧"]"#,
    ]);
}

#[test]
fn ignores_headers_without_credentials() {
    assert_redactions(&[
        "Authorization: Bearer <token>",
        "Authorization: Bearer YOUR_ACCESS_TOKEN",
        r#"headers = {"Authorization": f"Bearer {token}"}"#,
        r#"headers["Authorization"] = "Basic " + b64encode(credentials)"#,
        "Authorization: required for administrators",
        "authorization: Option<Base64Header>,",
        r#"WWW-Authenticate: Bearer error="invalid_token""#,
        "the bearer responsibilities",
    ]);
}

#[test]
fn finds_headers_in_structured_json() {
    let result = json!({"headers": {
        "Authorization": "Basic YW5uOkZha2U5cHc0VGVzdA==",
        "Set-Cookie": ["sid=FAKE0000fake1111; Path=/"],
    }});
    assert_eq!(find_in_result(result), ["YW5uOkZha2U5cHc0VGVzdA==", "FAKE0000fake1111"]);
}
