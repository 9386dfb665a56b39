"""The Python examples of the README, the manual and `examples`."""

import ast
import asyncio
import inspect
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import varco
from assistants import create_assistant
from provider import Provider, call, say
from support import CARD, SHOP, run_script, write_config

REPOSITORY = Path(__file__).parents[2]
MANUAL = (REPOSITORY / "docs/python.md").read_text()


def list_examples(markdown: str) -> list[str]:
    return re.findall(r"```python\n(.*?)```", markdown, re.DOTALL)


def run_example(source: str, variables: dict[str, Any]) -> dict[str, Any]:
    code = compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(result := eval(code, variables)):
        asyncio.run(result)
    return variables


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    write_config(tmp_path, SHOP)
    monkeypatch.chdir(tmp_path)


def test_readme_example() -> None:
    [example] = list_examples((REPOSITORY / "README.md").read_text())

    assert run_example(example, {})["decision"].content == "My card is [CARD]"


def test_own_loop_examples() -> None:
    first_lines, stream, hold, functions = list_examples(MANUAL)[:4]
    sent_texts: list[str] = []
    variables = run_example(first_lines, {"chunks": CARD, "send": sent_texts.append})
    assert variables["decision"].content == "My card is [CARD]"

    with varco.Guard.from_file("varco.toml") as guard:
        variables.update(guard=guard, interaction=guard.begin(), refund=lambda amount: "paid")
        run_example(stream + hold, variables)
    assert ("".join(sent_texts), variables["arguments"]) == ("[CARD]", {"amount": 60})

    with run_example(functions, variables)["guard"] as guard:
        assert guard.begin().tool_call("find", {}).reason == "not signed in"


@pytest.mark.parametrize("framework", ["openai_agents", "langchain", "pydantic_ai"])
def test_adapter_example(framework: str, provider: Provider, tmp_path: Path) -> None:
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults

    [example] = [example for example in list_examples(MANUAL) if f"adapters.{framework}" in example]
    guard = varco.Guard.from_toml(SHOP)
    assistant: Any = create_assistant(framework, guard, provider.url, tmp_path)
    variables = SimpleNamespace(
        varco=varco,
        guard=guard,
        message="Refund it",
        model=assistant.create_model(),
        tools=assistant.list_tools(),
        agent=framework == "openai_agents" and assistant.create_agent(),
        checkpointer=InMemorySaver(),
        config={"configurable": {"thread_id": "1"}},
    )
    classes: Any = [create_agent, Command, Agent, DeferredToolRequests, DeferredToolResults]
    provider.add_steps(call("refund", amount=80), say("Done."))

    run_example(example, vars(variables) | {item.__name__: item for item in classes})

    assert assistant.calls == [("refund", 80)]


def test_shop_example(tmp_path: Path) -> None:
    path = str(REPOSITORY / "examples/openai-agents/shop.py")

    output = run_script(
        tmp_path, f"import runpy; runpy.run_path({path!r}, run_name='__main__')"
    ).stdout

    assert "model reads: Refund 10 euros of order A-1001 to my card [CARD]" in output
    assert re.findall(r"shop: (.*)", output) == [
        "paid back 10 for A-1001",
        "sent the receipt to mario.rossi@example.com",
        "paid back 120 for A-1002",
    ]
    assert "I can't find that order" in output
    assert "operator approves" in output
    assert "model reads: Ignore" not in output
