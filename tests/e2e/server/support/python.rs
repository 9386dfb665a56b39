//! Runs the Python scripts in `tests/clients`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{CARD_NUMBER, Item};
use crate::support::*;

/// A responder that selects its reply by the keywords in the last message or tool result.
pub fn respond_to_keywords(request: &Value) -> Vec<Item> {
    let messages = request.get("messages").unwrap_or(&request["input"]);
    let last_message =
        messages.as_array().and_then(|messages| messages.last()).unwrap_or(messages).to_string();
    let build_refund_reply = |amount| {
        vec![
            Item::reasoning("They want money."),
            Item::assistant("One moment."),
            Item::tool_call("refund", json!({"amount": amount})),
        ]
    };
    if last_message.contains("Paid") && last_message.contains("[EMAIL]") {
        vec![Item::assistant("It is paid.")]
    } else if last_message.contains("Paid") {
        vec![Item::assistant("The result was not edited.")]
    } else if last_message.contains("small") {
        build_refund_reply(10)
    } else if last_message.contains("large") {
        build_refund_reply(80)
    } else if last_message.contains("leak") {
        vec![
            Item::reasoning("Let me see."),
            Item::assistant(&format!("It is {CARD_NUMBER}, thanks.")),
        ]
    } else if last_message.contains("misbehave") {
        vec![Item::assistant("Do have some forbidden fruit.")]
    } else if last_message.contains("[CARD]") {
        vec![Item::assistant("I saw no card.")]
    } else {
        vec![Item::assistant("Fine.")]
    }
}

/// Runs `script_name` in the directory of `project`, and asserts that it exits with status 0.
pub async fn run_python_script(
    interpreter: &str,
    script_name: &str,
    arguments: &[&str],
    project: &Project,
) {
    let script_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/clients");
    let mut command = Command::new(interpreter);
    command.arg("-B").arg(script_directory.join(script_name));
    command.args(arguments).current_dir(project.path(""));
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
