"""Writes a fuzz target's seeds and dictionary, from the literals in the project's tests.

Usage: extract_inputs.py TARGET OUTPUT_DIRECTORY
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
# `src/texts.rs` has the same values.
MARKERS = ["redact me", "block me"]
CONTROL_BYTE_COUNT = 12
MAX_WORD_BYTES = 64
MAX_SEED_BYTES = 1024

# The parser's source and its tests, for the targets whose input is JSON.
JSON_TARGETS = {
    "hooks": ("host/hooks/src/protocol", ["tests/e2e/hooks"]),
    "mcp": ("host/mcp/src", ["tests/e2e/mcp"]),
    "wire": (
        "host/server/src/formats",
        ["tests/e2e/server/proxy", "tests/e2e/server/support", "tests/e2e/server/endpoints"],
    ),
}
TEXT_TARGETS = {
    "decoding": ["common/contract/tests/decode.rs", "tests/e2e/content/decoding.rs"],
    "edits": ["host/runtime/src/vault/encoding.rs", "tests/e2e/runtime/edits.rs"],
    "hold_back": ["tests/e2e/runtime/streaming.rs", "tests/e2e/content"],
}

STRING = r'r#".*?"#|\br"[^"]*"|"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(rf"//[^\n]*|'\\?.'|{STRING}|[\w.-]+|\S", re.DOTALL)
ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\n": ""}


def read_tokens(paths: list[str]) -> list[str]:
    files = [file for path in paths for file in [ROOT / path, *sorted((ROOT / path).rglob("*"))]]
    source = "".join(file.read_text() for file in files if file.suffix == ".rs")
    return [token for token in TOKEN.findall(source) if not token.startswith("//")]


def decode_escape(match: re.Match[str]) -> str:
    digits = match[1] or match[2]
    return chr(int(digits, 16)) if digits else ESCAPES.get(match[3], match[3])


def decode_string(token: str) -> str | None:
    """Returns the value of a Rust string literal, or `None` for any other token."""
    if not re.fullmatch(STRING, token, re.DOTALL):
        return None
    if token.startswith("r"):
        return token[1:].strip("#")[1:-1]
    return re.sub(r"\\(?:u\{(\w+)\}|x(\w\w)|(.))", decode_escape, token[1:-1], flags=re.DOTALL)


def split_items(tokens: list[str], start: int) -> Iterator[list[str]]:
    """Yields the comma-separated items of the bracket that opens at `start`."""
    depth = 0
    item_start = start + 1
    for index in range(start, len(tokens)):
        depth += (tokens[index] in "([{") - (tokens[index] in ")]}")
        if depth == 0 or (depth == 1 and tokens[index] == ","):
            if index > item_start:
                yield tokens[item_start:index]
            item_start = index + 1
        if depth == 0:
            return


def convert_literal(tokens: list[str]) -> object:
    """Converts the argument of `json!`. Each Rust expression in it becomes a marker."""
    if tokens[0] == "[":
        return [convert_literal(item) for item in split_items(tokens, 0)]
    if tokens[0] == "{":
        items = [item for item in split_items(tokens, 0) if len(item) > 2]
        return {decode_string(item[0]) or item[0]: convert_literal(item[2:]) for item in items}
    if re.fullmatch(r"true|false|null|\d+", tokens[0]):
        return json.loads(tokens[0])
    text = decode_string(tokens[0])
    return MARKERS[0] if text is None else text


def list_strings(tokens: list[str]) -> list[str]:
    return sorted({text for token in tokens if (text := decode_string(token))})


def list_json_literals(tokens: list[str]) -> list[object]:
    starts = [
        index + 2 for index in range(len(tokens)) if tokens[index : index + 2] == ["json", "!"]
    ]
    return [convert_literal(item) for start in starts for item in split_items(tokens, start)]


def write_dictionary(path: Path, words: list[str]) -> None:
    entries = [word.encode() for word in words if len(word.encode()) <= MAX_WORD_BYTES]
    escaped = ("".join(f"\\x{byte:02x}" for byte in entry) for entry in entries)
    path.write_text("".join(f'"{entry}"\n' for entry in escaped))


def main(target: str, output_directory: Path) -> None:
    corpus_directory = output_directory / "corpus"
    corpus_directory.mkdir(parents=True, exist_ok=True)
    if target in JSON_TARGETS:
        source_path, test_paths = JSON_TARGETS[target]
        source_strings = list_strings(read_tokens([source_path]))
        words = [text for text in source_strings if re.fullmatch(r"[\w./]+", text)]
        fragments = list_json_literals(read_tokens(test_paths))
        fragments = [fragment for fragment in fragments if isinstance(fragment, dict | list)]
        (output_directory / "vocabulary.json").write_text(json.dumps([words, fragments]))
        seeds = [json.dumps(fragment).encode() for fragment in fragments]
        seeds += [path.read_bytes().strip() for path in (ROOT / "fuzz/seeds" / target).iterdir()]
        words += [*MARKERS, r"\ud800", r"\u0020", "\r", "data:", "data: [DONE]\n", "1.50"]
    else:
        texts = [
            text.replace("«", "").replace("»", "")
            for text in list_strings(read_tokens(TEXT_TARGETS[target]))
        ]
        words = [word for text in texts for word in [text, *text.split()] if word]
        prefix_bytes = 0 if target == "decoding" else CONTROL_BYTE_COUNT
        seeds = [
            hashlib.sha1(text.encode()).digest()[:prefix_bytes] + text.encode() for text in texts
        ]
        seeds = [seed for seed in seeds if len(seed) <= MAX_SEED_BYTES]
    write_dictionary(output_directory / "dictionary", sorted(set(words)))
    for seed in seeds:
        (corpus_directory / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
