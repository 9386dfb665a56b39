//! The proxy rejects content that the policies cannot check, unless `allow_unread` lists it.

use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::*;

test_each_wire_mode!(
    unreadable_request_is_rejected,
    rejected_image_is_removed_from_later_turns,
    unreadable_reply_is_not_released,
    allow_unread_forwards_an_image,
);

async fn unreadable_request_is_rejected(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let valid_body = server.build_body(&[Item::user("Hi")]).to_string();
    for (original, replacement, expected_message) in [
        (r#""Hi""#, r#"{"text": "Hi"}"#, "content` is not an array"),
        (r#""Hi""#, r#"["Hi"]"#, "has no `type`"),
        (r#""Hi""#, r#"[{"type": "text", "text": ["Hi"]}]"#, "text` is not a string"),
        (
            r#""Hi""#,
            r#"[{"type": "hologram", "says": "Hi"}]"#,
            "add \"hologram\" to `allow_unread`",
        ),
        (r#""Hi""#, r#""Hi", "content": "forbidden fruit""#, "has a duplicate key"),
        (r#""Hi""#, r#""Hi", "CONTENT": "x""#, "in another letter case"),
        (r#""Hi""#, r#""Hi", "images": ["PIXELS"]"#, "add \"image\""),
        (r#""user""#, r#""narrator""#, "has no `role` that is known"),
        (
            r#""model""#,
            r#""tools": [{"type": "web_search_2025"}], "model""#,
            "add \"web_search_2025\"",
        ),
        ("}]", "", "cannot be parsed as JSON"),
    ] {
        let request =
            server.post_to_proxy(&json!({})).body(valid_body.replace(original, replacement));
        send_request(request).await.assert_error(400, expected_message);
    }
    server.send_turn(&[Item::Image], &[]).await.assert_error(400, "add \"image\"");
    assert_eq!(server.upstream.request_count(), 0);
    let record = server.get_last_audit_record().await;
    assert_eq!(
        [&record["outcome"], &record["steps"][1]["errors"][0]["kind"]],
        ["block", "unreadable"]
    );
}

async fn rejected_image_is_removed_from_later_turns(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    server.send_turn(&[Item::Image], &[]).await.assert_error(400, "add \"image\"");
    let history = [Item::Image, Item::assistant("No."), Item::user("Hi")];
    assert_eq!(server.send_turn(&history, &[Item::assistant("Hello.")]).await.reply.text, "Hello.");
    assert_not_contains(&server.upstream.last_request().body, "PIXELS");
}

async fn unreadable_reply_is_not_released(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let add_audio = |reply: &mut Value| {
        let pointers = ["/choices/0/message", "/output/0", "/content/0"];
        let pointer = pointers.iter().find(|pointer| reply.pointer(pointer).is_some()).unwrap();
        reply.pointer_mut(pointer).unwrap()["audio"] = json!({"transcript": "forbidden fruit"});
    };
    let reply = MockReply::new(&[Item::assistant("Listen.")]).with_modifier(add_audio);
    let response = server.send_body(&server.build_body(&[Item::user("Hi")]), reply).await;
    response.assert_error(502, "add \"audio\"");
    assert_not_contains(&response.body, "forb");

    let malformed_call = Item::ToolCall("pay".into(), r#"{"sum": 1, "to"#.into());
    let response = server.send_turn(&[Item::user("Hi")], &[malformed_call]).await;
    response.assert_stopped(mode, "block", "I couldn't process that");
}

async fn allow_unread_forwards_an_image(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    server.reload_config(&(build_base_config() + "[proxy]\nallow_unread = ['image']")).await;
    assert_eq!(
        server.send_turn(&[Item::Image], &[Item::assistant("A lamp.")]).await.outcome,
        "allow"
    );
    assert_contains(&server.upstream.last_request().body, "PIXELS");
    assert_eq!(server.get_last_audit_record().await["unread"], json!(["image"]));
}
