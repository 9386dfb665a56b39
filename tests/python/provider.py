"""A scripted provider with OpenAI's Chat Completions and Responses APIs."""

import itertools
import json
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass
class Reply:
    """A stream sends each of `chunks`, and waits for `gate` before the last one."""

    chunks: Sequence[str] = ()
    calls: Sequence[tuple[str, Json | str]] = ()
    reasoning: str | None = None
    gate: threading.Event | None = None

    def iterate_chunks(self) -> Iterator[str]:
        for index, chunk in enumerate(self.chunks):
            if self.gate and index == len(self.chunks) - 1:
                assert self.gate.wait(60), "no text was released before the end of the stream"
            yield chunk


Step = Reply | Callable[[str], Reply]


def say(*chunks: str) -> Reply:
    return Reply(chunks)


def call(tool: str, **arguments: Any) -> Reply:
    return Reply(calls=[(tool, arguments)])


class Provider:
    """Answers each request with the next of `steps`. A function receives the request's body."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.requests: list[str] = []
        self.error_status = 400
        """The status of a request that follows the last step."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        vars(self._server)["provider"] = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def add_steps(self, *steps: Step) -> None:
        self.steps += steps

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        provider: Provider = vars(self.server)["provider"]
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        provider.requests.append(json.dumps(request, ensure_ascii=False))
        if not provider.steps:
            self.send_error(provider.error_status, "the script has ended")
            return
        step = provider.steps.pop(0)
        reply = step(provider.requests[-1]) if callable(step) else step
        is_chat = self.path.endswith("/chat/completions")
        self.send_response(200)
        is_stream = request.get("stream")
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        if not is_stream:
            body = _create_completion(reply) if is_chat else _create_response(_list_items(reply))
            self.wfile.write(json.dumps(body).encode())
            return
        for event in _stream_completion(reply, request) if is_chat else _stream_response(reply):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: Any) -> None:
        pass


def _create_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _list_functions(reply: Reply) -> list[Json]:
    return [
        {
            "name": name,
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
        for name, arguments in reply.calls
    ]


def _list_chat_calls(reply: Reply) -> list[Json]:
    return [
        {"index": index, "id": _create_id("call"), "type": "function", "function": function}
        for index, function in enumerate(_list_functions(reply))
    ]


def _create_completion(reply: Reply) -> Json:
    message = {
        "role": "assistant",
        "content": "".join(reply.chunks) or None,
        "tool_calls": _list_chat_calls(reply) or None,
    }
    finish_reason = "tool_calls" if reply.calls else "stop"
    return {
        "id": _create_id("chat"),
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7},
    }


def _stream_completion(reply: Reply, request: Json) -> Iterator[Json]:
    completion: Json = _create_completion(reply) | {"object": "chat.completion.chunk"}
    deltas = itertools.chain(
        [{"role": "assistant", "content": ""}],
        ({"content": chunk} for chunk in reply.iterate_chunks()),
        ({"tool_calls": [chat_call]} for chat_call in _list_chat_calls(reply)),
    )
    for delta in deltas:
        yield completion | {"choices": [{"index": 0, "delta": delta}], "usage": None}
    finish_reason = "tool_calls" if reply.calls else "stop"
    last_choice = {"index": 0, "delta": {}, "finish_reason": finish_reason}
    yield completion | {"choices": [last_choice], "usage": None}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield completion | {"choices": []}


def _list_items(reply: Reply) -> list[Json]:
    items: list[Json] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": _create_id("rs"), "summary": summary})
    if reply.chunks:
        content = [{"type": "output_text", "text": "".join(reply.chunks), "annotations": []}]
        message = {"type": "message", "id": _create_id("msg"), "role": "assistant"}
        items.append(message | {"status": "completed", "content": content})
    for function in _list_functions(reply):
        ids = {"id": _create_id("fc"), "call_id": _create_id("call")}
        items.append({"type": "function_call"} | ids | function)
    return items


def _create_response(items: list[Json]) -> Json:
    return {
        "id": _create_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": "scripted",
        "status": "completed",
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 3,
            "output_tokens": 4,
            "total_tokens": 7,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _stream_response(reply: Reply) -> Iterator[Json]:
    response = _create_response(_list_items(reply))
    events = itertools.chain(
        [("created", {"response": response | {"output": [], "status": "in_progress"}})],
        *(_stream_item(reply, index, item) for index, item in enumerate(response["output"])),
        [("completed", {"response": response})],
    )
    for number, (name, fields) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number} | fields


def _stream_item(reply: Reply, index: int, item: Json) -> Iterator[tuple[str, Json]]:
    empty_item = item | {
        key: type(item[key])() for key in item.keys() & {"content", "summary", "arguments"}
    }
    position: Json = {"output_index": index, "item_id": item["id"]}
    yield "output_item.added", {"output_index": index, "item": empty_item}
    if item["type"] == "message":
        block = item["content"][0]
        position["content_index"] = 0
        yield "content_part.added", position | {"part": block | {"text": ""}}
        for chunk in reply.iterate_chunks():
            yield "output_text.delta", position | {"delta": chunk, "logprobs": []}
        yield "output_text.done", position | {"text": block["text"], "logprobs": []}
        yield "content_part.done", position | {"part": block}
    elif item["type"] == "reasoning":
        position["summary_index"] = 0
        yield "reasoning_summary_part.added", position | {"part": item["summary"][0] | {"text": ""}}
        yield "reasoning_summary_text.delta", position | {"delta": reply.reasoning}
    else:
        yield "function_call_arguments.delta", position | {"delta": item["arguments"]}
    yield "output_item.done", {"output_index": index, "item": item}
