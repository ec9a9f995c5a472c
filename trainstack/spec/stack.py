"""A stack as loaded: its environment, its job folders, and where each key was written."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainstack.messages.problems import Problem, Severity
from trainstack.spec.document import Document, KeyPath
from trainstack.spec.environment import Environment
from trainstack.spec.files import Files

if TYPE_CHECKING:
    from trainstack.recipes.base import Recipe


def in_config(path: KeyPath) -> KeyPath:
    """Where a key of the environment stands in the stack file."""
    return ("config", f"trainstack:{path[0]}", *path[1:]) if path else ("config",)


@dataclass(frozen=True)
class JobSource:
    """Finds the file and line of a job's key, which an override moves into the stack file."""

    name: str
    document: Document
    stack_file: Document = field(default_factory=lambda: Document(""))
    override: dict[str, Any] = field(default_factory=dict)

    def problem(self, severity: Severity, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        if self.overrides(path):
            return self.stack_file.problem(severity, code, in_config(("overrides", self.name, *path)), message, fix)
        return self.document.problem(severity, code, path, message, fix)

    def overrides(self, path: KeyPath) -> bool:
        node: Any = self.override
        for part in path:
            if not isinstance(node, dict):
                break
            if part not in node:
                return False
            node = node[part]
        return bool(path)


@dataclass(frozen=True)
class JobFolder:
    spec: Recipe  # with the stack's overrides
    written: Recipe  # without them
    files: Files
    source: JobSource

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Stack:
    project: str
    name: str
    environment: Environment
    jobs: dict[str, JobFolder] = field(default_factory=dict)
    directory: Path = Path()
    document: Document = field(default_factory=lambda: Document("<program>"))
    # Found while loading. A job with one of them is not in `jobs`, but in `broken`.
    problems: tuple[Problem, ...] = ()
    broken: frozenset[str] = frozenset()
    unread: Problem | None = None  # says why entries may be missing, if part of the config could not be read

    def problem(self, severity: Severity, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        """A problem at a key of the environment, such as ("pools", "a100", "zone")."""
        return self.document.problem(severity, code, in_config(path), message, fix)
