//! Fact sources: the event, a closure, an HTTP server and a database.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use varco::{Caller, FailureKind, Guard, Outcome, Report, Source};

use crate::support::mock::start_scripted_server;
use crate::support::*;

const OWN_ORDERS_RULE: &str = r#"settings.rules = [{ when = 'tool == "refund" && !(args.order in facts.orders)', action = 'block' }]"#;

async fn check_tool_call(guard: &Guard, user: &str, tool: &str, order: &str) -> Report {
    guard.begin(Caller::user(user)).tool_call(tool, json!({"order": order})).await.report
}

/// Returns the `orders` fact as the guest receives it, or the failure's detail.
async fn get_orders_fact(guard: &Guard, user: &str, order: &str) -> Result<Value, String> {
    let report = check_tool_call(guard, user, "t", order).await;
    match report.errors.first() {
        Some(error) => Err(error.failure.detail.clone()),
        None => Ok(report.reason.unwrap().parse::<Value>().unwrap()["orders"].take()),
    }
}

fn format_probe_config(fact: &str) -> String {
    format_policy("probe.wasm", "grants = ['facts']") + "[facts.orders]\n" + fact
}

#[tokio::test]
async fn fact_is_fetched_lazily_once_per_event() {
    let fetch_count = Arc::new(AtomicUsize::new(0));
    let counter = fetch_count.clone();
    let builder = create_guard_builder().fact("orders", move |event| {
        counter.fetch_add(1, Ordering::Relaxed);
        async move { Ok(json!([event.caller.user])) }
    });
    let guard = builder
        .load(create_source(&format_policy("tool-rules", OWN_ORDERS_RULE).repeat(2)))
        .await
        .unwrap();
    assert_decided(&check_tool_call(&guard, "ann", "search", "bob").await, Outcome::Allow, None);
    assert_decided(&check_tool_call(&guard, "ann", "refund", "ann").await, Outcome::Allow, None);
    assert_decided(
        &check_tool_call(&guard, "ann", "refund", "bob").await,
        Outcome::Block,
        Some("tool-rules"),
    );

    let mut interaction = guard.begin(Caller::user("ann"));
    interaction.set_fact("orders", json!(["bob"]));
    assert_decided(
        &interaction.tool_call("refund", json!({"order": "bob"})).await.report,
        Outcome::Allow,
        None,
    );
    assert_eq!(fetch_count.load(Ordering::Relaxed), 2);
}

/// Creates a builder with one instance, whose `orders` fact hangs, fails or panics depending on the
/// user.
fn create_faulty_fact_builder() -> varco::GuardBuilder {
    let engine = create_engine(None, 1);
    Guard::builder().engine(&engine).fact("orders", async |event| {
        match event.caller.user.as_deref() {
            Some("stalls") => std::future::pending().await,
            Some("fails") => anyhow::bail!("the shop is closed"),
            Some("panics") => panic!("oops"),
            _ => Ok(json!(1)),
        }
    })
}

#[tokio::test]
async fn pending_fact_fetch_holds_no_instance() {
    let builder = create_faulty_fact_builder();
    let guard =
        builder.load(create_source(&format_probe_config("timeout_ms = 600000"))).await.unwrap();
    let stalled = async { panic!("{:?}", get_orders_fact(&guard, "stalls", "").await) };
    futures_lite::future::or(stalled, async {
        assert_eq!(get_orders_fact(&guard, "ann", "").await, Ok(json!(1)))
    })
    .await;
}

#[tokio::test]
async fn failed_fact_fetch_blocks() {
    let builder = create_faulty_fact_builder();
    let guard = builder.load(create_source(&format_probe_config("timeout_ms = 20"))).await.unwrap();
    for (user, cause) in [
        ("stalls", "timed out after 20 ms"),
        ("fails", "the shop is closed"),
        ("panics", "panicked"),
    ] {
        let report = check_tool_call(&guard, user, "t", "").await;
        assert_eq!(
            (report.outcome, report.errors[0].failure.kind),
            (Outcome::Block, FailureKind::Dependency)
        );
        assert_contains(&report.errors[0].failure.detail, cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn http_fact_escapes_url_parameters() {
    let (url, requests) =
        start_scripted_server(vec![json!(["A-1"]), json!(["A-1"]), json!({"error": "secret"})])
            .await;
    let fact = format!(
        "[facts.orders]\nhttp = '{url}/users/{{user}}/orders?only={{args.order}}'\ntoken_env = 'TOKEN'"
    );
    let project = Project::new(&(format_policy("tool-rules", OWN_ORDERS_RULE) + &fact));
    let calls = [("ann", "A-1"), ("a/../b?", "x&all=1"), ("..", "A-1"), ("ann", "secret")];
    let events = calls.map(|(user, order)| {
        json!({"layer": "tool", "tool": "refund", "user": user, "arguments": {"order": order}})
            .to_string()
    });
    let check = run_command(
        project.build_varco_command(&["check", "--jsonl"]).env("TOKEN", "t-1"),
        events.join("\n"),
    );
    let decisions = check.parse_json_lines();
    assert_eq!(
        decisions.iter().map(|decision| &decision["outcome"]).collect::<Vec<_>>(),
        ["allow", "block", "block", "block"]
    );
    assert_eq!(
        decisions[3]["errors"][0]["detail"],
        "fact `orders` failed: the server returned 401 Unauthorized"
    );

    let requests = requests.lock().unwrap();
    let paths: Vec<_> = requests.iter().take(2).map(|request| &request.path).collect();
    assert_eq!(
        paths,
        ["/users/ann/orders?only=A-1", "/users/a%2F..%2Fb%3F/orders?only=x%26all%3D1"]
    );
    assert_eq!(
        (requests.len(), requests[0].headers["authorization"].to_str().unwrap()),
        (3, "Bearer t-1")
    );
}

const CREATE_ORDERS_SQL: &str = "drop table if exists orders;
    create table orders (id text, customer text, total numeric, note text);
    insert into orders values ('A-1', 'ann', 24.9, null), ('A-2', 'ann', 120, 'é'), ('B-1', 'bob', 39, null);";

async fn assert_queries_succeed(project: &Project, database: &str) {
    let run_query = async |sql: &str, keys: &str, user: &str| {
        project.write("probe.wasm", get_guest_wasm("probe"));
        project.write(
            "varco.toml",
            format_probe_config(&format!(
                "database = '{database}'\nsql = '{sql}'\ntimeout_ms = 60000\n{keys}"
            )),
        );
        let guard = create_guard_builder()
            .load(Source::file(project.path("varco.toml")).unwatched())
            .await
            .unwrap();
        get_orders_fact(&guard, user, "A-2").await
    };
    let own_orders_sql = "select id from orders where customer = $1 order by id;";
    let user_params = "params = ['user']";
    assert_eq!(run_query(own_orders_sql, user_params, "ann").await, Ok(json!(["A-1", "A-2"])));
    assert_eq!(run_query(own_orders_sql, user_params, "' or '1'='1").await, Ok(json!([])));
    assert_eq!(
        run_query(
            "select id, total, note from orders where customer = $1 order by id",
            user_params,
            "ann"
        )
        .await,
        Ok(
            json!([{"id": "A-1", "total": 24.9, "note": null}, {"id": "A-2", "total": 120, "note": "é"}])
        )
    );
    let count_sql = "select count(*) from orders where id = $2 and customer = $1";
    assert_eq!(
        run_query(count_sql, "params = ['user', 'args.order']\nsingle = true", "ann").await,
        Ok(json!(1))
    );
    assert_contains(&run_query("select id from ordres", "", "ann").await.unwrap_err(), "ordres");
    assert!(run_query("delete from orders returning id", "", "ann").await.is_err());
    assert_eq!(
        run_query("select count(*) from orders", "single = true", "ann").await,
        Ok(json!(3))
    );
    let cast_result = run_query("select cast($1 as integer)", user_params, "secret").await;
    assert!(!format!("{cast_result:?}").contains("secret"), "{cast_result:?}");
}

#[tokio::test]
async fn sqlite_fact_runs_read_only_queries() {
    let project = Project::empty();
    let mut database = SqliteConnection::connect(&format!(
        "sqlite://{}?mode=rwc",
        project.path("shop.db").display()
    ))
    .await
    .unwrap();
    sqlx::raw_sql(AssertSqlSafe(CREATE_ORDERS_SQL)).execute(&mut database).await.unwrap();
    assert_queries_succeed(&project, "sqlite://shop.db").await;
}

/// `.ci/run` starts the PostgreSQL server.
#[tokio::test]
async fn postgres_fact_runs_read_only_queries() {
    let Some(url) = get_service_variable("VARCO_TEST_POSTGRES") else { return };
    sqlx::raw_sql(AssertSqlSafe(CREATE_ORDERS_SQL))
        .execute(&mut PgConnection::connect(&url).await.unwrap())
        .await
        .unwrap();
    assert_queries_succeed(&Project::empty(), &url).await;
}

#[tokio::test]
async fn invalid_fact_source_is_rejected_at_load() {
    for (fact, cause) in [
        ("", "set one of `http` and `sql`"),
        ("http = 'http://{tenant}.shop.example/'", "is not allowed in the host"),
        ("http = 'http://127.0.0.1/{usr}'", "unknown parameter `usr`"),
        ("sql = 'select 1'", "set one of `database`"),
        ("sql = 'select $1'\ndatabase = 'sqlite://x.db'", "one for each of `params`"),
        ("sql = 'select 1'\ndatabase = 'mysql://x'", "sqlite: or postgres:"),
        ("sql = 'select 1'\ndatabase_env = 'VARCO_NO_SUCH'", "VARCO_NO_SUCH is not set"),
    ] {
        assert_contains(
            &create_guard_builder()
                .load(create_source(&format_probe_config(fact)))
                .await
                .err()
                .unwrap()
                .to_string(),
            cause,
        );
    }
}
