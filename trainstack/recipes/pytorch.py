"""Distributed PyTorch, with torchrun's options given as variables."""

import re
from typing import Literal

from pydantic import Field

from trainstack.checks.finding import Finding, Findings, removal
from trainstack.checks.ranks import rank_devices
from trainstack.plan.run import Program, Run
from trainstack.plan.shape import Shape
from trainstack.plan.site import Site
from trainstack.recipes.base import RENDEZVOUS_PORT, RENDEZVOUS_SECONDS, Recipe
from trainstack.recipes.launches import mentions_launcher
from trainstack.recipes.ranks import LOOPBACK, check_own_command
from trainstack.spec.containers import Env
from trainstack.spec.fields import Positive
from trainstack.spec.files import Files
from trainstack.spec.stack import JobFolder
from trainstack.workloads.base import Workload
from trainstack.workloads.pytorch_job import PyTorchJob

_PYTHON = re.compile(r"(.*/)?python[0-9.]*")


class PyTorch(Recipe):
    """Distributed PyTorch. A bare `torchrun script.py` finds its peers."""

    becomes = PyTorchJob

    kind: Literal["pytorch"] = "pytorch"
    min_nodes: Positive | None = Field(None, description="Makes it elastic, from this up to `nodes`. Omitted: fixed.")
    restart_policy: Literal["OnFailure", "Never", "ExitCode"] = Field(
        "OnFailure", description="`Never` fails at once. `ExitCode` retries only after a signal, without limit."
    )
    clean_pod_policy: Literal["Running", "All", "None"] = Field("Running", description="Pods to delete at the end.")

    def program(self, shape: Shape, files: Files) -> Program:
        # torchrun reads PET_<OPTION> as each option's default. An elastic job gets its rendezvous from the operator.
        lead, port = shape.lead if shape.nodes > 1 else "localhost", str(RENDEZVOUS_PORT)
        fixed: Env = {
            "PET_MASTER_ADDR": lead,
            "PET_MASTER_PORT": port,
            "PET_NODE_RANK": "$(TRAINSTACK_INDEX)",
            "PET_RDZV_CONF": f"timeout={RENDEZVOUS_SECONDS}",
            # For a command that is one process per pod. torchrun sets these anew for those that it starts.
            "MASTER_ADDR": lead,
            "MASTER_PORT": port,
            "RANK": "$(TRAINSTACK_INDEX)",
            "WORLD_SIZE": str(shape.nodes),
        }
        elastic: Env = {
            # Otherwise the lead never tells a node that joins later where the store is, and both time out.
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            # How long one attempt waits for a lost lead. It is also how long a broken rendezvous hangs.
            "PET_RDZV_CONF": f"read_timeout={RENDEZVOUS_SECONDS // 3}",
        }
        ports = {"pytorchjob-port": RENDEZVOUS_PORT}
        return Program("pytorch", self.command, self.args, elastic if self.min_nodes else fixed, ports)

    def as_workload(self) -> Workload:
        return PyTorchJob(self.min_nodes, restart_policy=self.restart_policy, clean_pod_policy=self.clean_pod_policy)

    def check_job(self, job: JobFolder) -> Findings:
        if self.min_nodes and self.min_nodes > (nodes := self.nodes or 1):
            message = f"{self.min_nodes} is more than the job's {nodes} nodes, so training never starts"
            yield Finding("ranks", ("minNodes",), message, f"set minNodes: {nodes}")

    def check_run(self, run: Run, site: Site) -> Findings:
        if run.peers > 1:
            yield from self._check_variables(run)
        yield from check_own_command(run, torchrun_configured=True)
        words, devices = (*self.command, *self.args), rank_devices(run)
        plain = words and _PYTHON.fullmatch(words[0]) and not any(map(mentions_launcher, words))
        if plain and devices > 1 and not self.processes:
            message = f"starts one process in a pod with {devices} accelerators, so the others may sit idle"
            fix = "if the program starts a process for each, set ignore: [idle-accelerators]"
            yield Finding("idle-accelerators", ("command",), message, f"write torchrun in place of {words[0]}", fix)

    def _check_variables(self, run: Run) -> Findings:
        nodes = run.peers
        for name in ("MASTER_ADDR", "PET_MASTER_ADDR", "RANK", "PET_NODE_RANK"):
            value = self.env.get(name)
            if isinstance(value, str) and (value.isdigit() or LOOPBACK.fullmatch(value)):
                yield removal("ranks", ("env", name), f"is {value} in all {nodes} pods, so they never meet")
        size = self.env.get("WORLD_SIZE")
        if isinstance(size, str) and size.isdigit() and size not in (str(nodes), str(nodes * run.processes)):
            yield removal("ranks", ("env", "WORLD_SIZE"), f"is {size}, but the job has {nodes} pods of {run.processes}")
