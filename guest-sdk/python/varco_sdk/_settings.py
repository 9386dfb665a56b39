"""Generates the JSON Schema of a settings dataclass, and parses settings into that dataclass."""

from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from .capabilities import PolicyError

SCALAR_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def _unwrap_optional(annotation: Any) -> Any:
    """Returns `X` if `annotation` is `X | None`, and otherwise `None`."""
    members = [member for member in get_args(annotation) if member is not NoneType]
    return (
        members[0] if get_origin(annotation) in (Union, UnionType) and len(members) == 1 else None
    )


def build_schema(annotation: Any) -> dict[str, Any]:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return build_schema(arguments[0]) | {"description": str(arguments[1])}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": build_schema(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": build_schema(arguments[1])}
    if inner := _unwrap_optional(annotation):
        return build_schema(inner)
    if annotation in SCALAR_TYPES:
        return {"type": SCALAR_TYPES[annotation]}
    if not is_dataclass(annotation):
        raise TypeError(f"unsupported type for a setting: {annotation}")
    hints = get_type_hints(annotation, include_extras=True)
    properties = {}
    required = []
    for field in fields(annotation):
        default: Any = (
            field.default if field.default_factory is MISSING else field.default_factory()
        )
        properties[field.name] = build_schema(hints[field.name])
        if default is MISSING:
            required.append(field.name)
        else:
            properties[field.name]["default"] = default
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def parse_setting(annotation: Any, value: Any, path: str = "") -> Any:
    """Validates `value`, the setting at `path`, and converts it to the type `annotation`.

    Errors use serde's format, from which the host finds the line and suggests a correction.
    """

    def require(condition: bool, message: str, error_path: str = path) -> None:
        if not condition:
            raise PolicyError(f"{error_path}: {message}" if error_path else message)

    def join_path(key: str) -> str:
        return f"{path}.{key}" if path else key

    annotation = _unwrap_optional(annotation) or annotation
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal:
        require(
            value in arguments,
            f"unknown variant `{value}`, expected one of {_format_choices(arguments)}",
        )
        return value
    if origin is list:
        require(isinstance(value, list), "expected a list")
        return [
            parse_setting(arguments[0], item, f"{path}[{index}]")
            for index, item in enumerate(value)
        ]
    if annotation in SCALAR_TYPES:
        require(
            type(value) is annotation or (annotation, type(value)) == (float, int),
            f"expected a value of type {SCALAR_TYPES[annotation]}",
        )
        return annotation(value)
    require(isinstance(value, dict), "expected a table")
    if origin is dict:
        return {
            key: parse_setting(arguments[1], item, join_path(key)) for key, item in value.items()
        }
    hints = get_type_hints(annotation)
    for key in value:
        require(
            key in hints,
            f"unknown field `{key}`, expected one of {_format_choices(hints)}",
            join_path(key),
        )
    for key in build_schema(annotation)["required"]:
        require(key in value, f"missing field `{key}`")
    return annotation(
        **{key: parse_setting(hints[key], item, join_path(key)) for key, item in value.items()}
    )


def _format_choices(choices: Any) -> str:
    return ", ".join(f"`{choice}`" for choice in choices)
