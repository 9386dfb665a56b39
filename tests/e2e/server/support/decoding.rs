//! Decodes a reply in any wire format, as the providers' client libraries do.

use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct ParsedReply {
    pub text: String,
    pub reasoning: String,
    /// The tool name and the arguments of each call.
    pub tool_calls: Vec<(String, Value)>,
    pub stop_reason: String,
}

/// Returns the string in `value`, or an empty string if `value` has another type.
pub fn get_string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the array in `value`, or an empty slice if `value` has another type.
pub fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn parse_arguments(arguments: &Value) -> Value {
    arguments.as_str().map_or(arguments.clone(), |serialized| serialized.parse().unwrap())
}

impl ParsedReply {
    /// Parses a buffered reply. For Chat Completions, only the first choice is parsed.
    pub fn from_body(body: &Value) -> Self {
        let choice = &body["choices"][0];
        let stop_reasons = [&choice["finish_reason"], &body["status"], &body["stop_reason"]];
        let mut reply = Self {
            text: get_string(&choice["message"]["content"]).into(),
            reasoning: get_string(&choice["message"]["reasoning_content"]).into(),
            tool_calls: Vec::new(),
            stop_reason: stop_reasons.map(get_string).concat(),
        };
        let chat_calls = get_array(&choice["message"]["tool_calls"]);
        let functions = chat_calls.iter().map(|tool_call| &tool_call["function"]);
        for item in functions.chain(get_array(&body["output"])).chain(get_array(&body["content"])) {
            for part in get_array(&item["content"]) {
                reply.text += get_string(&part["text"]);
            }
            reply.text += get_string(&item["text"]);
            for part in get_array(&item["summary"]) {
                reply.reasoning += get_string(&part["text"]);
            }
            reply.reasoning += get_string(&item["thinking"]);
            if let Some(arguments) = item.get("arguments").or(item.get("input")) {
                reply
                    .tool_calls
                    .push((get_string(&item["name"]).into(), parse_arguments(arguments)));
            }
        }
        reply
    }

    /// Parses a streamed reply from its deltas only. Asserts that item indexes are consecutive, and
    /// that a final `response.completed` event matches the deltas.
    pub fn from_events(events: &[Value]) -> Self {
        let mut reply = Self::default();
        let mut tool_calls = Vec::<(String, String)>::new();
        let mut started_item_count = 0;
        for event in events {
            let delta = &event["delta"];
            let choice = &event["choices"][0];
            let choice = if choice["index"] == 0 { choice } else { &Value::Null };
            reply.text.extend([&choice["delta"]["content"], &delta["text"]].map(get_string));
            reply.reasoning.extend(
                [&choice["delta"]["reasoning_content"], &delta["thinking"]].map(get_string),
            );
            reply
                .stop_reason
                .extend([&choice["finish_reason"], &delta["stop_reason"]].map(get_string));
            for tool_call in get_array(&choice["delta"]["tool_calls"]) {
                let function = &tool_call["function"];
                tool_calls.push((
                    get_string(&function["name"]).into(),
                    get_string(&function["arguments"]).into(),
                ));
            }
            match get_string(&event["type"]) {
                "response.output_text.delta" => reply.text += get_string(delta),
                "response.reasoning_summary_text.delta" => reply.reasoning += get_string(delta),
                "response.function_call_arguments.delta" => {
                    tool_calls.last_mut().unwrap().1 += get_string(delta);
                }
                "content_block_delta" if delta["type"] == "input_json_delta" => {
                    tool_calls.last_mut().unwrap().1 += get_string(&delta["partial_json"]);
                }
                "response.output_item.added" | "content_block_start" => {
                    assert_eq!(
                        event.get("index").unwrap_or(&event["output_index"]),
                        started_item_count
                    );
                    started_item_count += 1;
                    let item = event.get("item").unwrap_or(&event["content_block"]);
                    if let Some(name) = item.get("name") {
                        tool_calls.push((get_string(name).into(), String::new()));
                    }
                }
                "response.completed" => reply.stop_reason += "completed",
                _ => {}
            }
        }
        for (name, arguments) in tool_calls {
            reply.tool_calls.push((name, arguments.parse().unwrap()));
        }
        if let Some(last_event) = events.last()
            && last_event["type"] == "response.completed"
        {
            assert_eq!(Self::from_body(&last_event["response"]), reply);
        }
        reply
    }
}
