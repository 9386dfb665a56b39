//! Checks fail closed while the store is unavailable, and recover afterwards.

use std::sync::Arc;

use sqlx::{Connection, SqliteConnection};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::JoinSet;

use super::{REFUND_EVENT, format_quota};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    full_store_blocks_until_recovery,
    unavailable_store_blocks_until_recovery,
);

/// Asserts that between `start_outage` and `end_outage`, refunds are blocked with `cause` while
/// inputs pass, and that afterwards the quota and the audit log are intact.
async fn assert_recovers_from_outage(
    store: &TestStore,
    checker: &mut JsonlProcess,
    cause: &str,
    start_outage: impl AsyncFnOnce(),
    end_outage: impl AsyncFnOnce(),
) {
    assert_eq!(checker.send_request(REFUND_EVENT)["outcome"], "allow");
    start_outage().await;
    let blocked = checker.send_request(REFUND_EVENT);
    assert_eq!(blocked["outcome"], "block");
    assert_contains(blocked["reason"].as_str().unwrap(), cause);
    assert_eq!(
        checker.send_request(r#"{"layer": "input", "text": "meanwhile"}"#)["outcome"],
        "allow"
    );
    end_outage().await;
    checker.poll_until(REFUND_EVENT, |decision| decision["outcome"] == "allow");
    assert_eq!(
        [
            checker.send_request(REFUND_EVENT)["outcome"].take(),
            checker.send_request(REFUND_EVENT)["policy"].take()
        ],
        ["allow", "quota"]
    );
    assert_eq!(store.run_json_command(&["audit", "--text", "meanwhile"]).len(), 1);
    assert_eq!(
        store.run_json_command(&["audit", "show", blocked["interaction"].as_str().unwrap()])[0]["outcome"],
        "block"
    );
}

async fn full_store_blocks_until_recovery(store: &TestStore) {
    let mut command = store.write_config(&format_quota(3)).build_command("/bin/sh");
    let checker = &mut JsonlProcess::start(command.args([
        "-c",
        "trap '' XFSZ; exec \"$0\" check --jsonl",
        env!("CARGO_BIN_EXE_varco"),
    ]));
    if store.schema.is_none() {
        let process_id = checker.id().to_string();
        let set_file_size_limit = |size| {
            assert!(
                std::process::Command::new("prlimit")
                    .args(["--pid", &process_id, size])
                    .status()
                    .unwrap()
                    .success()
            )
        };
        return assert_recovers_from_outage(
            store,
            checker,
            "disk I/O error",
            async || set_file_size_limit("--fsize=1:"),
            async || set_file_size_limit("--fsize=unlimited:"),
        )
        .await;
    }
    let create_triggers_sql = "create function refuse() returns trigger language plpgsql as $$ begin raise disk_full; end $$; \
        create trigger refuse before insert on varco_state execute function refuse(); \
        create trigger refuse before insert on varco_audit execute function refuse()";
    let drop_triggers_sql = "drop function refuse cascade";
    assert_recovers_from_outage(
        store,
        checker,
        "the store is full",
        async || store.execute_sql(create_triggers_sql).await,
        async || store.execute_sql(drop_triggers_sql).await,
    )
    .await;
}

/// Forwards connections from `listener` to the PostgreSQL server at `url`, until the returned set
/// is dropped.
fn start_tcp_proxy(listener: TcpListener, url: &str) -> JoinSet<()> {
    let options: Arc<sqlx::postgres::PgConnectOptions> = Arc::new(url.parse().unwrap());
    JoinSet::from_iter([async move {
        let mut connections = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let options = options.clone();
            connections.spawn(async move {
                match options.get_socket() {
                    Some(directory) => {
                        let socket = directory.join(format!(".s.PGSQL.{}", options.get_port()));
                        tokio::io::copy_bidirectional(
                            &mut client,
                            &mut UnixStream::connect(socket).await?,
                        )
                        .await
                    }
                    None => {
                        let address = (options.get_host(), options.get_port());
                        tokio::io::copy_bidirectional(
                            &mut client,
                            &mut TcpStream::connect(address).await?,
                        )
                        .await
                    }
                }
            });
        }
    }])
}

async fn unavailable_store_blocks_until_recovery(store: &TestStore) {
    let project = store.write_config(&format_quota(3));
    if store.schema.is_none() {
        let checker =
            &mut JsonlProcess::start(&mut project.build_varco_command(&["check", "--jsonl"]));
        let lock_holder = &tokio::sync::Mutex::new(None);
        let lock_database = async || {
            let mut connection = SqliteConnection::connect(&store.url).await.unwrap();
            sqlx::raw_sql("begin immediate").execute(&mut connection).await.unwrap();
            *lock_holder.lock().await = Some(connection);
        };
        return assert_recovers_from_outage(
            store,
            checker,
            "database is locked",
            lock_database,
            async || drop(lock_holder.lock().await.take()),
        )
        .await;
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut proxy_url = reqwest::Url::parse(&store.url).unwrap();
    proxy_url.set_query(None);
    proxy_url.set_ip_host(address.ip()).and(proxy_url.set_port(Some(address.port()))).unwrap();
    project.write(
        "proxied.toml",
        store.format_config(&format_quota(3)).replace(&store.url, proxy_url.as_str()),
    );
    let proxy = &tokio::sync::Mutex::new(start_tcp_proxy(listener, &store.url));
    let checker = &mut JsonlProcess::start(&mut project.build_varco_command(&[
        "check",
        "--jsonl",
        "--config",
        "proxied.toml",
    ]));
    let restart_proxy = async || {
        *proxy.lock().await = start_tcp_proxy(TcpListener::bind(address).await.unwrap(), &store.url)
    };
    assert_recovers_from_outage(
        store,
        checker,
        "the store is unavailable",
        async || proxy.lock().await.shutdown().await,
        restart_proxy,
    )
    .await;
}
