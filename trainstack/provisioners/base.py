"""What every provisioner answers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from trainstack.checks.finding import Finding, Findings
from trainstack.cluster import names
from trainstack.objects.manifest import Manifest
from trainstack.spec.document import KeyPath
from trainstack.spec.fields import Model

if TYPE_CHECKING:
    from trainstack.hardware.machines import Machine
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.run import Run
    from trainstack.plan.site import Site
    from trainstack.spec.pools import Pool

KUBERNETES_LABELS = ("kubernetes.io/", "beta.kubernetes.io/", "topology.kubernetes.io/", "node.kubernetes.io/")


class Declaration(NamedTuple):
    manifest: Manifest
    name: str | None = None  # in Pulumi, if not the object's own
    after_previous: bool = False
    retain: bool | None = None


class Provisioner(Model):
    """A pool's `provisioner`. The defaults describe nodes that are simply there."""

    platform: ClassVar[str | None] = None  # where it launches and removes nodes; None if it launches none
    pool_label: ClassVar[str | None] = None  # the node label that it gives the pool's name
    known_labels: ClassVar[tuple[str, ...]] = ()  # prefixes of labels that its nodes have without being told
    reserved_domains: ClassVar[tuple[str, ...]] = ()  # of labels that a pool may not set
    added_taints: ClassVar[tuple[str, ...]] = ()  # keys of those that it puts on nodes by itself
    dedicates_nodes: ClassVar[bool] = False  # taints them, so that other workloads stay off
    selects_nodes: ClassVar[bool] = False  # that something else owns
    limits_size: ClassVar[bool] = True  # if not, a ResourceQuota has to keep the pool within `nodes`

    kind: str

    @abstractmethod
    def objects(self, pool: PoolPlan, occupied: Collection[str]) -> list[Declaration]:
        """What the stack creates for the pool. `occupied` names the nodes on which runs are active."""

    @property
    def given_selector(self) -> dict[str, str]:
        """The labels by which the user picks out nodes that something else owns."""
        return {}

    @property
    def spans_zones(self) -> bool | None:
        """Whether a pool without `zone` gets nodes in several; None if that is unknown."""
        return None

    @property
    def deducts_hugepages(self) -> bool:
        """Whether it takes a machine's hugepages off its own estimate of the memory, before it launches one."""
        return False

    def node_selector(self, pool_id: str, platform: str) -> dict[str, str]:
        return {names.POOL: pool_id}

    def node_labels(self, pool_id: str, pool: Pool) -> dict[str, str]:
        """Those that it adds to the pool's nodes."""
        return {}

    def machine_labels(self, machine: Machine) -> dict[str, str]:
        """Those that it derives from a machine of the table."""
        return {}

    def uses_local_disks(self, pool: Pool) -> bool:
        """Whether pods' files go to the machine's local disks, even when the pool sizes a boot disk."""
        return False

    def includes_plugin(self, plugin: str) -> bool:
        """Whether the nodes' image runs this device plugin already."""
        return False

    def lets_pods_be_evicted(self, run: Run, pool: PoolPlan, site: Site) -> bool:
        """Whether the run's pods in the pool are better off without the annotation that keeps Karpenter away."""
        return False

    def required_apis(self) -> list[tuple[str, str]]:
        """The apiVersion and plural of each resource that the cluster must serve."""
        return []

    def check(self, pool: PoolPlan, site: Site) -> Findings:
        """Only on its own platform. Paths start at the pool, as do the next one's."""
        yield from ()

    def check_taint(self, at: KeyPath, key: str, value: str | None) -> Findings:
        yield from ()

    def check_run(self, run: Run, site: Site) -> Findings:
        """For a run in the pool, unless the pool is simulated."""
        yield from ()


def refuse(key: str, message: str, fix: str) -> Finding:
    return Finding("provisioner", (key,), message, fix=fix)
