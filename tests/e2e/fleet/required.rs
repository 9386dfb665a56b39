//! Required policies, and tenants with different sets on one server.

use serde_json::json;
use sha2::{Digest, Sha256};
use varco::Caller;

use crate::server::console::session::ConsoleSession;
use crate::server::support::*;
use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::*;

const PASSWORD_MESSAGE: &str = "Connect to postgres://admin:Xk29fjq7Lm@db.example.com/shop";

/// Returns the manual's recipe, with the API keys `key-acme-app` and `key-globex-app`.
fn read_tenant_recipe() -> String {
    let blocks = extract_code_blocks(&read_repository_file("docs/serving.md"), "toml");
    let mut recipe = blocks.into_iter().find(|block| block.contains("[[key]]")).unwrap();
    for (digit, key) in [("1", "key-acme-app"), ("2", "key-globex-app")] {
        recipe = recipe.replace(&digit.repeat(64), &hex::encode(Sha256::digest(key)));
    }
    recipe
}

#[tokio::test(flavor = "multi_thread")]
async fn documented_tenants_get_their_own_sets() {
    let server = TestServer::start(&read_tenant_recipe()).await;
    let message = format!("{PASSWORD_MESSAGE} and write to ann@example.com");
    for (key, is_email_forwarded) in [("key-acme-app", false), ("key-globex-app", true)] {
        server.upstream.set_next_reply(MockReply::new(&[Item::assistant("Try Initech.")]));
        let body = server.build_body(&[Item::user(&message)]);
        let response =
            send_request(server.post("/v1/chat/completions", &body).bearer_auth(key)).await;
        let forwarded = server.upstream.last_request().body.to_string();
        assert!(!forwarded.contains("Xk29fjq7Lm"), "{key}: {forwarded}");
        assert_eq!(forwarded.contains("ann@example.com"), is_email_forwarded, "{key}");
        assert_eq!(response.body.contains("Initech"), key == "key-acme-app", "{response:?}");
    }
    for (header, value) in [("varco-agent", "globex"), ("varco-tenant", "globex")] {
        let request = server.post("/v1/chat/completions", &server.build_body(&[Item::user("Hi")]));
        let response =
            send_request(request.bearer_auth("key-acme-app").header(header, value)).await;
        assert_eq!(response.status, 403, "{header}");
    }
}

#[test]
fn validate_lists_the_documented_assignments() {
    let output = Project::new(&read_tenant_recipe()).run(&["validate"], "");
    let page = read_repository_file("docs/serving.md");
    assert_contains(&output.stderr, &extract_code_blocks(&page, "text")[0]);
}

#[test]
fn assignments_follow_handoffs_and_token_claims() {
    let toml = build_base_config()
        + "[agent]\nname = 'front'\nhandoffs = ['billing']\n\
           [agents.billing]\ndescription = 'Bills'\npolicies = ['pii']\n\
           [agents.internal]\npolicies = ['words']\n\
           [[jwt]]\nissuer = 'i'\naudience = 'a'\nsecret_env = 'S'\nagents = ['internal']\n\
           claims.tenant = 'org'\n"
        + &build_credential("key", "shop", "tenant = 'acme'\nagents = ['*']");
    let output = Project::new(&toml).run(&["validate", "--json"], "");
    assert_eq!(output.status, 0, "{}", output.stderr);
    let build_row = |agent, tenants: &[&str], policies: &[&str], skipped: &[&str]| {
        json!({
            "agent": agent,
            "tenants": tenants,
            "any_tenant": tenants.is_empty(),
            "policies": policies,
            "skipped": skipped,
        })
    };
    let expected = [
        build_row("billing", &["acme"], &["pii"], &["words"]),
        build_row("front", &["acme"], &["pii", "words"], &[]),
        build_row("internal", &[], &["words"], &["pii"]),
    ];
    assert_eq!(output.parse_json_lines()[0]["agents"], json!(expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn console_shows_a_tenant_only_its_own_assignments() {
    let operator = build_credential("operator", "ann", "role = 'viewer'\ntenant = 'acme'");
    let server = TestServer::start(&(read_tenant_recipe() + &operator)).await;
    for (operator, sees_other_tenant) in [("boss", true), ("ann", false)] {
        let page =
            ConsoleSession::sign_in(&server, operator).await.get_page("/policies").await.body;
        assert_contains(&page, "<td>acme</td><td>secrets, pii</td><td>no-rivals</td>");
        assert_eq!(page.contains("globex"), sees_other_tenant, "{operator}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn reload_warns_about_a_new_policy_that_an_agent_skips() {
    let recipe = read_tenant_recipe();
    let server = TestServer::start(&recipe).await;
    server.reload_config(&(recipe + &format_policy("size", "settings.max = 100"))).await;
    let warning = "the new policy `size` is not in the `policies` list of `acme`, `globex`";
    wait_until(async || server.read_log().contains(warning).then_some(())).await;
    assert_eq!(server.read_log().matches("the new policy").count(), 1);
}

#[tokio::test]
async fn presets_protect_an_agent_with_an_empty_policy_list() {
    for preset in ["chat", "rag", "coding"] {
        let guard = load_guard(&(read_preset(preset) + "[agents.acme]\npolicies = []")).await;
        let caller = Caller { agent: Some("acme".into()), ..Caller::user("u-1") };
        let text = guard.begin(caller).input(PASSWORD_MESSAGE).await.ruling.into_result().unwrap();
        assert!(!text.contains("Xk29fjq7Lm"), "{preset}: {text}");
    }
}
