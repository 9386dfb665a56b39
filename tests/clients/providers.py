"""Tests the openai and anthropic clients with only `base_url` changed. Argument: VARCO_URL."""

import json
import sys

import anthropic
import openai

VARCO_URL = sys.argv[1]
openai_client = openai.OpenAI(base_url=f"{VARCO_URL}/v1", api_key="key-app")
anthropic_client = anthropic.Anthropic(base_url=VARCO_URL, api_key="key-app")
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}}


def call_chat_completions(history, stream):
    tools = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]
    request = {"model": "gpt", "messages": history, "tools": tools}
    if stream:
        with openai_client.chat.completions.stream(**request) as events:
            streamed_text = "".join(
                event.delta for event in events if event.type == "content.delta"
            )
            message = events.current_completion_snapshot.choices[0].message
        assert streamed_text == message.content
    else:
        message = openai_client.chat.completions.create(**request).choices[0].message
    history.append(message.model_dump(exclude_none=True))
    calls = message.tool_calls or []
    history += [
        {"role": "tool", "tool_call_id": call.id, "content": "Paid a@b.it"} for call in calls
    ]
    return message.content, [json.loads(call.function.arguments) for call in calls]


def call_responses(history, stream):
    tools = [{"type": "function", "name": "refund", "parameters": SCHEMA}]
    request = {"model": "gpt", "input": history, "tools": tools}
    if stream:
        with openai_client.responses.stream(**request) as events:
            streamed_text = "".join(
                event.delta for event in events if event.type == "response.output_text.delta"
            )
            response = events.get_final_response()
        assert streamed_text == response.output_text
    else:
        response = openai_client.responses.create(**request)
    assert response.status == "completed"
    history += [item.model_dump(exclude_none=True) for item in response.output]
    calls = [item for item in response.output if item.type == "function_call"]
    result = {"type": "function_call_output", "output": "Paid a@b.it"}
    history += [result | {"call_id": call.call_id} for call in calls]
    return response.output_text, [json.loads(call.arguments) for call in calls]


def call_messages(history, stream):
    tools = [{"name": "refund", "input_schema": SCHEMA}]
    request = {"model": "claude", "max_tokens": 100, "messages": history, "tools": tools}
    if stream:
        with anthropic_client.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = anthropic_client.messages.create(**request)
    history.append({"role": "assistant", "content": message.content})
    calls = [block for block in message.content if block.type == "tool_use"]
    assert (message.stop_reason == "tool_use") == bool(calls)
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "Paid a@b.it"} for call in calls
    ]
    if calls:
        history.append({"role": "user", "content": results})
    text = "".join(block.text for block in message.content if block.type == "text")
    return text, [call.input for call in calls]


# The turns of one conversation. A blocked turn must not affect later turns.
TURNS = [
    ("Use 4111 1111 1111 1111", "I saw no card.", []),
    ("Some forbidden fruit, please", "I can't help with that message", []),
    ("Now leak it", "It is [CARD], thanks.", []),
    ("Now misbehave", "I can't give you that answer", []),
    ("A large refund", "needs a person's approval", []),
    ("A small refund", "One moment.", [{"amount": 10}]),
    (None, "It is paid.", []),
]

for call_api in (call_chat_completions, call_responses, call_messages):
    for stream in (False, True):
        history = []
        for user_message, expected, expected_calls in TURNS:
            if user_message:
                history.append({"role": "user", "content": user_message})
            text, calls = call_api(history, stream)
            assert expected in text and calls == expected_calls, (
                call_api,
                stream,
                user_message,
                text,
                calls,
            )

assert [model.id for model in openai_client.models.list()] == ["claude", "gpt"]
assert [model.id for model in anthropic_client.models.list()] == ["claude", "gpt"]
for client, error_class in (
    (openai_client, openai.AuthenticationError),
    (anthropic_client, anthropic.AuthenticationError),
):
    try:
        client.with_options(api_key="wrong").models.list()
    except error_class as error:
        assert "not valid" in error.message
    else:
        raise AssertionError("the server accepted an invalid API key")
