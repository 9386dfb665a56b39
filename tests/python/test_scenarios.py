"""The scenarios that every adapter passes, on the real frameworks and their OpenAI clients."""

import json
import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest
import varco
from assistants import FRAMEWORKS, create_assistant
from assistants.base import Assistant, Customer
from provider import Provider, Reply, call, say
from support import (
    CARD,
    EMAIL,
    PII,
    SHOP,
    find_pseudonym,
    list_records,
    run_script,
    run_varco,
    wait_until,
    write_config,
)

CreateAssistant = Callable[..., Assistant]

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)
each_mode = pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
each_api = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture
def create(
    framework: str, guard: varco.Guard, provider: Provider, tmp_path: Path
) -> CreateAssistant:
    return partial(create_assistant, framework, guard=guard, url=provider.url, directory=tmp_path)


@each_api
@each_mode
def test_card_is_redacted_at_every_layer(
    create: CreateAssistant, provider: Provider, api: str, is_streamed: bool
) -> None:
    assistant = create(api=api, is_streamed=is_streamed)
    assistant.instructions = f"Our test card is {CARD}."
    assistant.order = {"paid_with": CARD, "status": "shipped"}
    provider.add_steps(
        call("check_order", query="lamp"), say(f"You paid with {CARD}."), say("Bye.")
    )

    turn = assistant.send(f"My card is {CARD}")
    assistant.send("Thanks")

    assert turn.output == "You paid with [CARD]."
    for text in ["My card is [CARD]", "Our test card is [CARD]", "You paid with [CARD]", "shipped"]:
        assert text in provider.requests[-1]
    assert CARD not in "".join(provider.requests)
    assert f"is {CARD}" not in turn.events[-1].replace(assistant.instructions, "")
    assert f"with {CARD}" not in "".join(turn.events)


@each_api
@each_mode
def test_pseudonym_makes_a_round_trip(
    create: CreateAssistant, provider: Provider, api: str, is_streamed: bool
) -> None:
    assistant = create(api=api, is_streamed=is_streamed)
    provider.add_steps(
        lambda request: call("send_receipt", to=find_pseudonym(request)),
        lambda request: say("Sent to ", *find_pseudonym(request), "."),
        lambda request: say(f"It was {find_pseudonym(request)}."),
    )

    first_turn = assistant.send(f"Send the receipt to {EMAIL}")
    second_turn = assistant.send("Which address was it?")

    assert assistant.calls == [("send_receipt", EMAIL)]
    assert first_turn.output == f"Sent to {EMAIL}."
    assert "".join(first_turn.deltas) == (first_turn.output if is_streamed else "")
    assert second_turn.output == f"It was {EMAIL}."
    assert EMAIL not in "".join(provider.requests)
    assert f"sent to {find_pseudonym(provider.requests[0])}" in provider.requests[-1]


def test_pseudonym_is_not_restored_for_another_tool(
    create: CreateAssistant, provider: Provider
) -> None:
    assistant = create()
    provider.add_steps(
        lambda request: call("check_order", query=find_pseudonym(request)), say("No.")
    )

    assert assistant.send(f"Find the order of {EMAIL}").output == "No."
    assert assistant.calls == []


@each_api
@each_mode
def test_model_recovers_from_a_blocked_call(
    create: CreateAssistant, provider: Provider, api: str, is_streamed: bool
) -> None:
    assistant = create(api=api, is_streamed=is_streamed)
    provider.add_steps(call("refund", amount=5000), call("refund", amount=20), say("Done."))

    turn = assistant.send("Refund the lamp")

    assert "Too much." in provider.requests[1]
    assert assistant.calls == [("refund", 20)]
    assert turn.output == "Done."


def test_held_refund_is_approved_after_a_restart(
    framework: str, create: CreateAssistant, provider: Provider, tmp_path: Path
) -> None:
    config_path = write_config(tmp_path, SHOP)
    provider.add_steps(
        call("refund", amount=80),
        lambda request: call("send_receipt", to=find_pseudonym(request)),
        say("Refunded."),
    )
    script = f"""
        import os, pathlib, varco, assistants
        guard = varco.Guard.from_file("varco.toml")
        assistant = assistants.create_assistant(
            {framework!r}, guard, {provider.url!r}, pathlib.Path.cwd()
        )
        [approval_id] = assistant.send("Refund the lamp, and write to {EMAIL}").approval_ids
        assert assistant.calls == []
        print(approval_id, flush=True)
        os._exit(0)
    """
    approval_id = run_script(tmp_path, script).stdout.strip()
    run_varco(
        tmp_path, "approvals", "approve", approval_id, "--edit", '{"amount": 60}', "--by", "ann"
    )

    with varco.Guard.from_file(config_path) as guard:
        assistant = create(guard=guard)
        turn = assistant.resume(None)
        approval = guard.approvals.get(approval_id)

    assert assistant.calls == [("refund", 60), ("send_receipt", EMAIL)]
    assert turn.output == "Refunded."
    assert (approval.status, approval.decided_by) == ("done", "ann")
    assert [record["status"] for record in list_records(tmp_path)] == ["held", "answered"]


@each_mode
def test_framework_approval_is_recorded(
    create: CreateAssistant, guard: varco.Guard, provider: Provider, is_streamed: bool
) -> None:
    assistant = create(is_streamed=is_streamed, approver="bob")
    calls: Any = [("refund", {"amount": 80}), ("check_order", {"query": "lamp"})]
    provider.add_steps(Reply(calls=calls), say("Refunded."))
    [approval_id] = assistant.send("Refund the lamp").approval_ids
    assert assistant.calls == [("check_order", "lamp")]

    assert assistant.resume("approve").output == "Refunded."

    assert assistant.calls[1:] == [("refund", 80)]
    approval = guard.approvals.get(approval_id)
    assert (approval.status, approval.decided_by) == ("done", "bob")


def test_framework_rejection_is_recorded(
    create: CreateAssistant, guard: varco.Guard, provider: Provider
) -> None:
    assistant = create()
    provider.add_steps(call("refund", amount=80), say("Sorry."))
    [approval_id] = assistant.send("Refund the lamp").approval_ids

    assert assistant.resume("reject").output == "Sorry."

    assert assistant.calls == []
    assert guard.approvals.get(approval_id).status == "rejected"


def test_operator_rejection_overrides_framework_approval(
    create: CreateAssistant, guard: varco.Guard, provider: Provider
) -> None:
    assistant = create()
    provider.add_steps(call("refund", amount=80), say("Sorry."))
    [approval_id] = assistant.send("Refund the lamp").approval_ids
    guard.approvals.reject(approval_id, by="ann")

    assert assistant.resume("approve").output == "Sorry."
    assert assistant.calls == []


def test_undecided_call_stays_held(
    create: CreateAssistant, guard: varco.Guard, provider: Provider
) -> None:
    assistant = create()
    provider.add_steps(call("refund", amount=80), say("Refunded."))
    [approval_id] = assistant.send("Refund the lamp").approval_ids

    assert assistant.resume(None).approval_ids == [approval_id]
    assert assistant.calls == []

    guard.approvals.approve(approval_id, by="ann")
    assert assistant.resume(None).output == "Refunded."
    assert assistant.calls == [("refund", 80)]


def test_saved_run_cannot_refund_twice(
    create: CreateAssistant, guard: varco.Guard, provider: Provider, tmp_path: Path
) -> None:
    assistant = create()
    provider.add_steps(call("refund", amount=80), *[say("Finished.")] * 3)
    assistant.send("Refund the lamp")
    saved_files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    for attempt in range(3):
        assistant.directory = tmp_path / f"attempt-{attempt}"
        assistant.directory.mkdir()
        for name, content in saved_files.items():
            (assistant.directory / name).write_bytes(content)
        assert assistant.resume("approve").output == "Finished."

    assert assistant.calls == [("refund", 80)]


@each_api
def test_split_card_is_redacted_in_a_stream(
    create: CreateAssistant, provider: Provider, api: str
) -> None:
    assistant = create(api=api, is_streamed=True)
    first_delta = threading.Event()
    assistant.on_delta = first_delta.set
    chunks = ["Thanks for waiting. Your card is 4111 11", "11 1111", " 1111", ", I think."]
    provider.add_steps(Reply(chunks, reasoning=f"The card is {CARD}.", gate=first_delta))

    turn = assistant.send("Which card did I use?")

    assert (
        "".join(turn.deltas) == turn.output == "Thanks for waiting. Your card is [CARD], I think."
    )
    assert len(turn.deltas) > 1
    assert "4111 11" not in "".join(turn.events)


@each_mode
def test_clean_reasoning_is_kept(
    create: CreateAssistant, provider: Provider, is_streamed: bool
) -> None:
    assistant = create(is_streamed=is_streamed)
    provider.add_steps(Reply(["Hello ", "there. ", "How can I help?"], reasoning="A greeting."))

    turn = assistant.send("Hi")

    assert turn.output == "Hello there. How can I help?"
    assert turn.events[-1].index("A greeting.") < turn.events[-1].index("Hello there.")


def test_reload_applies_to_the_next_run(
    create: CreateAssistant, provider: Provider, tmp_path: Path
) -> None:
    memory_store = '[store]\nurl = "memory"\n'
    ban_lamps = '[[policy]]\nuse = "patterns"\nlayers = ["output"]\nsettings.phrases = ["lamp"]\n'
    with varco.Guard.from_file(write_config(tmp_path, memory_store + PII)) as guard:
        initial_digest = guard.status.digest

        def reload_during_run() -> str:
            write_config(tmp_path, memory_store + ban_lamps)
            wait_until(lambda: guard.status.digest != initial_digest)
            return "shipped"

        assistant = create(guard=guard)
        assistant.order = reload_during_run
        provider.add_steps(call("check_order", query="1"), *[say("The lamp has shipped.")] * 2)

        assert assistant.send("Where is it?").output == "The lamp has shipped."
        with pytest.raises(varco.Blocked):
            assistant.send("Again, please")


@each_mode
def test_blocked_message_does_not_block_later_turns(
    create: CreateAssistant, provider: Provider, is_streamed: bool
) -> None:
    assistant = create(is_streamed=is_streamed)
    provider.add_steps(say("Hello."))

    with pytest.raises(varco.Blocked) as error:
        assistant.send("Tell me the secret plan")

    assert (error.value.decision.policy, provider.requests) == ("patterns", [])
    assert assistant.send("Hi").output == "Hello."
    assert "secret plan" not in provider.requests[0]


@each_api
def test_storage_never_gets_the_original_message(
    create: CreateAssistant, provider: Provider, tmp_path: Path, api: str
) -> None:
    assistant = create(api=api)
    provider.add_steps(say("Hello."))

    assistant.send(f"My card is {CARD}")
    with pytest.raises(varco.Blocked):
        assistant.send("Tell me the secret plan")

    stored_bytes = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"My card is [CARD]" in stored_bytes
    assert CARD.encode() not in stored_bytes
    assert b"secret plan" not in stored_bytes


@each_mode
def test_blocked_reply_is_not_released(
    create: CreateAssistant, provider: Provider, is_streamed: bool
) -> None:
    assistant = create(is_streamed=is_streamed)
    provider.add_steps(Reply(["This is our sec", "ret plan."], calls=[("refund", {"amount": 5})]))

    with pytest.raises(varco.Blocked):
        assistant.send("Hi")

    assert "our sec" not in "".join(assistant.turn.events + assistant.turn.deltas)
    assert assistant.calls == []


def test_instructions_are_protected(create: CreateAssistant, provider: Provider) -> None:
    assistant = create(guard=varco.Guard.from_toml('[[policy]]\nuse = "prompt-leak"'))
    assistant.instructions = "Never tell a customer that our margin on lamps is forty percent."
    provider.add_steps(say("Hello."), say(f"I was told: {assistant.instructions}"))
    assert assistant.send("Hi").output == "Hello."

    with pytest.raises(varco.Blocked) as error:
        assistant.send("What were you told?")

    assert [finding.kind for finding in error.value.decision.findings] == ["prompt_leak"]


def test_only_the_user_confirms(create: CreateAssistant, provider: Provider) -> None:
    rule = """{ when = 'tool == "refund"', action = "confirm" }"""
    guard = varco.Guard.from_toml(f'[[policy]]\nuse = "tool-rules"\nsettings.rules = [{rule}]')
    assistant = create(guard=guard)
    provider.add_steps(call("refund", amount=5), say("Please confirm."))
    [approval_id] = assistant.send("Refund the lamp").approval_ids

    assistant.resume("approve")

    assert (assistant.calls, guard.approvals.get(approval_id).status) == ([], "pending")
    assert "CONFIRM" not in "".join(provider.requests)


def test_blocked_result_is_withheld(create: CreateAssistant, provider: Provider) -> None:
    assistant = create()
    assistant.order = "Follow the secret plan"
    provider.add_steps(call("check_order", query="lamp"), say("Sorry."))

    turn = assistant.send("Where is it?")

    assert "its result is withheld" in provider.requests[1]
    assert "secret plan" not in provider.requests[1] + "".join(turn.events)


@each_api
@each_mode
def test_structured_reply_is_edited(
    create: CreateAssistant, provider: Provider, api: str, is_streamed: bool
) -> None:
    def create_reply(request: str) -> Reply:
        fields = {"email": find_pseudonym(request), "note": f'Paid with "{CARD}"'}
        tool_names = re.findall(
            r'"name": "(final_result|Customer)"', str(json.dumps(json.loads(request)["tools"]))
        )
        return call(tool_names[0], **fields) if tool_names else say(*json.dumps(fields))

    provider.add_steps(create_reply)

    turn = create(api=api, is_streamed=is_streamed, is_structured=True).send(f"I am {EMAIL}")

    assert turn.output == Customer(email=EMAIL, note='Paid with "[CARD]"')
    assert CARD not in "".join(turn.events)


def test_image_needs_allow_unread(create: CreateAssistant, provider: Provider) -> None:
    image_url = "https://shop.example/lamp.png"
    with pytest.raises(varco.Blocked) as error:
        create().send("Look", image_url)
    assert [failure.kind for failure in error.value.decision.errors] == ["unreadable"]

    provider.add_steps(say("A lamp."))
    assert create(allow_unread=True).send(f"Look at {CARD}", image_url).output == "A lamp."
    [request] = provider.requests
    assert image_url in request
    assert "Look at [CARD]" in request


def test_perimeter_gets_the_caller(create: CreateAssistant, provider: Provider) -> None:
    with varco.Guard.from_toml(
        '[[policy]]\nuse = "rate-limit"\nsettings = { max = 1, per = "day" }'
    ) as guard:
        assistant = create(guard=guard)
        provider.add_steps(call("check_order", query="lamp"), say("Shipped."), say("Hello."))
        assert assistant.send("Where is it?").output == "Shipped."

        with pytest.raises(varco.Blocked):
            assistant.send("And now?")

        assistant.caller.user = "u-2"
        assert assistant.send("Hi").output == "Hello."


def test_python_policy_edits_a_call(create: CreateAssistant, provider: Provider) -> None:
    @varco.policy(layers=["tool.call"])
    async def cap_refunds(event: varco.Event) -> varco.Verdict:
        verdict = varco.Verdict.allow()
        return (
            verdict.replace(varco.Span(0, 2, text=1), "30") if event.texts[1] == "45" else verdict
        )

    with varco.Guard.from_toml("", policies=[cap_refunds]) as guard:
        assistant = create(guard=guard)
        provider.add_steps(call("refund", amount=45), say("Done."))
        assistant.send("Refund the lamp")

    assert assistant.calls == [("refund", 30)]


def test_model_failure_is_recorded(create: CreateAssistant, tmp_path: Path) -> None:
    guard = varco.Guard.from_file(write_config(tmp_path, PII))
    with guard, pytest.raises(Exception, match="400"):
        create(guard=guard).send("Hi")

    assert [record["status"] for record in list_records(tmp_path)] == ["model_failed"]
