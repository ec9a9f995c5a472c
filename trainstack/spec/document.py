"""Reading one YAML file as people save it, within limits, and finding a key's line in it afterwards."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import webencodings  # type: ignore[import-untyped]
import yaml

from trainstack.messages.problems import Problem, Refused, Severity
from trainstack.spec.quantities import MI

MAX_BYTES = MI
MAX_DEPTH = 64
MAX_VALUES = 100_000  # counting each use of an alias
MAX_REPEATED = 2 * MI  # characters that aliases add to a file

KeyPath = tuple[str | int, ...]
# Gives a plain (unquoted) scalar its value, knowing where it stands.
Resolver = Callable[[str, KeyPath], Any]
OMITTED: Any = object()

# PyYAML may have been built without libyaml.
FastLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SYNTAX_FIXES = {
    "```": "remove the Markdown fence (```)",
    "<<<<<<<": "resolve the merge conflict",
    "\xa0": "replace the non-breaking space, here or just above, by a plain one",
    "\t": "indent with spaces, not tabs",
    "": "check the indentation, and quote text that holds : { [",
}


def decode(data: bytes) -> str:
    """Text with plain line ends and no byte-order mark. Raises UnicodeDecodeError."""
    text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    return text.replace("\r\n", "\n")


def read_past(path: Path | str, limit: int) -> bytes:
    """The whole file, or somewhat more than `limit` bytes of it. A buffer of that size for each file is measurable."""
    descriptor, data = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), b""
    try:
        while len(data) <= limit and (chunk := os.read(descriptor, max(len(data), 16_384))):
            data += chunk
    finally:
        os.close(descriptor)
    return data


def show_path(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


@dataclass(frozen=True)
class Document:
    file: str  # as shown to the user: relative to the project
    text: str = ""
    part: int = 0  # which of the file's documents lines are looked up in

    @classmethod
    def read(cls, path: Path | str, file: str) -> "Document":
        try:
            data = read_past(path, MAX_BYTES)
        except OSError as error:
            message = f"cannot be read: {error.strerror}"
            raise cls(file).refuse(1, message, "make it a readable file", "unreadable") from error
        if len(data) > MAX_BYTES:
            raise cls(file).refuse(1, "is larger than 1 MiB", "keep data on a volume", "unreadable")
        return cls.decode(data, file)

    @classmethod
    def decode(cls, data: bytes, file: str) -> "Document":
        def refuse(message: str, fix: str, line: int = 1) -> Refused:
            return cls(file).refuse(line, message, fix, "unreadable")

        try:
            text = decode(data)
        except UnicodeDecodeError as error:
            raise refuse("is not UTF-8 text", "save it as UTF-8", data.count(b"\n", 0, error.start) + 1) from error
        if "\0" in text:
            raise refuse("is binary, or UTF-16 without a byte-order mark", "save it as UTF-8")
        return cls(file, text)

    def parse(self, resolve: Resolver) -> dict[str, Any]:
        """Its one mapping. Quoted scalars and all keys are text."""
        found = self.parse_all(resolve)
        if len(found) > 1:
            raise self.refuse(found[1][0], "holds a second YAML document", "keep one, and remove the --- between")
        if found and not isinstance(found[0][1], dict):
            raise self.refuse(found[0][0], "is not a mapping of keys to values", "write lines of the form key: value")
        return found[0][1] if found else {}

    def parse_all(self, resolve: Resolver, max_values: int = MAX_VALUES) -> list[tuple[int, Any]]:
        """The first line and the value of each document that is not empty."""
        try:
            return _Builder(self, resolve, max_values).documents()
        except yaml.MarkedYAMLError as error:
            # A key without its colon is noticed only on the next line.
            mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
            line = min(mark.line + 1 if mark else 1, self.text.count("\n") + 1)
            begins = error.context_mark.line + 1 if error.context_mark else line
            start = f" (in what begins on line {begins})" if begins != line else ""
            # The parser often stumbles a line or two after the cause.
            near = "\n".join(self.text.split("\n")[max(0, line - 3) : line])
            fix = next(fix for mark, fix in _SYNTAX_FIXES.items() if mark in near)
            raise self.refuse(line, f"is not valid YAML: {error.problem}{start}", fix) from error
        except yaml.YAMLError as error:
            control = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]", self.text)
            line = self.text.count("\n", 0, control.start() if control else 0) + 1
            raise self.refuse(line, "holds a control character", "delete it") from error

    def refuse(self, line: int, message: str, fix: str, code: str = "syntax") -> Refused:
        return Refused([Problem("error", code, self.file, line, "", message, fix)])

    def line(self, path: KeyPath) -> int:
        """The line of the deepest part of `path` that is written in the file."""
        node = self._tree
        line = node.start_mark.line + 1 if node and self.part else 1
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                key = node = node.value[part]
            elif isinstance(node, yaml.MappingNode) and (entry := _entry(node, part)):
                key, node = entry
            else:
                break
            line = key.start_mark.line + 1
        return line

    def problem(self, severity: Severity, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        shown = path[1:] if path[:1] == ("config",) and len(path) > 1 else path
        return Problem(severity, code, self.file, self.line(path), show_path(shown), message, fix)

    @cached_property
    def _tree(self) -> yaml.Node | None:
        # Lines are wanted only when something is wrong, so they are not kept while parsing.
        trees = _trees(self.text)
        return trees[self.part] if self.part < len(trees) else None


@lru_cache(maxsize=1)
def _trees(text: str) -> list[yaml.Node]:
    nodes = yaml.compose_all(text, FastLoader)
    return [node for node in nodes if node.tag != "tag:yaml.org,2002:null"]


@lru_cache(maxsize=MAX_DEPTH)
def _entries(mapping: yaml.MappingNode) -> dict[str | int, tuple[yaml.Node, yaml.Node]]:
    return {key.value: (key, value) for key, value in mapping.value}


def _entry(mapping: yaml.MappingNode, name: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    # A mount path may have a trailing slash, and a config key may leave out the project's namespace.
    spellings = (name, f"{name}/", str(name).removeprefix("trainstack:"))
    entries = _entries(mapping)
    own = next((entries[each] for each in spellings if each in entries), None)
    merged = (
        source
        for _, value in filter(None, [entries.get("<<")])
        for source in (value.value if isinstance(value, yaml.SequenceNode) else [value])
        if isinstance(source, yaml.MappingNode)
    )
    return own or next(filter(None, (_entry(source, name) for source in merged)), None)


class _Anchor(NamedTuple):
    value: Any
    values: int
    length: int  # of all its keys and scalars
    depth: int


class _Builder:
    """Builds values from parser events, since PyYAML's own builder has no limits and accepts duplicate keys."""

    def __init__(self, document: Document, resolve: Resolver, max_values: int) -> None:
        self.document, self.resolve, self.max_values = document, resolve, max_values
        self.next: Callable[[], Any] = FastLoader(document.text).get_event
        self.anchors: dict[str, _Anchor] = {}
        self.count = self.length = self.deepest = 0
        self.repeated_count = self.repeated_length = 0  # the part of these that aliases add

    def documents(self) -> list[tuple[int, Any]]:
        found = []
        while event := self.next():
            if type(event) is yaml.DocumentStartEvent:
                self.anchors.clear()
                first: Any = self.next()
                if (value := self.value(first, ())) is not OMITTED:
                    found.append((first.start_mark.line + 1, value))
        return found

    def value(self, event: Any, path: KeyPath) -> Any:
        kind = type(event)
        # Most are scalars that no limit can be the matter with.
        if kind is yaml.ScalarEvent and not (event.anchor or event.tag) and self.count < self.max_values:
            self.count += 1
            self.length += len(event.value)
            if len(path) > self.deepest:
                self.deepest = len(path)
            return event.value if event.style else self.resolve(event.value, path)
        before, start, outer = self.count, self.length, self.deepest
        self.count, self.deepest = before + 1, len(path)
        value: Any
        if kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} names no earlier anchor", "define it first, or quote it")
            value, size, length, depth = self.anchors[event.anchor]
            self.count, self.length, self.deepest = before + size, start + length, len(path) + depth
            self.repeat(event, size, length)
        elif event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self.refuse(event, "has a YAML tag, which means nothing here", "quote text that starts with !")
        elif kind is yaml.ScalarEvent:
            plain = not event.style and not (event.tag or "").endswith(":str")
            value = self.resolve(event.value, path) if plain else event.value
            self.length += len(event.value)
        elif len(path) < MAX_DEPTH:
            value = self.mapping(path) if kind is yaml.MappingStartEvent else list(self.items(path))
        else:
            self.deepest = MAX_DEPTH + 1
        if self.deepest > MAX_DEPTH:
            raise self.refuse(event, f"is nested more than {MAX_DEPTH} deep", "flatten it", "too-large")
        if self.count > self.max_values:
            message = f"expands to more than {self.max_values:,} values"
            raise self.refuse(event, message, "use fewer aliases", "too-large")
        if event.anchor and kind is not yaml.AliasEvent:
            if event.anchor in self.anchors:
                raise self.refuse(event, f"defines &{event.anchor} twice", "rename one of them")
            self.anchors[event.anchor] = _Anchor(
                value, self.count - before, self.length - start, self.deepest - len(path)
            )
        self.deepest = max(self.deepest, outer)
        return value

    def repeat(self, alias: Any, values: int, length: int) -> None:
        self.repeated_count += values
        self.repeated_length += length
        if self.repeated_count > MAX_VALUES:
            raise self.refuse(alias, f"expands to more than {MAX_VALUES:,} values", "use fewer aliases", "too-large")
        if self.repeated_length > MAX_REPEATED:
            message = f"grows by more than {MAX_REPEATED // MI} MiB once *{alias.anchor} and other aliases are expanded"
            raise self.refuse(alias, message, "use fewer aliases, and put long text in a file", "too-large")

    def items(self, path: KeyPath) -> Iterator[Any]:
        index = 0
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            if (value := self.value(event, (*path, index))) is not OMITTED:
                yield value
            index += 1

    def mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while type(event := self.next()) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            if type(event) is not yaml.ScalarEvent:
                raise self.refuse(event, "has a key that is not text", "quote text that starts with { or [")
            key = event.value
            self.length += len(key)
            if key in lines:
                message = f"sets {show_path((*path, key))} again, after line {lines[key]}"
                raise self.refuse(event, message, "merge the two, or keep one", "duplicate-key")
            lines[key] = line
            value = self.value(self.next(), (*path, key))
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self.refuse(event, "<< merges something that is not a mapping", "give it *anchor")
                    merged |= {name: item for name, item in source.items() if name not in merged}
            elif value is not OMITTED:
                own[key] = value
        return merged | own if merged else own

    def refuse(self, event: Any, message: str, fix: str, code: str = "syntax") -> Refused:
        return self.document.refuse(event.start_mark.line + 1, message, fix, code)
