"""Guards the models that other middleware calls, as for summaries or to select tools.

Such a call bypasses `wrap_model_call`, and would send the real values of pseudonyms.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.decisions.base import BaseDecisionModel
from langchain_core.language_models import BaseChatModel, BaseLLM

from ...errors import UnsupportedError
from .._interception import wrap_method
from .._run import AgentRun, run_blocking
from ._context import current_run
from ._messages import MessageRewriter
from ._model import GuardedChatModel

_REFUSED_METHODS = {
    BaseChatModel: ("generate", "agenerate", "stream_events", "astream_events"),
    BaseLLM: ("generate", "agenerate", "stream", "astream"),
    BaseDecisionModel: ("invoke", "ainvoke"),
}


def install_model_hooks() -> None:
    guarded_methods = {
        "invoke": _invoke_model,
        "ainvoke": _invoke_model_async,
        "stream": _stream_model,
        "astream": _stream_model_async,
    }
    for name, call_guarded in guarded_methods.items():
        wrap_method(BaseChatModel, name, _create_dispatcher(call_guarded))
    for owner, names in _REFUSED_METHODS.items():
        for name in names:
            wrap_method(owner, name, _refuse_call)


def _find_run(model: object) -> AgentRun | None:
    """Returns the run whose content `model` would receive with no check."""
    return None if isinstance(model, GuardedChatModel) else current_run.get()


def _create_dispatcher(call_guarded: Any) -> Any:
    def dispatch_call(
        original: Any, model: Any, input: Any, *arguments: Any, **options: Any
    ) -> Any:
        run = _find_run(model)
        if run is None:
            return original(model, input, *arguments, **options)
        return call_guarded(run, model, input, *arguments, **options)

    return dispatch_call


def _refuse_call(original: Any, model: Any, /, *arguments: Any, **options: Any) -> Any:
    if _find_run(model) is not None:
        raise UnsupportedError(
            f"a middleware calls `{type(model).__name__}.{original.__name__}`, whose request the "
            "policies cannot check; call a chat model with `invoke` or `stream`"
        )
    return original(model, *arguments, **options)


async def _guard_call(run: AgentRun, model: Any, input: Any) -> tuple[GuardedChatModel, list[Any]]:
    rewrite = MessageRewriter(keeps_unread=run.allows_unread)
    messages = model._convert_input(input).to_messages()
    messages = await run.review_request(rewrite, messages, is_auxiliary=True)
    return GuardedChatModel.from_model(model, run, is_auxiliary=True), messages


def _invoke_model(run: AgentRun, model: Any, input: Any, /, *arguments: Any, **options: Any) -> Any:
    model, messages = run_blocking(_guard_call(run.create_blocking_view(), model, input))
    return model.invoke(messages, *arguments, **options)


async def _invoke_model_async(
    run: AgentRun, model: Any, input: Any, /, *arguments: Any, **options: Any
) -> Any:
    model, messages = await _guard_call(run, model, input)
    return await model.ainvoke(messages, *arguments, **options)


def _stream_model(
    run: AgentRun, model: Any, input: Any, /, *arguments: Any, **options: Any
) -> Iterator[Any]:
    model, messages = run_blocking(_guard_call(run.create_blocking_view(), model, input))
    yield from model.stream(messages, *arguments, **options)


async def _stream_model_async(
    run: AgentRun, model: Any, input: Any, /, *arguments: Any, **options: Any
) -> AsyncIterator[Any]:
    model, messages = await _guard_call(run, model, input)
    async for chunk in model.astream(messages, *arguments, **options):
        yield chunk
