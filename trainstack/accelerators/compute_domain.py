"""NVLink between the nodes of a GB200 rack, through a ComputeDomain of NVIDIA's DRA driver."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainstack.accelerators.base import Fabric, Wiring, not_set_up
from trainstack.checks.cluster import older_than, upgrade_fix
from trainstack.checks.finding import Finding, Findings
from trainstack.cluster import names
from trainstack.objects.manifest import Manifest, manifest

if TYPE_CHECKING:
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.run import Run
    from trainstack.plan.shape import Shape
    from trainstack.plan.site import Site

_CLIQUE = "nvidia.com/gpu.clique"  # the nodes that NVLink joins
_CLAIM = "compute-domain"


def has_domain(pool: PoolPlan) -> bool:
    return pool.machine.model == "gb200" if pool.spec.compute_domain is None else pool.spec.compute_domain


class ComputeDomain(Fabric):
    name = "compute-domain"
    resource = ""
    has_plugin = False  # the driver is the cluster's

    def objects(self, pool: PoolPlan, namespaces: list[str]) -> list[Manifest]:
        """One for all of a namespace's runs in the pool. With numNodes 0, it takes in the nodes that they land on."""
        spec = {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": pool.id}}}
        places = namespaces if has_domain(pool) and not pool.simulated else ()
        return [manifest("resource.nvidia.com/v1beta1", "ComputeDomain", pool.id, each, spec=spec) for each in places]

    def wiring(self, shape: Shape, pool: PoolPlan) -> Wiring | None:
        # A node has one channel. Simulated nodes have no driver to give it.
        if (
            not has_domain(pool)
            or pool.simulated
            or shape.nodes == 1
            or shape.accelerators != pool.machine.accelerators
        ):
            return None
        # The domain places nothing. A job larger than a rack must still start, so this is only a preference.
        peers = {"labelSelector": {"matchLabels": {names.RUN: shape.run}}, "topologyKey": _CLIQUE}
        near = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": peers}]}
        return Wiring(
            affinity={"podAffinity": near},
            container={"resources": {"claims": [{"name": _CLAIM}]}},
            pod={"resourceClaims": [{"name": _CLAIM, "resourceClaimTemplateName": pool.id}]},
        )

    def check_pool(self, pool: PoolPlan, site: Site) -> Findings:
        if not has_domain(pool):
            return
        at = f"trainstack:pools.{pool.name}.computeDomain"
        if pool.machine.accelerator != "nvidia" or pool.machine.model not in ("gb200", "nvidia"):
            message = f"{pool.machine.name} has no NVLink between nodes"
            yield Finding("fabric", ("computeDomain",), message, fix=f"remove {at}")
        elif pool.autoscaled:
            message = f"its pods claim a ComputeDomain, and {pool.provisioner.kind} launches no node for such a claim"
            fix = f"select a node group with kind existing; or set {at}: false"
            yield Finding("fabric", ("provisioner",), message, fix=fix)
        elif older_than(site, 32):
            message = "a ComputeDomain needs dynamic resource allocation, which needs Kubernetes 1.32"
            yield Finding("cluster-version", ("machine",), message, fix=upgrade_fix(32))

    def check_run(self, run: Run, site: Site) -> Findings:
        pool = run.primary.pool
        if not (run.spans_nodes and run.accelerators) or pool.machine.parts > 1:
            return
        if has_domain(pool) and run.primary.devices != pool.machine.accelerators:
            message = (
                "only a pod with all of a node's GPUs joins the ComputeDomain, so these have no NVLink to their peers"
            )
            yield Finding("tcp-fallback", ("accelerators",), message, "remove accelerators")
        elif not has_domain(pool) and pool.machine.model == "gb200" and "resourceClaims" not in str(run.spec.patch):
            yield not_set_up(run, "NVLink between nodes", f"remove trainstack:pools.{pool.name}.computeDomain")
