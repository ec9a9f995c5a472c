"""A pool as a GKE ComputeClass."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from trainstack.checks.cluster import older_than, upgrade_fix
from trainstack.checks.finding import Finding, Findings
from trainstack.objects.manifest import manifest, present
from trainstack.plan.identity import slug
from trainstack.provisioners.base import KUBERNETES_LABELS, Declaration, Provisioner, refuse
from trainstack.spec.document import KeyPath
from trainstack.spec.fields import Word
from trainstack.spec.quantities import GI

if TYPE_CHECKING:
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.site import Site

_CLASS = "cloud.google.com/compute-class"
_HYPERDISK_ONLY = ("a3-ultragpu-", "a4")
# From the ComputeClass CRD.
_GKE_TAINT_VALUE = re.compile(r"([a-z0-9][-A-Za-z0-9_.]{1,61})?[A-Za-z0-9]")


class ComputeClass(Provisioner):
    """A GKE ComputeClass, whose node pools GKE creates as needed."""

    platform = "gke"
    pool_label = _CLASS
    known_labels = (*KUBERNETES_LABELS, "cloud.google.com/", "topology.gke.io/", "iam.gke.io/")
    reserved_domains = ("kubernetes.io", "cloud.google.com")
    added_taints = (_CLASS,)
    limits_size = False

    kind: Literal["compute-class"] = "compute-class"
    driver: Literal["default", "latest"] = Field("default", description="The GPU driver that GKE installs.")
    service_account: Word | None = Field(None, description="The nodes' Google service account. Omitted: GKE's default.")

    def objects(self, pool: PoolPlan, occupied: Collection[str]) -> list[Declaration]:
        spec, machine = pool.spec, pool.machine
        zones = present({"zones": [spec.zone] if spec.zone else []})
        reserved = [{"name": name, **zones} for name in spec.reservations]
        gpu = {"type": machine.gke_accelerator, "count": machine.accelerators, "driverVersion": self.driver}
        disk_type = "hyperdisk-balanced" if machine.name.startswith(_HYPERDISK_ONLY) else "pd-balanced"
        rule = {
            "machineType": machine.name,
            "gpu": gpu if machine.accelerators else None,
            "spot": spec.capacity == "spot",
            "flexStart": {"enabled": True} if spec.capacity == "flex-start" else None,
            "reservations": {"affinity": "Specific", "specific": reserved} if reserved else None,
            # A named reservation carries the zone itself.
            "location": None if reserved else zones,
            "storage": {"bootDiskSize": math.ceil(pool.disk / GI), "bootDiskType": disk_type},
        }
        nodes = {
            "nodeLabels": spec.labels,
            "taints": [taint.model_dump(exclude_none=True) for taint in spec.taints],
            "serviceAccount": self.service_account,
        }
        body = {
            "priorities": [present(rule)],
            "whenUnsatisfiable": "DoNotScaleUp",
            "nodePoolAutoCreation": {"enabled": True},
            # Otherwise GKE moves running pods to nodes that it likes better.
            "activeMigration": {"optimizeRulePriority": False},
            "nodePoolConfig": present(nodes),
        }
        return [Declaration(manifest("cloud.google.com/v1", "ComputeClass", pool.selector[_CLASS], spec=present(body)))]

    def node_selector(self, pool_id: str, platform: str) -> dict[str, str]:
        # GKE keeps these prefixes for its own classes.
        return {_CLASS: slug(f"x-{pool_id}") if pool_id.startswith(("gke", "autopilot")) else pool_id}

    def required_apis(self) -> list[tuple[str, str]]:
        return [("cloud.google.com/v1", "computeclasses")]

    def check(self, pool: PoolPlan, site: Site) -> Findings:
        machine = pool.machine
        if machine.accelerators and not machine.gke_accelerator:
            fix = f"add gkeAccelerator, such as nvidia-l4, to trainstack:machines.{machine.name}"
            yield refuse("machine", f"a compute class needs GKE's name for the accelerator of {machine.name}", fix)
        if older_than(site, 30):
            yield Finding("cluster-version", ("provisioner",), "compute classes need GKE 1.30", fix=upgrade_fix(30))

    def check_taint(self, at: KeyPath, key: str, value: str | None) -> Findings:
        if re.search(r"kubernetes\.io|^cloud\.google\.com/compute", key):
            yield Finding("pool-label", at, f"{key} is reserved", fix="use a key of your own domain")
        elif value and not _GKE_TAINT_VALUE.fullmatch(value):
            fix = "use three or more characters, and start with a lower-case letter"
            yield Finding("pool-label", at, f"a compute class refuses the taint value {value}", fix=fix)
