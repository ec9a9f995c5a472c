"""Reading a job's `patch`, which has no model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from trainstack.spec.document import KeyPath

if TYPE_CHECKING:
    from trainstack.spec.job_file import Job


def leaves(value: Any, path: KeyPath = ("patch",)) -> Iterator[tuple[KeyPath, str, Any]]:
    """Every key at any depth. Its name is folded, since Pulumi's SDK reads host_path as hostPath."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key), str(key).replace("_", "").lower(), item
        yield from leaves(item, (*path, key))


def on_host_network(spec: Job) -> bool:
    return spec.host_network or any(name == "hostnetwork" and value for _, name, value in leaves(spec.patch))


def patched_variables(spec: Job) -> tuple[set[str], bool]:
    """Those that the patch gives to any container, and whether `envFrom` may bring others."""
    found = list(leaves(spec.patch))
    named = {value for path, name, value in found if name == "name" and path[-3:-2] == ("env",) and type(value) is str}
    return named, any(name == "envfrom" for _, name, _ in found)
