//! Responses API items for the tools that OpenAI defines and the client executes.

use serde_json::{Value, json};

/// Builds a `[call, result]` pair for each built-in tool, with `text` in every text field.
pub fn build_built_in_exchanges(text: &str) -> [[Value; 2]; 5] {
    let exit = json!({"type": "exit", "exit_code": 0});
    let type_action = json!({"type": "type", "text": text});
    let screenshot = json!({"type": "computer_screenshot", "image_url": "data:PIXELS"});
    [
        (
            "shell",
            "action",
            json!({"commands": [text]}),
            json!([{"stdout": text, "stderr": text, "outcome": exit}]),
        ),
        (
            "local_shell",
            "action",
            json!({"type": "exec", "command": [text], "env": {}}),
            json!(text),
        ),
        (
            "apply_patch",
            "operation",
            json!({"type": "update_file", "path": text, "diff": text}),
            json!(text),
        ),
        ("computer", "action", type_action.clone(), screenshot.clone()),
        ("computer", "actions", json!([type_action]), screenshot),
    ]
    .map(|(tool, key, arguments, output)| {
        [
            json!({"type": format!("{tool}_call"), "id": "i_1", "call_id": "c_1", key: arguments}),
            json!({"type": format!("{tool}_call_output"), "call_id": "c_1", "output": output}),
        ]
    })
}
