//! Content that no policy edits passes through the proxy unchanged.

use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::*;

test_each_wire_mode!(unedited_content_is_forwarded_unchanged);

fn add_unknown_fields(reply: &mut Value) {
    reply["x_region"] = "north".into();
    let call_pointers = ["/choices/0/message/tool_calls/0", "/output/2", "/content/2"];
    let pointer = call_pointers.iter().find(|pointer| reply.pointer(pointer).is_some()).unwrap();
    reply.pointer_mut(pointer).unwrap()["extra_content"] =
        json!({"thought_signature": "4111111111111111", "note": "kept"});
}

async fn unedited_content_is_forwarded_unchanged(mode: WireMode) {
    let server = TestServer::start_in_mode(mode, &build_base_config()).await;
    let reply_items = [
        Item::reasoning("Let me look."),
        Item::assistant("Perché no? One moment."),
        Item::tool_call("look", json!({"for": "lamp"})),
    ];
    for message in ["Hello", CARD_NUMBER] {
        let body = server.build_body(&[Item::user(message)]).to_string();
        let body = body.replacen(
            '{',
            r#"{ "x_seed": 123456789012345678901234567890, "x_hint": {"mood": "calm"}, "#,
            1,
        );
        server
            .upstream
            .enqueue_reply(MockReply::new(&reply_items).with_modifier(add_unknown_fields));
        let request = server
            .post_to_proxy(&json!({}))
            .body(body.clone())
            .bearer_auth("the-clients")
            .header("cookie", "the-clients");
        let response = server.send_and_parse(request).await;

        let forwarded = server.upstream.last_request();
        if message == "Hello" {
            assert_eq!(forwarded.body, body);
        } else {
            assert_eq!(
                forwarded.body.replace(' ', ""),
                body.replace(CARD_NUMBER, "[CARD]").replace(' ', "")
            );
        }
        let forwarded_headers = format!("{:?}", forwarded.headers);
        assert_not_contains(&forwarded_headers, "the-clients");
        assert_not_contains(&forwarded_headers, "varco-");
        assert_contains(&forwarded_headers, "the-operators");

        let mut expected = mode.format.build_reply(&reply_items, server.upstream.request_count());
        add_unknown_fields(&mut expected);
        assert_eq!(
            (&response.reply, &*response.outcome),
            (&ParsedReply::from_body(&expected), "allow")
        );
        if !mode.is_streaming {
            assert_eq!(response.body, expected.to_string());
        }
        for substring in [r#""x_region":"north""#, r#""note":"kept""#, "4111111111111111"] {
            assert_contains(&response.body, substring);
        }
    }
}
