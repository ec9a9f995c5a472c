"""What the recipes that use Open MPI share: the workers' ssh server, and the launcher.

All of ssh's settings are given here, so an image needs only sshd, ssh and Open MPI.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from pydantic import Field

from trainstack.checks.fabric import contradiction
from trainstack.checks.finding import Finding, Findings
from trainstack.checks.ranks import is_foreign_pod, rank_devices
from trainstack.hardware.resources import CPU, MEMORY
from trainstack.plan.jobs import injected_requests, requests_and_limits
from trainstack.plan.run import Container, Program, Role, Run
from trainstack.plan.shape import Shape
from trainstack.plan.site import Site
from trainstack.recipes.base import Recipe
from trainstack.recipes.launches import Launch, in_words
from trainstack.recipes.ranks import LOOPBACK, MPI_LAUNCHERS, Mismatch, check_launches, node_mismatches, own_variable
from trainstack.spec.containers import CpuAmount, Env, FieldRef, Mounts, SizeAmount
from trainstack.spec.document import KeyPath
from trainstack.spec.fields import Image, Model, Name, Text, Word, Words, invalid
from trainstack.spec.files import Files
from trainstack.spec.quantities import MI
from trainstack.spec.written import RoleKeys
from trainstack.workloads.mpi_job import HOSTFILE, MpiJob, key_directory

# Port 22 needs root, and on the node's network it is the node's.
SSH_PORT = 2222

# sshd gives sessions an empty environment, so the container's is saved for them.
_SSHD = """\
set -e
state=`mktemp -d`
export TRAINSTACK_SSH_STATE="$state"
export -p > "$state/env"
cp "$1/id_rsa" "$state/key" && chmod 600 "$state/key"
mkdir -p /run/sshd 2> /dev/null || true
exec "`command -v sshd || echo /usr/sbin/sshd`" -De -f /dev/null -p "$2" -h "$state/key" \\
  -o "AuthorizedKeysFile=$1/authorized_keys" -o StrictModes=no -o PidFile=none -o PasswordAuthentication=no \\
  -o "ForceCommand=. $state/env; eval \\"\\$SSH_ORIGINAL_COMMAND\\""
"""

# After a worker is lost its replacement may need a new node. Waiting for it keeps that from using up the retries.
# Open MPI 5's mpirun exits with 0 when it loses a worker, so a success counts only if they are still the same ones.
_LAUNCH = f"""\
command -v ssh > /dev/null || {{ echo "trainstack: the image has no ssh" >&2; exit 127; }}
on_workers() {{
  tries=900
  for host in `sed 's/[ :].*//' {HOSTFILE}`; do
    until answer=`$OMPI_MCA_plm_rsh_agent -n -o ConnectTimeout=5 "$host" "$1" 2>&1`; do
      [ $? = 255 ] || {{ echo "trainstack: $host $2 $answer" >&2; exit 1; }}
      tries=`expr "$tries" - 1` || {{ echo "trainstack: cannot reach $host: $answer" >&2; exit 1; }}
      sleep 2
    done
  done
}}
trap 'kill $! 2> /dev/null; wait; exit 143' TERM
on_workers ': > "$TRAINSTACK_SSH_STATE/joined"' "cannot run a command:"
"$@" &
wait $! || exit
on_workers 'test -e "$TRAINSTACK_SSH_STATE/joined"' "was lost while the job ran"
"""
LAUNCH = ("/bin/sh", "-c", _LAUNCH, "launcher")

# Spellings of the derived options, by which a job's own replace them.
_RANKS = ("np", "n", "c")
_MAPPING = ("map-by", "N", "npernode")


_LAUNCHER_REQUESTS = {CPU: 100, MEMORY: 256 * MI}


class Launcher(Model):
    """The pod that runs mpirun."""

    pool: Name | None = Field(None, description="Omitted: the job's, where the image is already.")
    cpu: CpuAmount | None = Field(None, description="Omitted: a request of 100m.")
    memory: SizeAmount | None = Field(None, description="Omitted: a request of 256Mi.")
    image: Image | None = Field(None, description="Omitted: the job's.")
    mpirun: Word | None = Field(None, description="Its path. Omitted: found on the image's PATH.")
    options: Words = Field((), description="Further options. One that is also derived replaces the derived one.")
    mca: dict[Word, Text] = Field({}, description="MCA parameters, added to the derived ones.")
    command: Words = Field(
        (), description="The whole command. Omitted: a derived mpirun line; with `ownSsh`, the entrypoint."
    )
    args: Words = Field((), description="With `ownSsh`: follow `command`, or else the image's entrypoint.")
    env: Env = Field({}, description="Added to the job's, and not passed on to the ranks.")
    mounts: Mounts = Field({}, description="Added to those of the job's mounts that all nodes share.")

    def refuse_args(self) -> None:
        if self.args:
            raise invalid("has args, which are only for ownSsh", "add them to its options or its command", "launcher")


class OpenMpi(Recipe):
    becomes = MpiJob

    if TYPE_CHECKING:
        launcher: Launcher  # each kind declares it, after its other keys

    def rank_command(self) -> tuple[str, ...]:
        return (*self.command, *self.args)

    def program(self, shape: Shape, files: Files) -> Program:
        sshd = ("/bin/sh", "-c", _SSHD, "sshd", key_directory(self), str(SSH_PORT))
        return Program("worker", sshd, ports={"ssh": SSH_PORT})

    def role_keys(self) -> dict[str, RoleKeys]:
        return {"launcher": self.launcher}

    def further_words(self) -> dict[KeyPath, tuple[str, ...]]:
        return {("launcher", "options"): self.launcher.options}

    def command_container(self, run: Run) -> Container:
        # The ranks' command is a part of mpirun's.
        return run.auxiliary[0].main

    def auxiliary_roles(self, shape: Shape, env: Env, site: Site) -> tuple[Role, ...]:
        launcher, volumes = self.launcher, site.environment.volumes
        requests, limits = requests_and_limits(launcher.cpu, launcher.memory, _LAUNCHER_REQUESTS)
        # It may be on another node, where a host path is not the workers' and a single-node claim cannot attach.
        mounts = {path: mount for path, mount in self.mounts.items() if volumes[mount.volume].shared} | launcher.mounts
        image, program = launcher.image or self.image, self.launcher_program(shape, env)
        main = Container(program.container, image, program.command, program.args, program.env, mounts)
        main = replace(main, requests=requests, limits=limits)
        pool = site.pools[launcher.pool or self.pool]
        return (Role("launcher", 1, pool, main, injected=injected_requests(mounts.values(), site)),)

    def launcher_program(self, shape: Shape, env: Env) -> Program:
        own = self.launcher.env
        mpirun = self._mpirun(shape, {name: value for name, value in env.items() if name not in own})
        return Program("launcher", LAUNCH, mpirun, self._ssh_settings() | env | own)

    def _ssh_settings(self) -> Env:
        """As variables, so that a launcher command of one's own has them too. Open MPI 5 renamed them to PRTE_."""
        ssh = (
            f"ssh -p {SSH_PORT} -i {key_directory(self)}/id_rsa -o BatchMode=yes -o StrictHostKeyChecking=no"
            " -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR -o ServerAliveInterval=30"
        )
        return {
            "OMPI_MCA_plm_rsh_agent": ssh,
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "PRTE_MCA_plm_ssh_agent": ssh,
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "PRTE_MCA_prte_default_hostfile": HOSTFILE,
            "PRTE_MCA_prte_keep_fqdn_hostnames": "true",
        }

    def _mpirun(self, shape: Shape, env: Env) -> tuple[str, ...]:
        """The launcher's command. `env` is what the ranks are to have."""
        launcher = self.launcher
        if launcher.command:
            return launcher.command
        given = {word.lstrip("-").partition("=")[0] for word in launcher.options if word.startswith("-")}
        derived = {
            ("allow-run-as-root",): ("--allow-run-as-root",),
            ("tag-output",): ("--tag-output",),
            _RANKS: ("-np", str(shape.nodes * shape.processes)),
            _MAPPING: ("--map-by", f"ppr:{shape.processes}:node"),
            ("bind-to",): ("--bind-to", "none"),
            ("wdir", "wd"): ("--wdir", self.working_dir) if self.working_dir else (),
        }
        # MPI's own traffic stays on TCP; NCCL and Neuron use the fabric.
        mca = {"pml": "ob1", "btl": "^openib,ofi"}
        if "btl_tcp_if_include" not in launcher.mca:
            mca["btl_tcp_if_exclude"] = "lo,docker0"
        mca = {name: value for name, value in mca.items() if name not in launcher.options} | launcher.mca
        # A downward API value differs by worker, and reaches its ranks through the worker's saved environment.
        forwarded = dict.fromkeys(
            ("PATH", "LD_LIBRARY_PATH", *(n for n, v in env.items() if not isinstance(v, FieldRef)))
        )
        return (
            launcher.mpirun or "mpirun",
            *(word for spellings, words in derived.items() if given.isdisjoint(spellings) for word in words),
            *(word for name, value in mca.items() for word in ("--mca", name, value)),
            *(word for name in forwarded for word in ("-x", name)),
            *launcher.options,
            *self.rank_command(),
        )

    def check_run(self, run: Run, site: Site) -> Findings:
        own, main = self.launcher, self.command_container(run)
        wrapped = main.command == LAUNCH
        if own.command or own.options or own.args:
            key = "options" if own.options else "command" if own.command else "args"
            words = main.args if wrapped else (*main.command, *main.args)
            yield from check_launches(run, ("launcher", key), words, _mismatches)
        for launch in in_words((*self.command, *self.args), {}) if wrapped and not own.command else ():
            message = f"is what each of {run.peers * run.processes} ranks runs, so each would start {launch.program}"
            if launch.program == "mpirun":
                edit = "give only the program, and mpirun's options under launcher"
                yield Finding("ranks", ("command",), message, edit)
            elif launch.program == "torchrun" and run.processes > 1:
                yield Finding("ranks", ("command",), message, "use kind pytorch")
        for key, words in (("options", own.options), ("command", own.command)):
            for name, _, value in (word.partition("=") for flag, word in pairwise(words) if flag == "-x"):
                if value and (why := contradiction(run, name, value)):
                    yield Finding("fabric-env", ("launcher", key), f"-x {name}: {why}", "leave that option out")


def _mismatches(run: Run, launch: Launch, scripted: bool, per_pod: bool) -> Iterator[Mismatch]:
    if launch.program in MPI_LAUNCHERS:
        yield from _slots(run, launch, own_variable("WORLD_SIZE", scripted))
    elif launch.program == "deepspeed":
        yield from node_mismatches(run, launch, scripted, per_pod, torchrun_configured=False)


def _slots(run: Run, launch: Launch, world: str) -> Iterator[Mismatch]:
    options, nodes, slots = launch.options, run.primary.count, run.processes
    settings = " ".join((*options, *options.values(), *run.spec.env)).lower()
    hosts = (host.partition(":")[0] for host in launch.hosts.split(","))
    if wrong := next((host for host in hosts if is_foreign_pod(host, run) or LOOPBACK.fullmatch(host)), None):
        message = f"{launch.program} is given the host {wrong}, which is none of the job's workers"
        yield "ranks" if rank_devices(run) else "idle-accelerators", message, f"use --hostfile {HOSTFILE} in its place"
    if "oversubscribe" in settings or launch.hosts:
        return
    mapped = re.match(r"ppr:([0-9]{1,9}):node", options.get("map-by", ""))
    each = int(mapped[1]) if mapped else launch.number("N", "npernode", "ppn")
    whole = launch.number("np", "n", "c") or (each and each * nodes)
    if each and each > slots:
        message = f"{launch.program} puts {each} ranks on each worker, which has {slots} slots"
        yield "ranks", message, f"put {slots} on each"
    elif whole and whole > nodes * (each or slots):
        message = f"{launch.program} starts {whole} ranks, but {nodes} workers of {each or slots} hold only "
        edit = f"set processes: {each}" if each and each < slots else f"write -np {world}"
        yield "ranks", f"{message}{nodes * (each or slots)}", edit
    elif whole and whole < nodes * slots and rank_devices(run) and not launch.starts_launcher:
        message = f"{launch.program} starts {whole} ranks on {nodes} workers of {slots} slots, so the others sit idle"
        yield "idle-accelerators", message, f"write -np {world}"
