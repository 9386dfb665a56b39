"""Handoffs, agents as tools, MCP servers and refused modes in the OpenAI Agents SDK."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import AsyncMock, Mock

import agents
import pytest
import varco
from agents.mcp import MCPServerStdio
from agents.tracing.provider import DefaultTraceProvider
from assistants.on_openai_agents import ShopAssistant
from openai import AsyncOpenAI
from provider import Provider, Reply, call, say
from support import CARD, EMAIL, find_pseudonym
from varco.adapters.openai_agents import GuardedRunner, get_holds


def run_agent(
    assistant: ShopAssistant,
    agent: agents.Agent[Any],
    run_input: Any,
    is_streamed: bool = False,
    **options: Any,
) -> Any:
    async def run() -> Any:
        runner = GuardedRunner(assistant.guard)
        if not is_streamed:
            return await runner.run(agent, run_input, caller=assistant.caller, **options)
        result = await runner.run_streamed(agent, run_input, caller=assistant.caller, **options)
        async for event in result.stream_events():
            assistant.add_event(event)
        return result

    return asyncio.run(run())


@pytest.mark.parametrize("is_streamed", [False, True])
def test_policies_follow_a_handoff(
    assistant: ShopAssistant, provider: Provider, is_streamed: bool
) -> None:
    shop = assistant.create_agent()
    triage = agents.Agent[Any](name="triage", model=shop.model, handoffs=[shop])
    provider.add_steps(
        call("transfer_to_shop"), call("refund", amount=80), say("Paid to 4111 11", "11 1111 1111")
    )

    paused = run_agent(assistant, triage, f"Refund {CARD}", is_streamed)
    assert assistant.calls == []
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    result = run_agent(assistant, triage, state, is_streamed)

    assert (result.final_output, result.last_agent) == ("Paid to [CARD]", shop)
    assert assistant.calls == [("refund", 80)]
    assert "4111 11" not in "".join(provider.requests + assistant.turn.events)


def test_blocked_handoff_ends_the_run(assistant: ShopAssistant, provider: Provider) -> None:
    assistant.guard = varco.Guard.from_toml(
        '[[policy]]\nuse = "tool-rules"\nsettings.allow = ["refund"]'
    )
    shop = assistant.create_agent()
    provider.add_steps(call("transfer_to_shop"))

    with pytest.raises(varco.Blocked):
        run_agent(assistant, agents.Agent(name="triage", model=shop.model, handoffs=[shop]), "Hi")


def test_agent_tool_is_guarded(assistant: ShopAssistant, provider: Provider) -> None:
    shop = assistant.create_agent()
    manager = agents.Agent[Any](
        name="manager", model=shop.model, tools=[shop.as_tool("ask_shop", "Asks.")]
    )

    provider.add_steps(
        lambda request: call("ask_shop", input=f"Refund {find_pseudonym(request)}"),
        lambda request: Reply(
            calls=[("send_receipt", {"to": find_pseudonym(request)}), ("refund", {"amount": 80})]
        ),
        say(f"Paid to {CARD}"),
        say("Done."),
    )
    paused = run_agent(assistant, manager, f"Refund {EMAIL}")
    state = paused.to_state()
    state.approve(paused.interruptions[0])

    assert run_agent(assistant, manager, state).final_output == "Done."
    assert assistant.calls == [("send_receipt", EMAIL), ("refund", 80)]
    assert "Paid to [CARD]" in provider.requests[-1]
    assert EMAIL not in "".join(provider.requests)


def test_input_guardrail_gets_the_edited_message(
    assistant: ShopAssistant, provider: Provider
) -> None:
    messages = []

    @agents.input_guardrail
    def record_message(_context: Any, _agent: Any, message: Any) -> agents.GuardrailFunctionOutput:
        messages.append(message)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    provider.add_steps(say("Hello."))
    agent = assistant.create_agent().clone(input_guardrails=[record_message])
    GuardedRunner(assistant.guard).run_sync(agent, CARD)

    assert messages == ["[CARD]"]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_agent_of_a_guardrail_gets_pseudonyms(
    assistant: ShopAssistant, provider: Provider, is_streamed: bool
) -> None:
    judge = agents.Agent[Any](name="judge", model=assistant.create_model())

    @agents.input_guardrail(run_in_parallel=False)
    async def ask_judge(_context: Any, _agent: Any, message: Any) -> agents.GuardrailFunctionOutput:
        result: Any
        if is_streamed:
            result = agents.Runner.run_streamed(judge, message)
            async for event in result.stream_events():
                assistant.add_event(event)
        else:
            result = await agents.Runner.run(judge, message)
        return agents.GuardrailFunctionOutput(result.final_output, tripwire_triggered=False)

    provider.add_steps(lambda request: say(f"{find_pseudonym(request)} is fine"), say("Hello."))
    agent = assistant.create_agent().clone(input_guardrails=[ask_judge])

    result = run_agent(assistant, agent, f"I am {EMAIL}")

    assert result.input_guardrail_results[0].output.output_info == f"{EMAIL} is fine"
    assert EMAIL not in "".join(provider.requests)


def test_hooks_and_traces_get_only_checked_content(
    assistant: ShopAssistant, provider: Provider, monkeypatch: pytest.MonkeyPatch
) -> None:
    hooks = AsyncMock(spec=agents.RunHooks.__origin__)  # type: ignore[attr-defined]
    processor = Mock(spec=agents.TracingProcessor)
    trace_provider = DefaultTraceProvider()
    trace_provider.set_processors([processor])
    trace_provider.set_disabled(False)
    monkeypatch.setattr("agents.tracing.setup.GLOBAL_TRACE_PROVIDER", trace_provider)
    assistant.order = f"Paid with {CARD}"
    provider.add_steps(call("check_order", query="lamp"), say(f"It was {CARD}"))

    run_agent(assistant, assistant.create_agent(), f"I am {EMAIL}. Is it {CARD}?", hooks=hooks)

    hook_calls = repr(hooks.mock_calls)
    assert all(f"{text} [CARD]" in hook_calls for text in ["Is it", "Paid with", "It was"])
    spans = repr([span_call.args[0].export() for span_call in processor.on_span_end.mock_calls])
    assert "check_order" in spans
    assert CARD not in hook_calls + spans
    assert EMAIL not in spans


@pytest.mark.parametrize("is_streamed", [False, True])
def test_default_provider_is_closed(
    assistant: ShopAssistant, provider: Provider, monkeypatch: pytest.MonkeyPatch, is_streamed: bool
) -> None:
    close_provider = AsyncMock()
    monkeypatch.setattr(agents.MultiProvider, "aclose", close_provider)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.add_steps(say("Hello."))

    run_agent(assistant, agents.Agent(name="shop", model="gpt-4.1"), "Hi", is_streamed)

    close_provider.assert_awaited_once()


def test_input_of_a_resumed_run_is_checked(assistant: ShopAssistant, provider: Provider) -> None:
    agent = assistant.create_agent()
    session = agents.SQLiteSession("shop")
    provider.add_steps(call("refund", amount=80), say("Done."))
    paused = run_agent(assistant, agent, "Refund it", session=session)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    state.add_input(f"Use {CARD}")

    run_agent(assistant, agent, state, session=session)

    assert assistant.calls == [("refund", 80)]
    assert "Use [CARD]" in repr(asyncio.run(session.get_items()))


def test_standing_approval_does_not_cover_a_new_hold(
    assistant: ShopAssistant, provider: Provider
) -> None:
    agent = assistant.create_agent()
    provider.add_steps(call("refund", amount=80), call("refund", amount=90), say("Done."))
    paused = run_agent(assistant, agent, "Refund both")
    state = paused.to_state()
    state.approve(paused.interruptions[0], always_approve=True)

    result = run_agent(assistant, agent, state)

    assert assistant.calls == [("refund", 80)]
    [hold] = get_holds(result).values()
    assert assistant.guard.approvals.get(str(hold.approval_id)).status == "pending"


def test_tool_keeps_its_own_approval(assistant: ShopAssistant, provider: Provider) -> None:
    assistant.guard = varco.Guard.from_toml(
        '[[policy]]\nuse = "quota"\nsettings = { tool = "refund", max = 1, per = "day" }'
    )
    refund = agents.function_tool(assistant.list_tools()[0], needs_approval=True)
    agent = assistant.create_agent().clone(tools=[refund])
    provider.add_steps(call("refund", amount=5), say("Done."))
    paused = run_agent(assistant, agent, "Refund it")
    assert assistant.calls == []
    state = paused.to_state()
    state.approve(paused.interruptions[0])

    run_agent(assistant, agent, state)

    assert assistant.calls == [("refund", 5)]


def test_invalid_arguments_return_to_the_model(
    assistant: ShopAssistant, provider: Provider
) -> None:
    provider.add_steps(Reply(calls=[("refund", '{"amount": 8')]), say("Sorry."))

    assert assistant.send("Refund it").output == "Sorry."
    assert "not a JSON object" in provider.requests[1]
    assert assistant.calls == []


def test_final_tool_result_passes_the_output_layer(
    assistant: ShopAssistant, provider: Provider
) -> None:
    assistant.guard = varco.Guard.from_toml('[[policy]]\nuse = "pii"\nlayers = ["output"]')
    assistant.order = f"Paid with {CARD}"
    provider.add_steps(call("check_order", query="lamp"))
    agent = assistant.create_agent().clone(tool_use_behavior="stop_on_first_tool")

    assert run_agent(assistant, agent, "Where is it?").final_output == "Paid with [CARD]"


def test_mcp_tools_are_guarded(assistant: ShopAssistant, provider: Provider) -> None:
    async def run() -> None:
        script = str(Path(__file__).with_name("mcp_server.py"))
        parameters: Any = {"command": sys.executable, "args": [script]}
        async with MCPServerStdio(
            parameters, name="shop", client_session_timeout_seconds=180
        ) as server:
            agent = assistant.create_agent().clone(tools=[], mcp_servers=[server])
            await GuardedRunner(assistant.guard).run(agent, "Which card?")

    provider.add_steps(call("find_card", user="Ann"), say("Found."))
    asyncio.run(run())

    assert [tool["name"] for tool in json.loads(provider.requests[0])["tools"]] == ["find_card"]
    assert "Ann pays with [CARD]" in provider.requests[1]


@pytest.mark.parametrize("model", [None, "gpt-5", "gpt-4.1"])
def test_clean_request_is_unchanged(
    assistant: ShopAssistant, provider: Provider, model: str | None
) -> None:
    def create_config() -> agents.RunConfig:
        return agents.RunConfig(
            model_provider=agents.OpenAIProvider(openai_client=AsyncOpenAI(base_url=provider.url))
        )

    agent = agents.Agent[Any](name="shop", model=model, tools=assistant.create_agent().tools)
    provider.add_steps(say("Hello."), say("Hello."))

    run_agent(assistant, agent, "Hi", run_config=create_config())
    asyncio.run(agents.Runner.run(agent, "Hi", run_config=create_config()))

    assert provider.requests[0] == provider.requests[1]


def test_unenforceable_modes_are_refused(assistant: ShopAssistant, provider: Provider) -> None:
    agent = assistant.create_agent()
    agent_tool = agent.as_tool("ask", "Asks.", run_config=agents.RunConfig())
    modes: list[tuple[agents.Agent[Any], dict[str, Any], str]] = [
        (agent, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (agent, {"conversation_id": "conv_1"}, "conversation_id"),
        (agent, {"session": agents.OpenAIConversationsSession()}, "OpenAIConversationsSession"),
        (agent, {"run_config": {"input_queue": agents.RunInputQueue()}}, "input_queue"),
        (agent.clone(prompt={"id": "pmpt_1"}), {}, "prompt"),
        (agent.clone(tools=[agents.WebSearchTool()]), {}, "WebSearchTool"),
        (agent.clone(tools=[agent_tool]), {}, "run_config"),
    ]
    for refused_agent, options, message in modes:
        with pytest.raises(varco.UnsupportedError, match=message):
            run_agent(assistant, refused_agent, "Hi", **options)
    assert provider.requests == []
