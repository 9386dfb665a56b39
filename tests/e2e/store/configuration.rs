//! Creating and configuring a store.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use sqlx::PgPool;
use varco::{Caller, Outcome};
use varco_store::KeySource;

use super::format_quota;
use crate::support::mock::format_model;
use crate::support::stores::TestStore;
use crate::support::*;

#[test]
fn check_creates_database_only_when_needed() {
    let project = Project::new(
        &(format_policy("pii", "") + &format_policy("injection", "") + &format_quota(1)),
    );
    let count_files = || std::fs::read_dir(project.path("")).unwrap().count();
    let check_refund = |extra_arguments: &[&str]| {
        project
            .run(
                &[
                    &["check", "--layer", "tool", "--tool", "refund", "--user", "ann", "{}"],
                    extra_arguments,
                ]
                .concat(),
                "",
            )
            .status
    };
    for command in [
        &["check", "--layer", "input", "hi"][..],
        &["approvals"],
        &["tickets"],
        &["audit"],
        &["report"],
    ] {
        assert_eq!(project.run(command, "").status, 0);
    }
    assert_eq!((check_refund(&["--dry-run"]), count_files()), (0, 1));
    assert_eq!([check_refund(&[]), check_refund(&[]), check_refund(&["--dry-run"])], [0, 1, 0]);
    assert_eq!(project.path("varco.db").metadata().unwrap().permissions().mode() & 0o077, 0);
    project.run(&["check", "--layer", "input", "hi"], "");
    assert_eq!(project.run(&["audit", "--json"], "").parse_json_lines().len(), 3);
}

#[tokio::test]
async fn postgres_store_accepts_existing_pool() {
    let Some(store) = TestStore::postgres() else { return };
    let pool = PgPool::connect(&store.url).await.unwrap();
    let schema = store.schema.unwrap();
    let mut outcomes = Vec::new();
    for schema in [&schema, &schema, &schema.to_uppercase()] {
        let storage =
            varco_store::postgres(pool.clone(), schema, KeySource::Given([7; 32])).unwrap();
        let guard = create_guard_builder()
            .store(storage)
            .load(create_source(&format_quota(1)))
            .await
            .unwrap();
        outcomes.push(
            guard.begin(Caller::user("ann")).tool_call("refund", json!({})).await.report.outcome,
        );
    }
    assert_eq!(outcomes, [Outcome::Allow, Outcome::Block, Outcome::Allow]);
    let settings_sql = "select current_schema()::text, current_setting('lock_timeout')";
    assert_eq!(
        sqlx::query_as::<_, (String, String)>(settings_sql).fetch_one(&pool).await.unwrap(),
        ("public".into(), "0".into())
    );
    assert!(varco_store::postgres(pool, "a\"; drop", KeySource::Given([7; 32])).is_err());
}

#[tokio::test]
async fn invalid_table_is_rejected_at_load() {
    let model = format_model("openai", "http://127.0.0.1:1");
    for (tables, cause) in [
        ("[store]\nurl = 'mysql://x'", "must start with sqlite: or postgres:"),
        ("[store]\nurl = 'sqlite://a.db'\nschema = 'x'", "is valid only for PostgreSQL"),
        ("[store]\nkey_env = 'NO_SUCH_KEY'", "NO_SUCH_KEY is not set"),
        ("[audit]\nkeep = 90", ":5: expected a duration in weeks"),
        ("[audit]\ntxt = 'full'", ":5: unknown field `txt`"),
        ("[budget]\ndaily = -1", ":5: expected an amount"),
        (&format!("[budget]\nusers.ann.daily = 1\n{model}"), "model `m` has no price"),
        ("[report]\nevery = 'week'", "no [[channel]]"),
        ("[[channel]]\nkind = 'webhook'\nurl = 'http://127.0.0.1:1'", "set `secret_env`"),
        ("[[channel]]\nkind = 'email'\napprovers = ['U1']", "`approvers` is not valid for"),
        (
            "[[channel]]\nkind = 'email'\nurl = 'smtp://127.0.0.1:1'\nfrom = 'a@b.example'\nto = ['c']",
            "`c` is not an email address",
        ),
        ("[budgets]", ":4: unknown field `budgets`"),
    ] {
        let builder =
            create_guard_builder().stores(varco_store::connect).channels(varco_channels::connect);
        assert_contains(
            &builder
                .load(create_source(&(format_quota(1) + tables)))
                .await
                .err()
                .unwrap()
                .to_string(),
            cause,
        );
    }
}

#[tokio::test]
async fn store_url_requires_store_connector() {
    let config = format_quota(1) + "[store]\nurl = 'sqlite://a.db'";
    assert_contains(
        &create_guard_builder().load(create_source(&config)).await.err().unwrap().message,
        "has no database",
    );
}

#[tokio::test]
async fn store_change_requires_restart() {
    let config = format_quota(1) + "[store]\nurl = 'sqlite://a.db'";
    assert_contains(
        &load_guard(&format_quota(1))
            .await
            .replace(create_source(&config))
            .await
            .unwrap_err()
            .message,
        "restart",
    );
}
