"""Times the Python package beside NeMo Guardrails and the Agents SDK, on the peers' workload.

Usage: python_package.py PEERS [INSTALLED]. The interpreter needs `varco[openai-agents]`. Without
INSTALLED, the directory of the peers' `setup.sh`, NeMo is not run.
"""

import asyncio
import importlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import agents
import varco
from varco.adapters.openai_agents import GuardedRunner

PEERS = Path(sys.argv[1]).resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(PEERS))
workload = importlib.import_module("workload")

SECONDS_PER_MEASUREMENT = 1.5
ROUND_COUNT = 5


def load_guard() -> varco.Guard:
    """Loads the peers' rules for all the layers that they read. JSON arrays are valid TOML."""
    regexes = json.dumps(list(workload.PATTERNS.values()))
    guard = varco.Guard.from_toml(
        '[[policy]]\nuse = "patterns"\nlayers = ["input", "tool", "output"]\n'
        f"settings = {{ regexes = {regexes}, phrases = {json.dumps(workload.PHRASES)} }}"
    )
    assert all(is_flagged(guard, probe.text) for probe in workload.probes())
    return guard


def list_texts(size: int) -> list[str]:
    return [sample.text for sample in workload.clean(size)]


def is_flagged(guard: varco.Guard, text: str) -> bool:
    with guard.begin(user="u-1") as interaction:
        return interaction.input(text).outcome != "allow"


async def is_flagged_async(guard: varco.Guard, text: str) -> bool:
    with guard.begin(user="u-1") as interaction:
        return (await interaction.input_async(text)).outcome != "allow"


async def measure_medians(
    checks: list[Callable[[str], bool | Awaitable[bool]]], texts: list[str]
) -> list[float]:
    """Returns each check's median in µs.

    The checks alternate after each pass over `texts`. So load affects all alike, and each runs with
    the processor caches that it would have in a service.
    """
    samples: list[list[int]] = [[] for _ in checks]
    deadline = time.monotonic() + SECONDS_PER_MEASUREMENT * len(checks)
    while time.monotonic() < deadline:
        for check, durations in zip(checks, samples, strict=True):
            for text in texts:
                # A request brings a new string, whose UTF-8 form Python has not cached.
                new_text = text.encode().decode()
                start = time.perf_counter_ns()
                result = check(new_text)
                flagged = result if isinstance(result, bool) else await result
                durations.append(time.perf_counter_ns() - start)
                assert not flagged
    return [median(durations) / 1e3 for durations in samples]


def measure_nemo() -> dict[int, float]:
    if len(sys.argv) < 3:
        return {}
    command = [str(PEERS / "run.sh"), sys.argv[2], "nemo"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    timings = map(json.loads, output.splitlines())
    return {timing["bytes"]: timing["median_us"] for timing in timings if timing["work"] == "check"}


def measure_throughput(guard: varco.Guard, texts: list[str], thread_count: int) -> float:
    """Returns the checks per second."""
    counts = []
    start = time.monotonic()

    def run_checks() -> None:
        count = 0
        while time.monotonic() < start + SECONDS_PER_MEASUREMENT:
            for text in texts:
                assert not is_flagged(guard, text)
            count += len(texts)
        counts.append(count)

    threads = [threading.Thread(target=run_checks) for _ in range(thread_count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(counts) == thread_count
    return sum(counts) / (time.monotonic() - start)


def create_turn(run: Callable[..., Awaitable[Any]]) -> Callable[[str], Awaitable[bool]]:
    """The peers' turn, with no guardrail of the SDK: an instant model, one tool call and a reply."""
    peer = importlib.import_module("peer_openai_agents")

    @agents.function_tool
    async def order_status(order: str) -> str:
        """Looks an order up."""
        return f"Order {order} has shipped."

    agent = agents.Agent[None](name="support", model=peer.InstantModel(), tools=[order_status])

    # Without it, the SDK would close an unused model provider after each turn, and the adapter not.
    config = agents.RunConfig()

    async def run_turn(text: str) -> bool:
        result = await run(agent, text, run_config=config)
        assert len(result.new_items) == 3
        return bool(result.final_output != peer.REPLY)

    return run_turn


def print_checks(guard: varco.Guard) -> None:
    nemo_medians = measure_nemo()
    print("| Bytes | Sync, µs | Asyncio, µs | NeMo, µs | Times faster, sync and asyncio |")
    print("| --- | --- | --- | --- | --- |")
    for size in workload.SIZES:
        checks: list[Any] = [partial(is_flagged, guard), partial(is_flagged_async, guard)]
        sync_us, async_us = asyncio.run(measure_medians(checks, list_texts(size)))
        comparison = " |"
        if nemo_us := nemo_medians.get(size):
            comparison = f"{nemo_us:.0f} | {nemo_us / sync_us:.0f}, {nemo_us / async_us:.0f}"
        print(f"| {size} | {sync_us:.1f} | {async_us:.1f} | {comparison} |")


def print_scaling(guard: varco.Guard) -> None:
    print("\n| Bytes | One thread, checks a second | Two threads | Ratio |")
    print("| --- | --- | --- | --- |")
    for size in workload.SIZES[1:]:
        measure = partial(measure_throughput, guard, list_texts(size))
        rounds = [(measure(1), measure(2)) for _ in range(ROUND_COUNT)]
        single, double = map(median, zip(*rounds, strict=True))
        print(f"| {size} | {single:.0f} | {double:.0f} | {double / single:.2f} |")


def print_turns(guard: varco.Guard) -> None:
    agents.set_tracing_disabled(True)
    guarded_run = partial(GuardedRunner(guard).run, caller=varco.Caller(user="u-1"))
    turns: list[Any] = [create_turn(agents.Runner.run), create_turn(guarded_run)]
    print("\n| Bytes | Agents SDK turn, µs | With the adapter, µs | Added |")
    print("| --- | --- | --- | --- |")
    for size in workload.SIZES:
        plain_us, guarded_us = asyncio.run(measure_medians(turns, list_texts(size)))
        print(f"| {size} | {plain_us:.0f} | {guarded_us:.0f} | {guarded_us / plain_us - 1:.1%} |")


if __name__ == "__main__":
    with load_guard() as loaded_guard:
        print_checks(loaded_guard)
        print_scaling(loaded_guard)
        print_turns(loaded_guard)
