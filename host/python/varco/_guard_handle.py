"""Keeps a guard loaded across forks, and closes it at exit."""

import atexit
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakSet

from ._asyncio import cancel_operations
from ._callbacks import Callback, FactFunction, Policy
from ._library import get_module, get_process_lock, logger, stop_logging
from .errors import ClosedError, StoreError

if TYPE_CHECKING:
    from . import _native

_handles: "WeakSet[GuardHandle]" = WeakSet()


class GuardHandle:
    """The source of a guard, and the native guard that was last loaded from it."""

    native: "_native.Guard"

    def __init__(
        self,
        path: str | None,
        toml: str,
        policies: Iterable[Policy],
        facts: Mapping[str, FactFunction] | None,
    ) -> None:
        self._source = path, toml
        self._policies = _wrap_policies(policies)
        self._facts = {
            name: Callback(name, function, is_policy=False)
            for name, function in (facts or {}).items()
        }
        self._module: Any = None
        self._is_closed = False

    def start_load(self) -> "_native.Operation[_native.Guard]":
        operation = get_module().load_guard(*self._source, self._policies, self._facts)
        return cast("_native.Operation[_native.Guard]", operation)

    def finish_load(self, native: "_native.Guard") -> None:
        self.native = native
        self._module = get_module()
        _handles.add(self)

    def get_native(self) -> "_native.Guard":
        """Returns the guard of this process. A forked child loads its own on first use."""
        if self._is_closed:
            raise ClosedError("the guard is closed")
        if self._module.is_inherited():
            with get_process_lock():
                if self._module.is_inherited():
                    self.finish_load(self.start_load().wait())
        return self.native

    def start_close(self) -> "_native.Operation[None] | None":
        self._is_closed = True
        return self.native.close()

    def close_and_log_errors(self) -> None:
        try:
            if operation := self.start_close():
                operation.wait()
        except StoreError as error:
            logger.error("the audit is incomplete until its journal is recovered: %s", error)


def _wrap_policies(policies: Iterable[Policy]) -> list[tuple[str, list[str], Callback]]:
    entries: dict[str, tuple[str, list[str], Callback]] = {}
    for policy in policies:
        if not isinstance(policy, Policy):
            raise TypeError(
                f"`policies` has an object of type `{type(policy).__name__}`; decorate the function "
                "with `@varco.policy(layers=[...])`. A policy that imports `varco_sdk` is built "
                "with `varco policy build` and listed in varco.toml instead"
            )
        if policy.name in entries:
            raise ValueError(f"two policies are named `{policy.name}`; give each a distinct `name`")
        layers = [policy.layers] if isinstance(policy.layers, str) else policy.layers
        callback = Callback(policy.name, policy.check, is_policy=True)
        entries[policy.name] = policy.name, list(layers), callback
    return list(entries.values())


@atexit.register
def _close_guards() -> None:
    cancel_operations()
    for handle in list(_handles):
        handle.close_and_log_errors()
    stop_logging()
