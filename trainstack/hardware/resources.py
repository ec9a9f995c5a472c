"""Amounts of Kubernetes resources as whole numbers: cpu in millicores, sizes in bytes, the rest in devices."""

from collections.abc import Iterable

from trainstack.spec.quantities import show_bytes, show_millicores

Resources = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
DISK = "ephemeral-storage"
HUGEPAGES = "hugepages-2Mi"
PODS = "pods"
EFA = "vpc.amazonaws.com/efa"


def total(parts: Iterable[Resources]) -> Resources:
    result: Resources = {}
    for part in parts:
        for name, count in part.items():
            result[name] = result.get(name, 0) + count
    return result


def largest(parts: Iterable[Resources]) -> Resources:
    result: Resources = {}
    for part in parts:
        for name, count in part.items():
            result[name] = max(result.get(name, 0), count)
    return result


def times(resources: Resources, factor: int) -> Resources:
    return {name: count * factor for name, count in resources.items()}


def less(resources: Resources, taken: Resources) -> Resources:
    return {name: max(0, count - taken.get(name, 0)) for name, count in resources.items()}


def show(name: str, count: int) -> str:
    if name == CPU:
        return show_millicores(count)
    return show_bytes(count) if name in (MEMORY, DISK, HUGEPAGES) else str(count)


def quantities(resources: Resources) -> dict[str, str]:
    return {name: show(name, count) for name, count in resources.items()}


def copies(requests: Resources, room: Resources) -> int:
    """How many times `requests` fits in `room`."""
    return min(room.get(name, 0) // count for name, count in requests.items() if count)
