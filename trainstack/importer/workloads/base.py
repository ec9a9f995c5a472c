"""What the import of every workload answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from trainstack.importer.addresses import Rules
from trainstack.importer.defects import Defect
from trainstack.importer.draft import Draft, move
from trainstack.importer.objects import at, main_container, number, renamed, templates
from trainstack.importer.sources import Source
from trainstack.objects.manifest import Manifest
from trainstack.workloads.base import Workload


class Importer(ABC):
    workload: ClassVar[type[Workload]]

    @abstractmethod
    def take(self, draft: Draft) -> None:
        """Moves the fields that are special to this workload into the draft's keys."""

    @abstractmethod
    def container_name(self, role: str) -> str:
        """What trainstack calls the main container of one of the manifest's roles."""

    @abstractmethod
    def host_rules(self, job: Source) -> Rules | None:
        """How to rewrite its pods' host names; None if they have none."""

    def defects(self, job: Manifest) -> Iterator[Defect]:
        yield from ()

    def translate(self, draft: Draft) -> None:
        """Gives the draft all its keys but the pool."""
        # Main containers get fixed names, and Kubernetes refuses a pod that refers to one by another.
        for role, path in templates(draft.rest).items():
            holder = at(draft.rest, path[:-1])
            holder |= renamed(
                holder, main_container(draft.source.kind, holder["template"])["name"], self.container_name(role)
            )
        self.take(draft)
        policy = at(draft.rest, ("spec", *self.workload.suspend_path[:-1]))
        move(policy, draft.keys, activeDeadlineSeconds="deadline", ttlSecondsAfterFinished="keep")
        if "queue" in draft.keys:
            policy.pop("suspend", None)
        del draft.rest["apiVersion"], draft.rest["kind"]


def take_retries(keys: Manifest, policy: Manifest) -> None:
    """Kubernetes counts every pod's failure, and `retries` counts the job's."""
    limit = policy.pop("backoffLimit", None)
    keys["retries"] = math.ceil(limit / max(1, number(keys["nodes"], 1))) if isinstance(limit, int) else limit
