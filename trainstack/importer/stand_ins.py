"""A manifest's placeholders and mistakes are written out as they are, for preflight to name.

To choose a pool and to compare all the rest, they are stood in for in memory.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from trainstack.messages.problems import Problem, Refused
from trainstack.spec.document import KeyPath, show_path
from trainstack.spec.validation import M, validate

STAND_IN = "stand-in"
_REQUIRED = {"image": STAND_IN, "bucket": STAND_IN, "server": STAND_IN, "path": f"/{STAND_IN}"}
_PLACEHOLDER = re.compile(r"[$<{\[%]|[A-Z]{3}")


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.search(text) is not None


def is_valid(kind: Any, value: object) -> bool:
    """`kind` is one of the annotated types of trainstack.spec."""
    try:
        _adapter(kind).validate_python(value)
    except ValidationError:
        return False
    return True


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def usable(model: type[M], data: dict[str, Any]) -> tuple[M, set[str]]:
    """`data` without what is invalid in it, and the text of all that."""
    faults: set[str] = set()
    paths: list[KeyPath] = []

    def note(code: str, path: KeyPath, message: str, fix: str) -> Problem:
        paths.append(path)
        return Problem("error", code, "", 1, show_path(path), message, fix)

    while True:
        try:
            return validate(model, data, note), faults
        except Refused:
            data = deepcopy(data)
            if not _mend(data, paths[0], faults):
                raise
            paths.clear()


def _mend(holder: Any, path: KeyPath, faults: set[str]) -> bool:
    """Replaces or removes what is at `path`, or else what holds it."""
    if not path:
        return False
    key = path[0]
    present = isinstance(holder, list) or (isinstance(holder, dict) and key in holder)
    if present and _mend(holder[key], path[1:], faults):
        return True
    if present:
        faults.update(_texts(holder[key]))
        # A key that is not the model's own, such as a variable's name, may be the fault itself.
        faults.update([key] if isinstance(key, str) and not key.isalpha() else [])
    if key in _REQUIRED and isinstance(holder, dict) and holder.get(key) != _REQUIRED[key]:
        holder[key] = _REQUIRED[key]
        return True
    if present:
        del holder[key]
    return present


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)
