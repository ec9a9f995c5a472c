"""What a running Pulumi program needs that the SDK has no public name for."""

from typing import TypeVar

import pulumi
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import get_monitor
from pulumi.runtime.sync_await import _sync_await

T = TypeVar("T")


def is_offline() -> bool:
    """Whether the program runs under Pulumi's mocks, as in `trainstack render` and in a project's own tests."""
    return isinstance(get_monitor(), MockMonitor)


def resolved(output: pulumi.Output[T]) -> T | None:
    """Blocks until the engine has answered. None if the value is unknown, as for a resource that --target skipped."""
    value: T | None = _sync_await(output.future())
    return value
