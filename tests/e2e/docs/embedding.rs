//! The Rust examples of `docs/embedding.md`, verbatim except for the configuration path.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use futures_lite::StreamExt;
use serde_json::{Value, json};
use varco::approvals::Answer;
use varco::{Caller, Guard, Layer, Outcome, Ruling, Source, Verdict};
use varco_agent::{Agent, Tool};

use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::mock::{
    build_completion, build_tool_call_completion, format_model, start_scripted_server,
};
use crate::support::refund_agent::{HOLD_LARGE_REFUNDS, expect_approval_id, format_tool_rules};
use crate::support::{Project, assert_contains, assert_decided, format_policy, load_guard};

#[test]
fn file_contains_every_example() {
    let strip_formatting = |code: &str| {
        code.replace(|character: char| character.is_whitespace() || character == ',', "")
    };
    let blocks = extract_code_blocks(&read_repository_file("docs/embedding.md"), "rust");
    assert!(!blocks.is_empty());
    for block in blocks {
        assert_contains(
            &strip_formatting(include_str!("embedding.rs")),
            &strip_formatting(&block.replace("\"varco.toml\"", "config")),
        );
    }
}

#[tokio::test]
async fn custom_loop_example() -> Result<()> {
    let ask_model = async |question: &str| format!("{question}, or a@b.it?");
    let answer = async |config: &Path, message: &str| -> Result<String> {
        use varco::{Caller, Guard, Ruling};

        let guard = Guard::from_file(config).await?;

        let mut interaction = guard.begin(Caller::user("u-1"));
        let question = match interaction.input(message).await.ruling {
            Ruling::Pass(edited) => edited,
            Ruling::Stop { message, .. } => return Ok(message),
        };
        let reply = ask_model(&question).await;
        match interaction.output(reply).await.ruling {
            Ruling::Pass(text) | Ruling::Stop { message: text, .. } => Ok(text),
        }
    };
    let project = Project::new(&format_policy("pii", ""));
    assert_eq!(
        answer(&project.path("varco.toml"), "Is it c@d.it").await?,
        "Is it [EMAIL], or [EMAIL]?"
    );
    Ok(())
}

#[tokio::test]
async fn streaming_example() {
    let guard = load_guard(&format_policy("pii", "")).await;
    let mut interaction = guard.begin(Caller::user("u-1"));
    let mut model = futures_lite::stream::iter(["Write to an", "n@example.com", " today"]);
    let mut sent_text = String::new();
    let mut send = |text: &str| sent_text.push_str(text);

    let mut reply = interaction.begin_reply().await;
    while let Some(chunk) = model.next().await {
        send(reply.push(chunk).await);
    }
    match interaction.end_reply(reply).await.ruling {
        Ruling::Pass(text) | Ruling::Stop { message: text, .. } => send(&text),
    }
    assert_eq!(sent_text, "Write to [EMAIL] today");
}

#[tokio::test]
async fn store_example() -> Result<()> {
    let project = Project::new(&format_policy("pii", ""));
    let config = project.path("varco.toml");
    let builder = Guard::builder().stores(varco_store::connect).channels(varco_channels::connect);
    let guard = builder.load(Source::file(config)).await?;
    // Before the program ends:
    guard.control().flush().await?;
    drop(guard.begin(Caller::user("u-1")).input("Hi").await);
    guard.control().flush().await?;
    assert_eq!(project.run(&["audit", "--json"], "").parse_json_lines().len(), 1);
    Ok(())
}

#[tokio::test]
async fn closure_example() -> Result<()> {
    let project = Project::new(&format_policy("pii", ""));
    let config = project.path("varco.toml");
    let builder = Guard::builder().closure("no-guests", [Layer::ToolCall], |event| {
        Ok(match event.caller.user {
            Some(_) => Verdict::allow(),
            None => Verdict::block("not signed in"),
        })
    });
    let guard = builder.load(Source::file(config)).await?;
    let report = guard.begin(Caller::default()).tool_call("refund", json!({})).await.report;
    assert_decided(&report, Outcome::Block, Some("no-guests"));
    Ok(())
}

#[tokio::test]
async fn fact_example() -> Result<()> {
    async fn orders_of(user: Option<&str>) -> Result<Value> {
        Ok(json!([user]))
    }
    let builder = Guard::builder()
        .fact("orders", async |event| orders_of(event.caller.user.as_deref()).await)
        .fact_sources(varco_facts::connect)
        .models(varco_agent::classifier);
    let guard = builder
        .load(Source::memory(format_tool_rules(&[
            "{ when = 'args.order in facts.orders', action = 'flag' }",
        ])))
        .await?;
    let report =
        guard.begin(Caller::user("u-1")).tool_call("find", json!({"order": "u-1"})).await.report;
    assert_decided(&report, Outcome::Flag, Some("tool-rules"));
    Ok(())
}

#[tokio::test]
async fn agent_loop_example() -> Result<()> {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Refund {
        amount: u32,
    }
    async fn pay(user: &Option<String>, refund: Refund) -> Result<Value> {
        Ok(json!([user, refund.amount]))
    }
    let (url, requests) = start_scripted_server(vec![
        build_tool_call_completion("refund", json!({"amount": 80})),
        build_completion("Paid."),
    ])
    .await;
    let guard =
        load_guard(&(format_tool_rules(&[HOLD_LARGE_REFUNDS]) + &format_model("openai", &url)))
            .await;
    let message = "Refund me";
    let sent = Mutex::new(Vec::new());
    let send = async |_: &Caller, text: &str| sent.lock().unwrap().push(text.to_owned());

    let refund = Tool::new("refund", "Pays money back.", |refund: Refund, caller| async move {
        pay(&caller.user, refund).await
    });
    let agent = Agent::from_config(&guard.policy_set(), [refund]).await?;

    let caller = Caller { conversation: Some("c-1".into()), ..Caller::user("u-1") };
    let run = agent.run(guard.begin(caller), message).await;
    println!("{}", run.ending.text());

    guard
        .control()
        .approvals()
        .decide(&expect_approval_id(&run.ending), Answer::Approve, "bob", None)
        .await?;
    for approval in guard.control().approvals().resumable().await? {
        if let Ok(run) = agent.resume(&guard, &approval.id).await {
            send(&approval.caller, run.ending.text()).await;
        }
    }
    assert_eq!(*sent.lock().unwrap(), ["Paid."]);
    assert_contains(&requests.lock().unwrap()[1].body.to_string(), r#"[\"u-1\",80]"#);
    Ok(())
}
