"""Checks of what an MPI job's launcher pod runs: its ranks against the workers, and what only that pod has."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from trainstack.checks.commands import joins_option, shell_scripts
from trainstack.checks.finding import Finding, Findings
from trainstack.checks.ranks import is_foreign_pod, rank_devices
from trainstack.plan.run import Run
from trainstack.recipes.launchers import MPIRUN, NCCL_TESTS
from trainstack.recipes.launches import Launch, in_words, inline_script, lines_of, mentions_launcher, statements
from trainstack.recipes.ranks import LOOPBACK, Context, Mismatch, as_rank, node_count, processes
from trainstack.spec.containers import mount_holding
from trainstack.spec.document import KeyPath
from trainstack.workloads.mpi_job import HOSTFILE

_PROGRAM = "\0"  # stands for the job's command, and no word of a job can equal it
_REACHES_WORKERS = re.compile(r"\b(ssh|scp|pdsh|pdcp|kubectl)\b|\brsync\b.*:|--preload")
_INSTALLS = re.compile(r"(\S+ -m |uv )?(\S*/)?(pip3?|conda|mamba) install ")
# For each program that writes files, the options that say where. Without any, it is the last word.
_WRITES_TO = {
    "cp": (),
    "mv": (),
    "rsync": (),
    "tar": ("-C", "--directory"),
    "unzip": ("-d",),
    "wget": ("-O", "-P"),
    "curl": ("-o", "--output"),
}


def in_the_launcher(launch: Launch, at: Context) -> Iterator[Mismatch]:
    tool = launch.tool
    # The operator tells only mpirun where the host file is.
    if tool is MPIRUN or launch.knows_hosts:
        if tool.nodes:
            yield from node_count(launch, at)
            yield from processes(launch, at)
        else:
            yield from _slots(launch, at)
    elif not tool.remote or at.has_only_flags(launch):
        message = f"{tool.name} starts its ranks in the launcher, and the {at.run.primary.count} workers sit idle"
        other = "leave it to mpirun, as the job's command" if tool is NCCL_TESTS else "use kind pytorch"
        yield "launcher-only", message, f"add --hostfile {HOSTFILE}" if tool.remote else other


def _slots(launch: Launch, at: Context) -> Iterator[Mismatch]:
    tool, options, run = launch.tool, launch.options, at.run
    nodes, slots, world = run.primary.count, run.processes, at.variable("WORLD_SIZE")
    settings = " ".join((*options, *options.values(), *run.spec.env)).lower()
    hosts = (host.partition(":")[0] for host in launch.value(tool.hosts).split(","))
    if wrong := next((host for host in hosts if is_foreign_pod(host, run) or LOOPBACK.fullmatch(host)), None):
        message = f"{tool.name} is given the host {wrong}, which is none of the job's workers"
        yield "ranks" if rank_devices(run) else "idle-accelerators", message, f"use --hostfile {HOSTFILE} in its place"
    if "oversubscribe" in settings or launch.given(tool.hosts):
        return
    mapped = re.match(r"ppr:([0-9]{1,9}):node", options.get("map-by", ""))
    each = int(mapped[1]) if mapped else launch.number(tool.ranks_per_node)
    whole = launch.number(tool.ranks) or (each and each * nodes)
    # Slots are filled in order, unless a flag spreads the ranks.
    spread = launch.given((*tool.ranks_per_node, "map-by", "pernode", "npersocket", "bynode")) or not launch.complete
    fullest = each or (None if spread or (launch.given(tool.ranks) and not whole) else min(whole or slots, slots))
    if each and each > slots:
        yield "ranks", f"{tool.name} puts {each} ranks on each worker, which has {slots} slots", f"put {slots} on each"
    elif whole and whole > nodes * (each or slots):
        message = f"{tool.name} starts {whole} ranks, but {nodes} workers of {each or slots} hold only "
        edit = f"set processes: {each}" if each and each < slots else f"write -np {world}"
        yield "ranks", f"{message}{nodes * (each or slots)}", edit
    elif launch.inner and fullest and (not whole or whole == nodes * fullest):
        yield from as_rank(launch.inner, at, fullest)
    elif whole and whole < nodes * slots and rank_devices(run) and not any(map(mentions_launcher, launch.program)):
        message = f"{tool.name} starts {whole} ranks on {nodes} workers of {slots} slots, so the others sit idle"
        yield "idle-accelerators", message, f"write -np {world}"


def split_options(options: Sequence[str]) -> Findings:
    """Whether mpirun reads `options` as options, all of them and no more."""
    path, edit = ("launcher", "options"), "make each word an item of its own"
    launches = in_words(("mpirun", *options, _PROGRAM), {})
    if joined := next((word for index, word in enumerate(options) if joins_option(options, index)), None):
        message = f"the item that begins with {joined.split(' ')[0]} is one word, which mpirun does not know"
        yield Finding("split-option", path, message, edit)
    elif not launches or launches[0].missplit:
        return
    elif not (program := launches[0].program):
        last = next(word for word in reversed(options) if word.startswith("-"))
        yield Finding("split-option", path, f"{last} lacks a value, and takes the job's command for it", "give it one")
    # After a flag, the word may be the value of one that is not known here.
    elif 1 < len(program) <= len(options) and not options[-len(program)].startswith("-"):
        message = f"{program[0]} belongs to no option, so mpirun takes it for the program"
        yield Finding("no-shell", path, message, "quote a value that has commas; move a program to command")


def left_in_the_launcher(run: Run, path: KeyPath, words: Sequence[str]) -> Findings:
    """What the launcher's shell prepares for the ranks, on a disk that the workers do not have."""
    for name, script in {"": inline_script(words), **shell_scripts(run.job, words)}.items():
        if mentions_launcher(script) and not _REACHES_WORKERS.search(script) and (found := _unshared(run, script)):
            edit = "put it in the image or on a shared volume; the job's own files are at /job in every pod"
            yield Finding("launcher-only", path, f"in {name}, {found}" if name else found, edit)


def _unshared(run: Run, script: str) -> str | None:
    directory, written, installs = "", list[str](), False
    for words in (words for line in lines_of(script) for words in statements(line)):
        if launches := in_words(words, {}):
            break
        if words[0] == "cd":
            directory = posixpath.join(directory, words[-1])
        elif target := _destination(words):
            written.append(posixpath.normpath(posixpath.join(directory, target)))
        installs = installs or bool(_INSTALLS.match(" ".join(words)))
    else:
        return None
    launch, spec = launches[0], run.spec
    directory = launch.value(("wdir", "wd")) or directory
    # A relative word is a path only if it looks like one.
    paths = (word.rpartition("=")[2] for word in launch.program)
    files = (word for word in paths if word.startswith(("/", "./")) or word.endswith((".py", ".sh")))
    used = "".join(f"\0{posixpath.normpath(posixpath.join(directory, file))}/" for file in files)
    by_workers = " ".join((*spec.command, *spec.args))
    for place in dict.fromkeys(written):
        if (
            f"\0{place}/" in used
            and "$" not in place
            and not mount_holding(place, spec.mounts)
            and place not in by_workers
        ):
            return f"{place} is written in the launcher only, so the ranks do not find it on the workers"
    if installs and "install" not in by_workers and any("python" in word for word in launch.program[:1]):
        return "packages are installed in the launcher only, so the ranks do not find them on the workers"
    return None


def _destination(words: Sequence[str]) -> str | None:
    if words[:2] == ["git", "clone"]:
        return words[-1].rpartition("/")[2].removesuffix(".git") if re.search(r"://|@", words[-1]) else words[-1]
    if (flags := _WRITES_TO.get(words[0])) is None:
        return None
    return next((words[i + 1] for i, word in enumerate(words[:-1]) if word in flags), None) if flags else words[-1]
