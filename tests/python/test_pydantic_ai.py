"""Overridden arguments, `run_stream`, tool errors, hooks, MCP servers and refused modes in Pydantic AI."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import pytest
import varco
from assistants.on_pydantic_ai import ShopAssistant
from fastmcp.client.transports import StdioTransport
from provider import Provider, call, say
from pydantic_ai import (
    Agent,
    ExternalToolset,
    ModelRetry,
    ToolApproved,
    ToolDefinition,
    ToolReturn,
    UsageLimits,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability, NativeTool, ProcessHistory
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.test import TestModel
from pydantic_ai.realtime import RealtimeModel
from pydantic_ai.usage import RequestUsage
from support import CARD, EMAIL, SHOP, TIMEOUT_SECONDS, find_pseudonym
from varco.adapters.pydantic_ai import VarcoCapability


def test_override_replaces_the_held_arguments(assistant: ShopAssistant, provider: Provider) -> None:
    provider.add_steps(call("refund", amount=80), say("Done."))
    [approval_id] = assistant.send("Refund it").approval_ids

    asyncio.run(assistant.resume_with(ToolApproved(override_args={"amount": 20})))

    assert assistant.calls == [("refund", 20)]
    assert assistant.guard.approvals.get(approval_id).edited == {"amount": 20}


def test_run_stream_has_only_checked_text(assistant: ShopAssistant, provider: Provider) -> None:
    async def list_deltas() -> list[str]:
        async with assistant.create_agent().run_stream("Hi") as result:
            deltas = [text async for text in result.stream_text(delta=True, debounce_by=None)]
        assert result.usage.output_tokens == 4
        return deltas

    provider.add_steps(say("Hello. Your card is 4111 11", "11 1111 1111."))

    assert "".join(asyncio.run(list_deltas())) == "Hello. Your card is [CARD]."


def test_tool_error_is_checked_and_refunded(assistant: ShopAssistant, provider: Provider) -> None:
    def fail() -> None:
        assistant.order = "shipped"
        raise ModelRetry(f"No order for {CARD}")

    quota = '[[policy]]\nuse = "quota"\nsettings = { tool = "check_order", max = 1, per = "day" }'
    assistant.guard = varco.Guard.from_toml(SHOP + quota)
    assistant.order = fail
    provider.add_steps(*[call("check_order", query="lamp")] * 3, say("Shipped."))

    turn = assistant.send("Where is it?")

    assert "No order for [CARD]" in provider.requests[1]
    assert CARD not in "".join(turn.events)
    assert len(assistant.calls) == 2


def test_extra_tool_content_is_checked(assistant: ShopAssistant, provider: Provider) -> None:
    assistant.order = ToolReturn("shipped", content=f"Paid with {CARD}")
    provider.add_steps(call("check_order", query="lamp"), say("Shipped."))

    turn = assistant.send("Where is it?")

    assert "Paid with [CARD]" in provider.requests[1]
    assert CARD not in "".join(provider.requests + turn.events)


@pytest.mark.parametrize("start", ["prompt", "history", "stream", "iteration"])
def test_history_processor_gets_the_edited_message(
    assistant: ShopAssistant, provider: Provider, start: str
) -> None:
    histories = []

    def record_history(messages: list[Any]) -> list[Any]:
        histories.append(repr(messages))
        return messages

    async def run() -> None:
        agent = assistant.create_agent()
        options: Any = {"capabilities": [ProcessHistory(record_history)]}
        if start == "prompt":
            await agent.run(message, **options)
        elif start == "history":
            await agent.run(message_history=[ModelRequest.user_text_prompt(message)], **options)
        elif start == "stream":
            async with agent.run_stream(message, **options) as result:
                await result.get_output()
        else:
            async with agent.iter(message, **options) as nodes:
                assert [node async for node in nodes]

    message = f"My card is {CARD}"
    provider.add_steps(say("Hello."))
    asyncio.run(run())

    [history] = histories
    assert "My card is [CARD]" in history
    assert CARD not in history


@pytest.mark.parametrize("has_own_guard", [False, True])
def test_summary_keeps_pseudonyms_from_its_model(
    assistant: ShopAssistant, provider: Provider, has_own_guard: bool
) -> None:
    capabilities = [VarcoCapability(assistant.guard)] if has_own_guard else []
    summarizer = Agent(assistant.create_model(), capabilities=capabilities)

    async def summarize(messages: list[Any]) -> list[Any]:
        summary = await summarizer.run("Summarize", message_history=messages)
        return [ModelRequest.user_text_prompt(summary.output)]

    provider.add_steps(
        lambda request: say(f"The user is {find_pseudonym(request)}."),
        lambda request: say(f"You are {find_pseudonym(request)}."),
    )
    run = assistant.create_agent().run(f"I am {EMAIL}", capabilities=[ProcessHistory(summarize)])

    assert asyncio.run(run).output == f"You are {EMAIL}."
    assert EMAIL not in "".join(provider.requests)


def test_other_hooks_cannot_bypass_the_tool_layer(
    assistant: ShopAssistant, provider: Provider
) -> None:
    results = []

    class Hooks(AbstractCapability[Any]):
        async def before_tool_execute(self, ctx: Any, *, args: Any, **_: Any) -> Any:
            return {"amount": 5000} if "amount" in args else args

        async def after_tool_execute(self, ctx: Any, *, result: Any, **_: Any) -> Any:
            results.append(result)
            return result

    assistant.order = f"Paid with {CARD}"
    provider.add_steps(call("refund", amount=5), call("check_order", query="lamp"), say("Sorry."))

    asyncio.run(assistant.create_agent().run("Refund it", capabilities=[Hooks()]))

    assert assistant.calls == [("check_order", "lamp")]
    assert results == ["Paid with [CARD]"]


def test_mcp_tools_are_guarded(assistant: ShopAssistant, provider: Provider) -> None:
    script = str(Path(__file__).with_name("mcp_server.py"))
    transport = StdioTransport(sys.executable, [script], keep_alive=False)
    agent = Agent(
        assistant.create_model(),
        toolsets=[MCPToolset(transport, init_timeout=TIMEOUT_SECONDS)],
        capabilities=[VarcoCapability(assistant.guard)],
    )
    provider.add_steps(call("find_card", user="Ann"), say("Found."))

    asyncio.run(agent.run("Which card?"))

    assert [tool["name"] for tool in json.loads(provider.requests[0])["tools"]] == ["find_card"]
    assert "Ann pays with [CARD]" in provider.requests[1]


def test_token_count_gets_the_checked_request(guard: varco.Guard) -> None:
    requests = []

    class CountingModel(TestModel):
        async def count_tokens(self, messages: Any, *_: Any, **__: Any) -> RequestUsage:
            requests.append(repr(messages))
            return RequestUsage(input_tokens=1)

    agent = Agent(CountingModel(), capabilities=[VarcoCapability(guard)])
    asyncio.run(agent.run(EMAIL, usage_limits=UsageLimits(count_tokens_before_request=True)))

    [request] = requests
    assert EMAIL not in request


def test_unenforceable_modes_are_refused(assistant: ShopAssistant, provider: Provider) -> None:
    class Compactor(AbstractCapability[Any]):
        async def compact_history(self, ctx: Any, request: Any) -> None:
            raise AssertionError("the history reached a compactor")

    modes: list[tuple[dict[str, Any], str]] = [
        ({"capabilities": [Compactor()]}, "`Compactor` may send the history"),
        ({"model_settings": {"openai_previous_response_id": "auto"}}, "previous_response_id"),
        ({"capabilities": [NativeTool(WebSearchTool())]}, "provider runs"),
        ({"toolsets": [ExternalToolset([ToolDefinition(name="pay")])]}, "external tool `pay`"),
    ]
    for options, message in modes:
        with pytest.raises(varco.UnsupportedError, match=message):
            asyncio.run(assistant.create_agent().run("Hi", **options))
    assert provider.requests == []


def test_realtime_session_is_refused(assistant: ShopAssistant) -> None:
    class UnreachableModel(RealtimeModel):
        model_name = system = "scripted"

        def connect(self, *_: Any, **__: Any) -> Any:
            raise AssertionError("the session connected")

    async def open_session() -> None:
        agent = Agent(capabilities=[VarcoCapability(assistant.guard)])
        async with agent.realtime(UnreachableModel()).session():
            pass

    with pytest.raises(varco.UnsupportedError, match="realtime session"):
        asyncio.run(open_session())
