"""NVIDIA's GPUs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar

from trainstack.accelerators.base import Accelerator
from trainstack.accelerators.daemon_set import UNPRIVILEGED, chosen_image, daemon_set
from trainstack.objects.manifest import Manifest
from trainstack.spec.containers import Env

if TYPE_CHECKING:
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.run import Run
    from trainstack.plan.shape import Shape
    from trainstack.plan.site import Site
    from trainstack.spec.job_file import Job

_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"


class Nvidia(Accelerator):
    name = "nvidia"
    resource = "nvidia.com/gpu"
    rank_unit = "GPUs"
    shareable = True
    # Under NVIDIA's runtime, a container that asks for no GPU would see all of the node's.
    hiding_env: ClassVar[dict[str, str]] = {"NVIDIA_VISIBLE_DEVICES": "void"}

    def plugin_objects(self, pool: PoolPlan, site: Site) -> list[Manifest]:
        # Some releases turn MOFED on by default, which hands every GPU container the EFA plugin's devices.
        env = [{"name": "MOFED_ENABLED", "value": "false"}]
        container = {"image": chosen_image(self, site) or _IMAGE, "env": env, "securityContext": UNPRIVILEGED}
        runtime = pool.spec.runtime_class
        return [daemon_set(self, pool, container, [], runtimeClassName=runtime, automountServiceAccountToken=False)]

    def env(self, spec: Job, shape: Shape, pool: PoolPlan) -> Env:
        sees_node_interfaces = shape.nodes > 1 and spec.host_network and shape.accelerators
        return {"NCCL_SOCKET_IFNAME": "^docker,lo,veth"} if sees_node_interfaces else {}

    def contradiction(self, run: Run, name: str, value: str) -> str | None:
        devices = run.accelerators // run.primary.count
        match name if devices else None:
            case "NVIDIA_VISIBLE_DEVICES" if devices < run.primary.pool.machine.accelerators or value != "all":
                return "overrides the device plugin's choice, so the pod may get another pod's GPUs, or none"
            case "CUDA_VISIBLE_DEVICES" if value in ("", "-1"):
                return f"hides all of the pod's {devices} GPUs"
            case "CUDA_VISIBLE_DEVICES" if re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", value):
                if {int(index) for index in value.split(",")} != set(range(devices)):
                    return f"is {value}, but the pod's {devices} GPUs are numbered 0 to {devices - 1}"
        return None
