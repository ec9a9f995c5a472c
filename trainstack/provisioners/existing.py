"""A pool of nodes that the stack only selects."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from trainstack.checks.finding import Findings
from trainstack.cluster import names
from trainstack.provisioners.base import KUBERNETES_LABELS, Declaration, Provisioner
from trainstack.provisioners.compute_class import selectors_beside_class
from trainstack.spec.fields import Labels

if TYPE_CHECKING:
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.run import Run
    from trainstack.plan.site import Site


class Existing(Provisioner):
    """Nodes that something else provides."""

    known_labels = KUBERNETES_LABELS
    selects_nodes = True

    kind: Literal["existing"] = "existing"
    selector: Labels = Field(
        description="Labels that these nodes have, and no others. `{}` is any node with room, and gets no plugins."
    )

    def objects(self, pool: PoolPlan, occupied: Collection[str]) -> list[Declaration]:
        return []

    @property
    def given_selector(self) -> dict[str, str]:
        return self.selector

    def node_selector(self, pool_id: str, platform: str) -> dict[str, str]:
        return self.selector | ({names.POOL: pool_id} if platform == "local" else {})

    def check_run(self, run: Run, site: Site) -> Findings:
        # The selector may name someone else's compute class.
        return selectors_beside_class(run, site)
