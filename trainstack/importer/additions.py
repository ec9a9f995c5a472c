"""The entries that imported jobs need in the stack, beside those that it has."""

import itertools
import re
from collections.abc import Callable, Container
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from trainstack.importer.stand_ins import is_placeholder, is_valid, usable
from trainstack.messages.problems import Problem, Refused
from trainstack.objects.manifest import Manifest
from trainstack.plan.site import Site
from trainstack.spec.config import Config
from trainstack.spec.document import KeyPath
from trainstack.spec.environment import Environment
from trainstack.spec.fields import DottedName, Name
from trainstack.spec.stack import in_config
from trainstack.spec.validation import validate


@dataclass(frozen=True)
class Entry:
    value: Manifest
    guess: str = ""  # what in it the manifests did not say


def free_name(wanted: str, taken: Container[str], limit: int = 40) -> str:
    """The limit leaves room for a run's hash and the operators' suffixes."""
    stem = re.sub(r"[^a-z0-9]+", "-", wanted.lower()).strip("-")
    stem = stem if stem[:1].isalpha() else f"job-{stem}"
    suffixes = itertools.chain([""], (f"-{count}" for count in itertools.count(2)))
    return next(name for suffix in suffixes if (name := stem[: limit - len(suffix)].rstrip("-") + suffix) not in taken)


class Additions:
    def __init__(self, config: Config, stack: str) -> None:
        self.config, self.stack = config, stack
        self.added: dict[tuple[str, ...], Entry] = {}  # by path: section, name, and deeper for a queue's quota
        self.sections: Manifest = deepcopy(config.sections())
        _refuse_if_invalid(config)
        self.platform: str = self.sections["cluster"]["platform"]

    def section(self, name: str) -> Manifest:
        return dict(self.sections.get(name, {}))

    def site(self) -> Site:
        return Site(self.config.project, self.stack, usable(Environment, self.sections)[0])

    def put(self, path: tuple[str, ...], value: Manifest, guess: str = "") -> None:
        holder = self.sections
        for part in path[:-1]:
            holder = holder.setdefault(part, {})
        holder[path[-1]] = value
        if len(path) == 2 or path[:2] not in self.added:
            self.added[path] = Entry(value, guess)

    def need(self, section: str, name: str, value: Manifest, guess: str = "") -> None:
        """An entry that goes by the name of its object. A placeholder is no name, and stays the job's own problem."""
        if name not in self.section(section) and is_valid(Name if section == "queues" else DottedName, name):
            self.put((section, name), value, guess)

    def reuse_or_add(self, section: str, wanted: str, entry: Entry, same: Callable[[str, Manifest], bool]) -> str:
        known = self.section(section)
        name = next((name for name, value in known.items() if same(name, value)), None)
        if name is None:
            name = free_name(wanted, known, 63)
            self.put((section, name), entry.value, entry.guess)
        return name


def _refuse_if_invalid(config: Config) -> None:
    """A placeholder that an earlier import left in a volume does not stand in the way of the next one."""
    sections = config.sections()
    paths: list[KeyPath] = []

    def report(code: str, path: KeyPath, message: str, fix: str) -> Problem:
        paths.append(path)
        return config.document.problem("error", code, in_config(path), message, fix)

    def left_by_import(path: KeyPath) -> bool:
        value: Any = sections
        for part in path:
            value = value.get(part) if isinstance(value, dict) else None
        return path[:1] == ("volumes",) and isinstance(value, str) and is_placeholder(value)

    if mistakes := config.mistakes():
        raise Refused(mistakes)
    try:
        validate(Environment, sections, report)
    except Refused as refusal:
        if (unread := config.unread()) and any(problem.code == "missing-key" for problem in refusal.problems):
            raise Refused([unread]) from None
        if not all(map(left_by_import, paths)):
            raise
