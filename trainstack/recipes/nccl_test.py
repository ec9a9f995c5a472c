"""A benchmark of a pool's fabric."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trainstack.checks.finding import Finding, Findings
from trainstack.plan.pools import PoolPlan
from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.recipes.open_mpi import Launcher, OpenMpi
from trainstack.spec.fields import Image

_ALL_REDUCE = ("/opt/nccl-tests/build/all_reduce_perf",)


class NcclTest(OpenMpi):
    """An all-reduce over every GPU of a pool, to accept its fabric. `args` replace the test's sizes."""

    default_retries = 0
    default_one_per_node = True
    writes_checkpoints = False

    kind: Literal["nccl-test"] = "nccl-test"
    image: Image = Field(
        "public.ecr.aws/hpc-cloud/nccl-tests:cuda12.8.1-efa1.43.2-ofiv1.16.3-ncclv2.27.7-1-testsv2.16.9",
        description="Omitted: AWS's image of nccl-tests.",
    )
    launcher: Launcher = Field(
        default_factory=Launcher, description="The pod that runs mpirun. Omitted: a small one in the job's pool."
    )

    @model_validator(mode="after")
    def _derives_its_launch(self) -> Self:
        self.launcher.refuse_args()
        return self

    def default_nodes(self, pool: PoolPlan) -> int:
        return max(1, pool.spec.nodes)

    def rank_command(self, accelerators: int, processes: int) -> tuple[str, ...]:
        gpus = str(max(1, accelerators // processes))
        sizes = ("-b", "8", "-e", "2G", "-f", "2", "-g", gpus, "-c", "1", "-n", "100")
        return (*(self.command or _ALL_REDUCE), *(self.args or sizes))

    def check_run(self, run: Run, site: Site) -> Findings:
        machine = run.primary.pool.machine
        if machine.accelerator != "nvidia":
            message = f"NCCL runs on NVIDIA GPUs, and {machine.name} has none"
            yield Finding("needs-nvidia", ("pool",), message, "use a pool that has them")
        elif not run.accelerators:
            yield Finding("needs-nvidia", ("accelerators",), "NCCL needs at least one GPU", "remove accelerators")
        yield from super().check_run(run, site)
