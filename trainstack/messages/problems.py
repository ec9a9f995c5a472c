"""How trainstack says that something is wrong: what, where, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Problem:
    severity: Severity
    code: str
    file: str
    line: int
    path: str
    message: str
    fix: str

    def __str__(self) -> str:
        field = f"{self.path}: " if self.path else ""
        return f"{self.file}:{self.line}  {self.severity}  {field}{self.message}  [{self.code}]\n    fix: {self.fix}"


class Failure(Exception):
    """An action that could not be done. It is shown as its message and fix, never as a traceback."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(f"{message}\n    fix: {fix}" if fix else message)
        self.message, self.fix = message, fix


class Refused(Failure):
    """Input with errors in it."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


def errors(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_plain = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_plain, n=1)
    return by_plain[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A fix for a name that is not among `known`: the nearest one, or else all of them."""
    names = sorted(known)
    if match := nearest(word, names):
        return f"did you mean {match}?"
    choices = f"use one of {', '.join(names)}" if 0 < len(names) <= 20 else ""
    return ", or ".join(filter(None, (choices, otherwise))) or "remove it"
