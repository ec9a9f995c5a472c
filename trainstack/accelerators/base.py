"""What every accelerator and every fabric answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

from trainstack.checks.finding import Findings
from trainstack.hardware.resources import Resources
from trainstack.objects.manifest import Manifest
from trainstack.spec.containers import Env

if TYPE_CHECKING:
    from trainstack.hardware.machines import Machine
    from trainstack.plan.pools import PoolPlan
    from trainstack.plan.run import Run
    from trainstack.plan.shape import Shape
    from trainstack.plan.site import Site
    from trainstack.spec.job_file import Job

Feature = Literal["FlashAttention 2", "bf16", "tf32", "fp8"]


class Device(ABC):
    """Hardware that a device plugin advertises as an extended resource."""

    name: ClassVar[str]
    resource: ClassVar[str]
    plugin_requests: ClassVar[Resources] = {}

    @abstractmethod
    def plugin_objects(self, pool: PoolPlan, site: Site) -> list[Manifest]:
        """The plugin for this pool's nodes. Its DaemonSet comes last."""

    def env(self, spec: Job, shape: Shape, pool: PoolPlan) -> Env:
        """Variables for the containers of a job in this pool."""
        return {}

    def check_plugin(self, pool: PoolPlan, site: Site) -> Findings:
        """For the first pool that deploys the plugin. Paths are the environment's."""
        yield from ()

    def check_run(self, run: Run, site: Site) -> Findings:
        yield from ()

    def contradiction(self, run: Run, name: str, value: str) -> str | None:
        """Why a variable that the job sets works against this device, if it does."""
        return None


class Accelerator(Device):
    """It is asked only about pools whose machines have it."""

    rank_unit: ClassVar[str]  # what one rank gets, in the plural
    shareable: ClassVar[bool]  # whether several ranks can open one of those at all
    hiding_env: ClassVar[dict[str, str]] = {}  # keeps the node's devices from a container that asks for none
    efa_env: ClassVar[dict[str, str]] = {}  # what its collectives need to use EFA
    driver_paths: ClassVar[dict[str, str]] = {}  # by platform, where the linker does not find the driver by itself
    image_marks: ClassVar[str] = ""  # a pattern for the parts of an image's name that say that it is built for it

    def ranks_per_device(self, cores: int | None) -> int:
        """`cores` is what a declared machine says of each device."""
        return 1

    def lacks(self, machine: Machine, feature: Feature) -> str | None:
        """Why the machine's devices do not have this feature, if that is known."""
        return None


class Fabric(Device):
    """A fast network between nodes. It is asked about every pool, since a pool may lack it by mistake."""

    def check_pool(self, pool: PoolPlan) -> Findings:
        """Paths start at the pool."""
        yield from ()
