"""Makes one run of each invocation of a guarded graph.

No middleware hook spans an invocation, and the first runs only after callbacks and the first
checkpoint have received the input. So this wraps `stream` and `astream`, which every way of invoking
a graph calls.
"""

import dataclasses
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_RESUMING, CONFIG_KEY_RUNTIME
from langgraph.errors import GraphBubbleUp
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import main as pregel
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.types import Command, Overwrite

from .._interception import set_variable, wrap_method
from .._run import AgentRun, RunFactory, run_blocking
from ._context import current_run
from ._messages import MessageRewriter

_END = object()


def install_graph_hooks() -> None:
    for name, stream_guarded in (("stream", _stream_graph), ("astream", _stream_graph_async)):
        wrap_method(CompiledStateGraph, name, _create_dispatcher(stream_guarded))


def _create_dispatcher(stream_guarded: Any) -> Any:
    def dispatch_call(
        stream: Any, graph: Any, input: Any, config: Any = None, **options: Any
    ) -> Any:
        factory = _find_run_factory(graph)
        if factory is None:
            return stream(graph, input, config, **options)
        invocation = _Invocation(graph, factory, config, options.get("context"))
        return stream_guarded(
            invocation, input, lambda edited: stream(graph, edited, config, **options)
        )

    return dispatch_call


def _find_run_factory(graph: Any) -> RunFactory | None:
    """The graph refers to a middleware only through the node of its `before_agent` method."""
    for node in graph.nodes.values():
        middleware = getattr(getattr(node.bound, "func", None), "__self__", None)
        if isinstance(factory := getattr(middleware, "run_factory", None), RunFactory):
            return factory
    return None


class _Invocation:
    def __init__(self, graph: Any, factory: RunFactory, config: Any, context: Any) -> None:
        self.graph = graph
        self.config: Any = ensure_config(graph.config, config)
        self._settings = self.config["configurable"]
        self._factory = factory
        self._context = context

    @property
    def has_history(self) -> bool:
        checkpointer = self.graph._resolve_checkpointer(self.config)
        return checkpointer is not None and "thread_id" in self._settings

    @contextmanager
    def open_run(self, *, is_blocking: bool) -> Iterator[AgentRun]:
        run = self._create_run(is_blocking)
        try:
            yield run
        except BaseException as error:
            # A subgraph raises its interrupts and commands to its parent.
            run.close(None if isinstance(error, GraphBubbleUp) else error)
            raise
        run.close()

    def _create_run(self, is_blocking: bool) -> AgentRun:
        """Builds the `Runtime` that the graph's nodes will get, for `caller` and `facts`."""
        parent = pregel._coerce_parent_runtime(
            self._settings.get(CONFIG_KEY_RUNTIME, DEFAULT_RUNTIME)
        )
        runtime: Runtime[Any] = Runtime(
            context=pregel._coerce_context(self.graph.context_schema, self._context),
            store=self.graph.store,
            server_info=pregel._build_server_info(self.config, parent),
        )
        with set_variable(var_child_runnable_config, self.config):
            return self._factory.create_run(parent.merge(runtime), is_blocking=is_blocking)

    async def check_input(self, run: AgentRun, state: Any, graph_input: Any) -> Any:
        """Returns `graph_input` with the policies' edits. `state` is the thread's, if it has one."""
        history = state.values.get("messages", []) if state else []
        # A parent repeats the input of a subgraph that it resumes.
        is_repeated = bool(history and self._settings.get(CONFIG_KEY_RESUMING))
        messages = [] if is_repeated else _list_messages(graph_input)
        replaced_ids = {message.id for message in messages if message.id}
        history = [message for message in history if message.id not in replaced_ids]
        rewrite = MessageRewriter(keeps_unread=run.allows_unread)
        edited = await run.check_input(rewrite, history, messages)
        return graph_input if edited is messages else _replace_messages(graph_input, edited)


def _stream_graph(invocation: _Invocation, graph_input: Any, stream: Any) -> Iterator[Any]:
    with invocation.open_run(is_blocking=True) as run:
        state = invocation.has_history and invocation.graph.get_state(invocation.config)
        graph_input = run_blocking(invocation.check_input(run, state, graph_input))
        with closing(stream(graph_input)) as chunks:
            while True:
                with set_variable(current_run, run):
                    chunk = next(chunks, _END)
                if chunk is _END:
                    return
                yield chunk


async def _stream_graph_async(
    invocation: _Invocation, graph_input: Any, stream: Any
) -> AsyncIterator[Any]:
    with invocation.open_run(is_blocking=False) as run:
        state = invocation.has_history and await invocation.graph.aget_state(invocation.config)
        graph_input = await invocation.check_input(run, state, graph_input)
        async with aclosing(stream(graph_input)) as chunks:
            while True:
                with set_variable(current_run, run):
                    chunk = await anext(chunks, _END)
                if chunk is _END:
                    return
                yield chunk


def _list_messages(graph_input: Any) -> list[Any]:
    update = graph_input.update if isinstance(graph_input, Command) else graph_input
    messages = update.get("messages") if isinstance(update, dict) else None
    if isinstance(messages, Overwrite):
        messages = messages.value
    if messages is None:
        return []
    return convert_to_messages(messages if isinstance(messages, list) else [messages])


def _replace_messages(graph_input: Any, messages: list[Any]) -> Any:
    if isinstance(graph_input, Command):
        update = _replace_messages(graph_input.update, messages)
        return dataclasses.replace(graph_input, update=update)
    is_overwrite = isinstance(graph_input["messages"], Overwrite)
    return {**graph_input, "messages": Overwrite(messages) if is_overwrite else messages}
