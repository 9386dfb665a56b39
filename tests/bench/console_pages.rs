//! Measures the console's pages on the records that the store benchmark wrote.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use varco::audit::Filter;
use varco::tickets::Cause;
use varco::{Caller, Guard};

use crate::command::create_varco_command;

const BACKLOG_SIZE: usize = 1000;
const REQUESTS_PER_PAGE: usize = 5;

/// The output of `varco key --json`.
#[derive(Deserialize)]
struct KeyOutput {
    key: String,
    toml: String,
}

/// The output of `varco serve --json`.
#[derive(Deserialize)]
struct ServeOutput {
    console: String,
}

pub async fn run_benchmark(config_path: &Path, guard: &Guard) -> Result<()> {
    let approval_path = format!("/approvals/{}", create_backlog(guard).await?);
    let mut records = guard.control().audit().list_after(0, &Filter::default(), 1).await?;
    let record_path = format!("/audit/{}", records.pop().context("the audit is empty")?.id);
    let paths = [
        "?days=90",
        "/approvals",
        &approval_path,
        "/audit",
        "/audit?user=u-7",
        "/audit?text=forbidden+fruit",
        "/audit?only=block",
        "/audit?until=2020-01-01",
        &record_path,
        "/tickets",
        "/policies?days=90",
        "/playground",
    ];

    let mut key_command = create_varco_command(config_path);
    key_command.args(["key", "bench", "--operator", "approver"]);
    let KeyOutput { key, toml } = serde_json::from_slice(&key_command.output()?.stdout)?;
    let mut config_file = File::options().append(true).open(config_path)?;
    write!(config_file, "{toml}[server]\nlisten = '127.0.0.1:0'")?;
    let mut server =
        create_varco_command(config_path).arg("serve").stdout(Stdio::piped()).spawn()?;
    let result = measure_pages(&mut server, &key, &paths).await;
    server.kill()?;
    server.wait()?;
    result
}

/// Creates `BACKLOG_SIZE` pending approvals and open tickets. Returns the last approval's id.
async fn create_backlog(guard: &Guard) -> Result<String> {
    let mut approval_id = None;
    for index in 0..BACKLOG_SIZE {
        let caller =
            Caller { conversation: Some("c".into()), ..Caller::user(format!("u-{index}")) };
        let mut interaction = guard.begin(caller);
        approval_id = interaction.tool_call("credit", json!({"amount": 80})).await.approval;
        interaction.hand_over(Cause::Requested, "Please ask the manager", None).await;
    }
    guard.control().flush().await?;
    approval_id.context("the `credit` call was not held for approval")
}

/// Signs in with `key`, and prints the maximum response time of each of `paths`.
async fn measure_pages(server: &mut Child, key: &str, paths: &[&str]) -> Result<()> {
    let stdout = server.stdout.take().context("the server's stdout is not piped")?;
    let first_line =
        BufReader::new(stdout).lines().next().context("the server did not start")??;
    let ServeOutput { console: url } = serde_json::from_str(&first_line)?;
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    let form = serde_urlencoded::to_string(json!({"key": key}))?;
    let sign_in = client.post(format!("{url}/sign-in")).body(form).send().await?;
    let cookie = sign_in.headers().get("set-cookie").context("the sign-in set no cookie")?;
    for &path in paths {
        let mut max_time_ms = 0;
        for _ in 0..REQUESTS_PER_PAGE {
            let start = Instant::now();
            let page = client.get(format!("{url}{path}")).header("cookie", cookie).send().await?;
            ensure!(
                page.status() == 200 && page.text().await?.contains("Sign out"),
                "GET {path} did not return a signed-in page"
            );
            max_time_ms = max_time_ms.max(start.elapsed().as_millis());
        }
        let route = match path.rsplit_once('/') {
            Some((collection, _)) if !collection.is_empty() => format!("{collection}/ID"),
            _ => path.into(),
        };
        println!("| `/console{route}` | {max_time_ms} ms |");
    }
    Ok(())
}
