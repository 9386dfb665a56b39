"""Threads, cancellation, signals, forks and interpreter exit."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import varco
from support import (
    CARD,
    HOLD_LARGE_REFUNDS,
    PII,
    TIMEOUT_SECONDS,
    list_records,
    run_script,
    write_config,
)


def test_gil_is_released_during_a_check() -> None:
    interaction = varco.Guard.from_toml(PII).begin()
    text = f"My card is {CARD}. " * 200
    can_start = threading.Event()
    has_run = threading.Event()

    def report_progress() -> None:
        can_start.wait()
        has_run.set()

    thread = threading.Thread(target=report_progress)
    thread.start()
    switch_interval = sys.getswitchinterval()
    # The other thread can now run only if this one releases the GIL.
    sys.setswitchinterval(1000)
    try:
        can_start.set()
        assert any(interaction.input(text) and has_run.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(switch_interval)
        thread.join()


def test_threads_share_an_exact_quota() -> None:
    guard = varco.Guard.from_toml(
        '[[policy]]\nuse = "rate-limit"\nsettings = { max = 25, per = "day" }'
    )
    interaction = guard.begin(user="u-1")

    def check_perimeter(index: int) -> str:
        return (interaction if index % 2 else guard.begin(user="u-1")).perimeter(1).outcome

    with ThreadPoolExecutor(8) as executor:
        assert Counter(executor.map(check_perimeter, range(80))) == {"allow": 25, "block": 55}


def test_cancelled_check_is_recorded(tmp_path: Path) -> None:
    async def cancel_request() -> None:
        has_started = asyncio.Event()
        was_cancelled = asyncio.Event()

        @varco.policy(layers=["output"])
        async def wait_forever(_: varco.Event) -> varco.Verdict:
            has_started.set()
            try:
                return await asyncio.Future[varco.Verdict]()
            finally:
                was_cancelled.set()

        async def handle_request() -> None:
            with guard.begin() as interaction:
                await interaction.input_async("Hi")
                await interaction.output_async("Hello")

        path = write_config(tmp_path, PII)
        async with await varco.Guard.from_file_async(path, policies=[wait_forever]) as guard:
            task = asyncio.create_task(handle_request())
            await has_started.wait()
            task.cancel()
            await was_cancelled.wait()
            assert task.cancelled()

    asyncio.run(cancel_request())

    [record] = list_records(tmp_path)
    assert (record["status"], record["input"]) == ("disconnected", "Hi")


def test_signal_interrupts_a_wait(tmp_path: Path) -> None:
    script = f"""
        import os, signal, threading, varco
        guard = varco.Guard.from_toml({HOLD_LARGE_REFUNDS!r})
        approval_id = guard.begin().tool_call("refund", {{"amount": 80}}).approval_id
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            guard.approvals.wait(approval_id)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(tmp_path, script).stdout == "interrupted\n"


def test_exit_records_open_interactions(tmp_path: Path) -> None:
    write_config(tmp_path, PII)
    script = """
        import asyncio, threading, varco

        @varco.policy(layers=["output"])
        async def wait_forever(event):
            has_started.set()
            await asyncio.Future()

        def check_forever():
            while True:
                unrecorded_guard.begin().input("Hi")

        guard = varco.Guard.from_file("varco.toml", policies=[wait_forever])
        unrecorded_guard = varco.Guard.from_toml('[[policy]]\\nuse = "pii"')
        guard.begin(user="dropped").input("Hi")
        open_interaction = guard.begin(user="open")
        open_interaction.input("Hi")

        suspended_interaction = guard.begin(user="suspended")
        suspended_interaction.input("Hi")
        has_started = asyncio.Event()
        loop = asyncio.new_event_loop()
        task = loop.create_task(suspended_interaction.output_async("Hello"))
        loop.run_until_complete(has_started.wait())

        threading.excepthook = lambda _: None
        threading.Thread(target=check_forever, daemon=True).start()
    """
    run_script(tmp_path, script)

    assert list((tmp_path / "varco.journal").iterdir()) == []
    assert sorted(record["user"] for record in list_records(tmp_path)) == [
        "dropped",
        "open",
        "suspended",
    ]


def test_forked_workers_load_their_own_guard(tmp_path: Path) -> None:
    write_config(tmp_path, PII + HOLD_LARGE_REFUNDS)
    script = f"""
        import asyncio, os, sys, varco

        guard = varco.Guard.from_file("varco.toml")
        inherited = guard.begin(user="parent")
        inherited.tool_call("refund", {{"amount": 80}})

        def serve(name):
            try:
                inherited.input("Hi")
                sys.exit("the parent's interaction ran in a child")
            except varco.ClosedError:
                inherited.close()
            for _ in range(5):
                with guard.begin(user=name) as interaction:
                    assert interaction.input("{CARD}").content == "[CARD]"
            held = asyncio.run(guard.begin(user=name).tool_call_async("refund", {{"amount": 80}}))
            assert held.outcome == "hold"

        def wait_for_children(count):
            for _ in range(count):
                assert os.wait()[1] == 0

        for name in ["first", "second"]:
            if os.fork() == 0:
                serve(name)
                if name == "first":
                    if os.fork() == 0:
                        serve("grandchild")
                        sys.exit()
                    wait_for_children(1)
                    sys.exit()
                # As in `multiprocessing`, no exit handler runs.
                os._exit(0)

        wait_for_children(2)
        assert inherited.input("Hi").passed
        assert len({{approval.id for approval in guard.approvals.list_pending()}}) == 4
    """
    run_script(tmp_path, script)

    users = Counter(record["user"] for record in list_records(tmp_path))
    assert users == {"parent": 1, "first": 6, "second": 6, "grandchild": 6}


@pytest.mark.parametrize(
    ("worker_class", "application"),
    [("sync", "handle_wsgi"), ("uvicorn.workers.UvicornWorker", "handle_asgi")],
)
def test_gunicorn_workers_record_every_request(
    tmp_path: Path, worker_class: str, application: str
) -> None:
    write_config(tmp_path, PII)
    request_counts = Counter({"master": 1})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = ["--preload", "--workers", "2", "--timeout", "0", "--no-control-socket"]
        options += ["--worker-class", worker_class, "--bind", f"fd://{listener.fileno()}"]
        options += ["--graceful-timeout", str(TIMEOUT_SECONDS)]
        options += ["--pythonpath", os.path.dirname(__file__), f"gunicorn_app:{application}"]
        command = [sys.executable, "-m", "gunicorn", *options]
        server = subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()])
    with server:
        try:
            for _ in range(10):
                opener = build_opener(ProxyHandler({}))
                with opener.open(url, CARD.encode(), TIMEOUT_SECONDS) as response:
                    process_id, reply = response.read().decode().split()
                assert reply == "[CARD]"
                request_counts[process_id] += 1
        finally:
            server.send_signal(signal.SIGTERM)

    assert server.returncode == 0
    assert Counter(record["user"] for record in list_records(tmp_path)) == request_counts


def test_worker_survives_its_parent(tmp_path: Path) -> None:
    """SQLite deletes its write-ahead log if the closing process sees no lock of another."""
    write_config(tmp_path, PII)
    script = """
        import multiprocessing, varco

        def serve():
            guard.begin(user="before").input("Hi")
            guard.flush()
            barrier.wait()
            barrier.wait()
            guard.begin(user="after").input("Hi")
            guard.flush()

        guard = varco.Guard.from_file("varco.toml")
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(2)
        worker = context.Process(target=serve)
        worker.start()
        barrier.wait()
        guard.close()
        barrier.wait()
        worker.join()
        assert worker.exitcode == 0
    """
    run_script(tmp_path, script)

    assert [record["user"] for record in list_records(tmp_path)] == ["before", "after"]
