"""How two values differ, as a few phrases or as a unified diff. Both show redacted values only."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

import yaml

from trainstack.diff.summary import code
from trainstack.spec.redact import HIDDEN, redacted

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,62}")


def flattened(value: Any, path: str = "") -> dict[str, Any]:
    """By dotted path. A list of mappings counts item by item, and any other as one value."""
    if isinstance(value, dict):
        children = [(f"{path}.{key}" if path else str(key), item) for key, item in value.items()]
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        children = [(f"{path}[{index}]", item) for index, item in enumerate(value)]
    else:
        return {path: value}
    return {leaf: item for child, inner in children for leaf, item in flattened(inner, child).items()}


def differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in new | old if old.get(key) != new.get(key)]


def phrase(path: str, old: Any, new: Any) -> str:
    """Such as `nodes` 2 → 4. A value that is hidden or not a scalar is left out."""
    if any(value == HIDDEN or isinstance(value, list | dict) for value in (old, new)):
        return code(path)
    return f"{code(path)} {scalar(old)} → {scalar(new)}"


def _edited_list(path: str, old: Any, new: Any) -> str:
    """Such as `exclude` adds `gpu-3`, for a list that gained or lost a few names. Otherwise empty."""
    if not all(isinstance(value, list | None) for value in (old, new)):
        return ""
    was, now = old or [], new or []
    edits = [("adds", item) for item in now if item not in was] + [("removes", item) for item in was if item not in now]
    if not 0 < len(edits) <= 3 or not all(isinstance(item, str) and _NAME.fullmatch(item) for _, item in edits):
        return ""
    return f"{code(path)} " + " and ".join(f"{verb} {code(item)}" for verb, item in edits)


def phrases(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    before, after = flattened(redacted(old)), flattened(redacted(new))
    for path in differing(flattened(old), flattened(new)):
        was, now = before.get(path), after.get(path)
        yield _edited_list(path, was, now) or (
            phrase(path, was, now) if path in before or path in after else code(path)
        )


def unified(title: str, old: dict[str, Any] | None, new: dict[str, Any] | None) -> str:
    """A removed object is shown by its title only."""
    if new is None:
        return f"- {title}\n"
    if old is None:
        return "".join(f"+ {line}\n" for line in (title, *_lines(new)))
    hunks = list(difflib.unified_diff(_lines(old), _lines(new), lineterm="", n=2))[3:]
    body = ("    ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks)
    return "".join(f"{line}\n" for line in (f"! {title}", *(body if hunks else ["    (in values that are hidden)"])))


def _lines(value: dict[str, Any]) -> list[str]:
    # Never folded, so that a token stays in one piece for the scrubber.
    text = yaml.dump(redacted(value), Dumper=_Dumper, allow_unicode=True, width=2**30) if value else ""
    return [f"  {line}" for line in text.splitlines()]


def scalar(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value).lower()
    return "unset" if value is None else code(value)
