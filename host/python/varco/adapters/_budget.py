"""Charges the model calls of a run to the caller's budgets."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ._parts import Part

if TYPE_CHECKING:
    from .. import _native

# HTTPX and its forks raise these before a request is sent.
_CONNECTION_ERROR_NAMES = {"ConnectError", "ConnectTimeout"}


class RequestBounds(NamedTuple):
    """What determines the maximum cost of a request."""

    model: str
    """The model's name in `[prices]`."""
    parts: Sequence[Part]
    definitions: Sequence[str]
    """The text of each tool definition and output schema."""
    max_tokens: int | None


class TokenUsage(NamedTuple):
    """`input_tokens` includes the cached ones, and is 0 if the provider reported no usage."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class ModelCall:
    """The context of one request to a provider. Leaving it ends a reservation that is not settled."""

    error: BaseException | None = None
    _charge: "_native.ModelCharge | None" = None

    def __init__(
        self, run: "_native.AgentRun", wait: Callable[["_native.Operation[Any]"], Awaitable[Any]]
    ) -> None:
        self._run = run
        self._wait = wait

    async def reserve_budget(self, bounds: RequestBounds) -> int | None:
        """Returns the output limit that the request must set, if the budget cannot afford its own.

        Raises `Blocked` if the call does not fit in a cap.
        """
        charge: _native.ModelCharge = await self._wait(self._run.reserve_budget(bounds))
        self._charge = charge
        return charge.get_lowered_limit()

    @property
    def is_reserved(self) -> bool:
        return self._charge is not None

    async def settle_usage(self, usage: TokenUsage, tool_names: Sequence[str]) -> None:
        """Charges `usage`. Spend reports list the call under the first of `tool_names`."""
        if charge := self._charge:
            self._charge = None
            await self._wait(charge.settle(usage, tool_names[0] if tool_names else "reply"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.error = error
        if charge := self._charge:
            self._charge = None
            causes = list(_iterate_causes(error))
            is_sent = not any(type(cause).__name__ in _CONNECTION_ERROR_NAMES for cause in causes)
            charge.abandon(is_sent, next(filter(None, map(_get_error_status, causes)), None))


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        yield error
        error = error.__cause__


def _get_error_status(error: BaseException) -> int | None:
    """An error event in a stream has the status 200, and its call may be billed."""
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None
