"""Names and addresses that an imported job still says, and that its pods no longer have."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainstack.checks.commands import COMMENT
from trainstack.importer.addresses import fixed_leads, spoken
from trainstack.importer.draft import Draft
from trainstack.importer.objects import templates

FIX = "use $TRAINSTACK_LEAD for the first pod's address, and $TRAINSTACK_INDEX for a pod's number"
_VARIABLE = r"\$(?!\(?\{?TRAINSTACK_)[({]?\w+[)}]?"
_OWN_NAME = r"\b(hostname|HOSTNAME)\b[^;\n]"


class Stale(NamedTuple):
    message: str
    fatal: bool  # if not, the job may well work as it is


def stale_names(draft: Draft, others: Iterable[Draft]) -> Iterator[Stale]:
    """`others` are all the jobs of the import, whose pods are renamed too."""
    keys = draft.keys
    holders = (keys, *keys.get("init", ()), *keys.get("sidecars", ()), keys.get("launcher", {}))
    said = "\n".join(spoken([*it.get("command", ()), *it.get("args", ())], it.get("env", {})) for it in holders)
    files = {name: COMMENT.sub("", text) for name, text in draft.files.items() if isinstance(text, str)}
    for other in others:
        if other is not draft and other.addresses.appear_in(said):
            yield Stale(f"the job names a pod or Service of {other.source}, which is renamed too", True)
    if not draft.addresses.rules:
        return
    for name, text in files.items():
        if draft.addresses.appear_in(text):
            yield Stale(f"{name} names a pod or Service that is renamed", True)
    if keys.get("nodes", 1) != 1:
        scripts = (text for name, text in files.items() if name.endswith(".sh") or text.startswith("#!"))
        for address in fixed_leads("\n".join((said, *scripts))):
            yield Stale(f"the pods meet at {address}, but the first of them no longer has a fixed address", True)
    yield from _in_pieces(draft, said)


def _in_pieces(draft: Draft, said: str) -> Iterator[Stale]:
    """Of names that the command puts together, or takes apart."""

    def says(name: str) -> bool:
        return bool(name and re.search(rf"(?<![-\w./]){re.escape(name)}(?![-\w./])", said))

    had_master = "Master" in templates(draft.source.body)
    numbered = re.search(rf"{_VARIABLE}-(0\.|worker-|{_VARIABLE}\.)", said) and says(draft.source.name)
    if numbered or (had_master and re.search(rf"{_VARIABLE}-master-0", said)):
        yield Stale("the command puts a pod's name together, and pods are now named after their run", True)
    else:
        # A job that is told its lead in some other way is likely to mean the word, and not the Service.
        lost = draft.keys["kind"] == "batch" and "TRAINSTACK_LEAD" not in said
        for name in filter(says, draft.addresses.unsure):
            yield Stale(f"the job still says {name}; if that means the Service, there is none of that name now", lost)
    if had_master and re.search(rf"{_OWN_NAME}{{0,8}}(\||##)|{_OWN_NAME}{{0,20}}(==?|=~|in) +\S{{0,3}}master", said):
        yield Stale("the command reads the pod's name, but the Master is now worker 0 and the others move up", True)
    elif re.search(rf"{_OWN_NAME}{{0,8}}(\||##)", said):
        from_the_left = re.search(rf"{_OWN_NAME}{{0,8}}\| *cut\b", said)
        yield Stale("the command takes the pod's name apart, which now has the run's hash in it", bool(from_the_left))
