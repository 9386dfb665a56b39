"""Measures how many commands of real scripts and READMEs the `shell` policy stops.

The commands are only checked as text. `docs/accuracy.md` describes the method.
Requires the packages tree-sitter and tree-sitter-bash.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_FILE_BYTES = 256 << 10
SHEBANG = re.compile(rb"#!\s*\S*/(env +)?(ba|da)?sh\b")
CODE_FENCE = re.compile(
    r"^ *```+ *(sh|bash|shell|zsh|console)\n(.*?)^ *```", re.MULTILINE | re.DOTALL
)
STATEMENTS = {"command", "pipeline", "list", "redirected_statement", "variable_assignment"}
COMPOUNDS = {"compound_statement", "if_statement", "case_statement", "do_group"}
RESERVED_WORDS = set(b"if then elif else fi for while until do done case esac { }".split())
# A launcher that starts as a shell script and continues as Python.
POLYGLOT = re.compile(r"^'''exec'", re.MULTILINE)
PARSER = Parser(Language(tree_sitter_bash.language()))


def read_scripts(path: Path) -> tuple[str, list[str]]:
    """Returns the kind of the file at `path`, and the shell code in it."""
    is_readme = path.name.lower().startswith("readme")
    if not is_readme and path.suffix not in ("", ".sh", ".bash"):
        return "", []
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return "", []
    with path.open("rb") as file:
        if not is_readme and not path.suffix and not SHEBANG.match(file.read(64)):
            return "", []
    text = path.read_text(errors="replace")
    if not is_readme:
        return "scripts", [] if POLYGLOT.search(text) or "\0" in text else [text]
    scripts = []
    for language, block in CODE_FENCE.findall(text):
        # In a transcript, the lines without a prompt are output.
        prompted_lines = re.findall(r"^ *[$>%] ((?:.*\\\n)*.*)", block, re.MULTILINE)
        scripts += prompted_lines if prompted_lines or language == "console" else [block]
    return "READMEs", scripts


def contains_compound(node: Node) -> bool:
    return node.type in COMPOUNDS or any(map(contains_compound, node.children))


def is_misparsed(node: Node) -> bool:
    """Returns whether a command below `node` is a reserved word or continues past its line.

    tree-sitter-bash produces both without an error, for example after the line `a= b=`.
    """
    if node.type == "command_name" and node.text in RESERVED_WORDS:
        return True
    if node.type == "word" and re.search(rb"(?<!\\)\n", node.text):
        return True
    if node.type == "command":
        for left, right in pairwise(node.children):
            gap = node.text[left.end_byte - node.start_byte : right.start_byte - node.start_byte]
            if b"\n" in gap.replace(b"\\\n", b""):
                return True
    return any(map(is_misparsed, node.children))


def split_commands(node: Node) -> Iterator[str]:
    """Yields each pipeline or `&&` list below `node` that has no compound command."""
    if node.type in STATEMENTS and not contains_compound(node):
        if not node.has_error and not is_misparsed(node):
            yield node.text.decode().strip()
    elif node.type != "ERROR":
        for child in node.children:
            yield from split_commands(child)


def collect_commands(directories: list[str], is_whole: bool) -> dict[str, tuple[str, Path]]:
    """Maps each distinct command, or each script if `is_whole`, to its file's kind and path."""
    commands = {}
    for directory in directories:
        for parent, _, names in sorted(os.walk(directory)):
            for path in (Path(parent, name) for name in sorted(names)):
                kind, scripts = read_scripts(path)
                for script in scripts:
                    root = PARSER.parse(script.encode()).root_node
                    for command in [script] if is_whole else split_commands(root):
                        commands.setdefault(command, (kind, path))
    return commands


def check_commands(varco: str, policy: str, commands: list[str]) -> list[dict]:
    """Returns the decision for each of `commands`, as a call of its own."""
    base_event = {"layer": "tool.call", "tool": "Bash", "attributes": {"cwd": "/home/ann/shop"}}
    events = [json.dumps(base_event | {"arguments": {"command": text}}) for text in commands]
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "varco.toml")
        config.write_text(f"[[policy]]\nuse = {json.dumps(policy)}\n")
        arguments = [varco, "--config", config, "check", "--jsonl", "--dry-run"]
        output = subprocess.check_output(arguments, input="\n".join(events), text=True)
    return [json.loads(line) for line in output.split("\n") if line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--whole", action="store_true", help="check each script as one call")
    parser.add_argument("--varco", default="varco", help="the path of the binary")
    parser.add_argument("--policy", default="shell", help="a stock policy, or an absolute path")
    options = parser.parse_args()

    commands = collect_commands(options.directories, options.whole)
    decisions = check_commands(options.varco, options.policy, list(commands))
    counts = {"scripts": Counter(), "READMEs": Counter()}
    for (command, (kind, path)), decision in zip(commands.items(), decisions, strict=True):
        counts[kind][decision["outcome"]] += 1
        if decision["outcome"] != "allow":
            print(decision["outcome"], decision["reason"], repr(command[:200]), path, sep="\t")
    print("\n| Source | Files | Commands | Blocked | Held |\n| --- | --- | --- | --- | --- |")
    for kind, outcomes in counts.items():
        file_count = len({path for file_kind, path in commands.values() if file_kind == kind})
        cells = [kind, file_count, outcomes.total(), outcomes["block"], outcomes["hold"]]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
