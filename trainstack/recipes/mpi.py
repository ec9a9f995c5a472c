"""Any MPI program."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trainstack.checks.finding import Finding, Findings
from trainstack.plan.run import Program
from trainstack.plan.shape import Shape
from trainstack.recipes.open_mpi import Launcher, OpenMpi
from trainstack.spec.containers import Env
from trainstack.spec.fields import invalid
from trainstack.spec.files import Files
from trainstack.spec.stack import JobFolder


class Mpi(OpenMpi):
    """Open MPI over ssh: a launcher, and workers that each run `processes` ranks."""

    kind: Literal["mpi"] = "mpi"
    own_ssh: bool = Field(
        False,
        description="Leave ssh to the image, as Intel MPI, MPICH and DeepSpeed need: the launcher runs only its own "
        "`command` and `args`, and the workers the job's, or else `sshd`. Omitted: trainstack sets up ssh.",
    )
    launcher: Launcher = Field(
        default_factory=Launcher, description="The pod that runs mpirun. Omitted: a small one in the job's pool."
    )

    @model_validator(mode="after")
    def _one_way_to_launch(self) -> Self:
        own = self.launcher
        if self.own_ssh and (own.mpirun or own.options or own.mca):
            raise invalid("derives no mpirun line with ownSsh", "put the whole line in its command", "launcher")
        if not self.own_ssh:
            own.refuse_args()
        return self

    def program(self, shape: Shape, files: Files) -> Program:
        return Program("worker", self.command, self.args) if self.own_ssh else super().program(shape, files)

    def launcher_program(self, shape: Shape, env: Env) -> Program:
        if not self.own_ssh:
            return super().launcher_program(shape, env)
        return Program("launcher", self.launcher.command, self.launcher.args, env | self.launcher.env)

    def check_job(self, job: JobFolder) -> Findings:
        if not (self.command or self.args or self.launcher.command or self.own_ssh):
            yield Finding("no-command", ("command",), "mpirun has no program to start", "add the command of each rank")
