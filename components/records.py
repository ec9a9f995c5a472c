"""What Pulumi manages of a stack's bookkeeping. The records themselves are written directly."""

from collections.abc import Sequence
from typing import Any

import pulumi

from trainstack.engine.state import RECORDS_TYPE
from trainstack.plan.site import Site
from trainstack.runs.store import index_manifest, ledger_manifest

from .objects import declare


class Records(pulumi.ComponentResource):
    """The index and the ledger, which own the records. All else depends on them, so they come first and go last."""

    def __init__(
        self,
        name: str,
        site: Site,
        removal: str | None,
        namespace: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(RECORDS_TYPE, name, None, opts)
        self._site = site
        self.index = declare(index_manifest(site, removal), self, depends_on=namespace)

    def declare_ledger(self) -> pulumi.CustomResource:
        """Only once the update can no longer be refused, since it lists what the stack will own."""
        site = self._site
        ledger = declare(ledger_manifest(site), self, depends_on=[self.index])
        self.register_outputs({"id": site.id, "namespace": site.namespace, "ledger": metadata_of(ledger).uid})
        return ledger


def metadata_of(resource: pulumi.CustomResource) -> pulumi.Output[Any]:
    metadata: pulumi.Output[Any] = resource.metadata  # type: ignore[attr-defined]
    return metadata
