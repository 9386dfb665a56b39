"""Implements the exports of `policy.wit`, for the module that `varco policy build` generates."""

import io
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from inspect import signature
from typing import Any, get_type_hints

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import policy as contract
from wit_world.imports import types

from . import _settings
from ._offsets import convert_spans
from .capabilities import Patterns, PolicyError, log, lower_patterns
from .definition import REGISTERED_POLICIES, Setup
from .event import Caller, Event, Layer, Span, Tool
from .verdict import Verdict


class _LogWriter(io.TextIOBase):
    """Writes to `log`: a WASI stream opened in `configure` would not survive the snapshot."""

    def write(self, text: str) -> int:
        if text.strip():
            log(text.rstrip("\n"))
        return len(text)


@contextmanager
def _convert_exceptions() -> Iterator[None]:
    """Converts exceptions to WIT errors. Reports only the type, as a message may quote content."""
    sys.stdout = sys.stderr = _LogWriter()
    try:
        yield
    except PolicyError as error:
        raise Err(str(error)) from None
    except Exception as error:  # noqa: BLE001
        # `traceback.format_tb` would read source files, and the sandbox has no file system.
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") not in (__name__, "contextlib"):
                file_name = frame.f_code.co_filename.rsplit("/", 1)[-1]
                log(f"in {frame.f_code.co_name}, at {file_name}:{line}")
        log(f"{type(error).__name__}: {error}")
        raise Err(f"the policy raised {type(error).__name__}") from None


def _lower_layers(names: list[Layer]) -> list[Any]:
    return [types.Layer[name.upper().replace(".", "_")] for name in names]


def _lower_trigger(condition: Patterns | int | str) -> Any:
    if isinstance(condition, Patterns):
        return contract.Trigger_Matches(condition.handle)
    if isinstance(condition, str):
        return contract.Trigger_Tool(condition)
    return contract.Trigger_LargerThan(condition)


def _lift_event(wit_event: Any) -> Event:
    attributes = json.loads(wit_event.caller.attributes or "null")
    converted_fields = {
        "layer": wit_event.layer.name.lower().replace("_", "."),
        "texts": [text.value for text in wit_event.texts],
        "kinds": [text.kind.name.lower() for text in wit_event.texts],
        "caller": Caller(**vars(wit_event.caller) | {"attributes": attributes}),
        "labels": dict(wit_event.labels),
        "tool": _lift_tool(wit_event.tool) if wit_event.tool else None,
    }
    return Event(**vars(wit_event) | converted_fields)


def _lift_tool(wit_tool: Any) -> Tool:
    arguments = json.loads(wit_tool.arguments)
    result = json.loads(wit_tool.result or "null")
    return Tool(wit_tool.name, arguments, result, wit_tool.failed)


def _lower_verdict(verdict: Verdict, event: Event) -> Any:
    spans = [finding.span for finding in verdict.findings if finding.span]
    spans += [span for span, _ in verdict.edits]
    byte_spans = convert_spans(spans, event.texts, to_bytes=True)

    def lower_span(span: Span) -> Any:
        return types.Span(span.text, byte_spans[span].start, byte_spans[span].end)

    findings = []
    for kind, span, score, detail, quotable in verdict.findings:
        wit_span = lower_span(span) if span else None
        wit_score = None if score is None else float(score)
        findings.append(types.Finding(kind, wit_span, wit_score, detail, quotable))
    return types.Verdict(
        types.Outcome[verdict.outcome.upper()],
        types.Decider[verdict.decider.upper()],
        verdict.reason,
        list(verdict.messages.items()),
        verdict.retry_after_ms,
        findings,
        [types.Edit(lower_span(span), replacement) for span, replacement in verdict.edits],
        list(verdict.labels.items()),
    )


def exported(name: str, version: str, summary: str) -> type:
    """Returns the class that implements the WIT `policy` interface for the registered policy."""
    if len(REGISTERED_POLICIES) != 1:
        raise TypeError(
            f"policy.py must have exactly one @policy function, but has {len(REGISTERED_POLICIES)}"
        )
    definition = REGISTERED_POLICIES[0]
    state = []
    settings_receiver = definition.configure or definition.check
    settings_type = get_type_hints(settings_receiver)[
        next(iter(signature(settings_receiver).parameters))
    ]
    layers = _lower_layers([*definition.layers, *definition.also])
    description = contract.Description(
        name,
        version,
        summary,
        layers,
        json.dumps(_settings.build_schema(settings_type), default=asdict),
    )

    class Policy(exports.Policy):
        def describe(self) -> Any:
            return description

        def configure(self, settings: str) -> Any:
            with _convert_exceptions():
                value = _settings.parse_setting(settings_type, json.loads(settings))
                setup = Setup([*definition.layers])
                state.append(definition.configure(value, setup) if definition.configure else value)
                streaming = None
                if setup.streaming:
                    reach, replacements = setup.streaming
                    streaming = contract.Streaming(lower_patterns(reach), [], replacements)
                triggers = [_lower_trigger(condition) for condition in setup.triggers]
                return contract.Setup(
                    _lower_layers(setup.layers),
                    triggers,
                    setup.models,
                    streaming,
                    setup.pseudonymizes,
                    setup.may_run_beside_model,
                )

        def check(self, wit_event: Any) -> Any:
            with _convert_exceptions():
                event = _lift_event(wit_event)
                return _lower_verdict(definition.check(state[0], event), event)

    return Policy
