"""For recipes: whether the launchers in a command start processes that match the run's pods and accelerators."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from trainstack.checks.finding import Finding, Findings
from trainstack.checks.ranks import is_foreign_pod, rank_devices
from trainstack.plan.run import Run
from trainstack.recipes.launches import Launch, in_script, in_words, mentions_launcher
from trainstack.spec.document import KeyPath
from trainstack.spec.job_file import Job
from trainstack.spec.patch import patched_variables

LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\w+)?")
MPI_LAUNCHERS = ("mpirun", "horovodrun")
_ADDRESSES = ("master-addr", "rdzv-endpoint", "main-process-ip")
_NODE_RANKS = ("node-rank", "machine-rank")

Mismatch = tuple[str, str, str]  # code, message and edit
# Judges one launch, knowing whether it is in a script, and whether the command has a separate launch for each pod.
Judge = Callable[[Run, Launch, bool, bool], Iterator[Mismatch]]


def check_own_command(run: Run, torchrun_configured: bool) -> Findings:
    """For a recipe whose pods each run the job's command. `torchrun_configured` if it gives torchrun its defaults."""

    def mismatches(run: Run, launch: Launch, scripted: bool, per_pod: bool) -> Iterator[Mismatch]:
        if launch.program in MPI_LAUNCHERS:
            return _without_hosts(run, launch)
        return node_mismatches(run, launch, scripted, per_pod, torchrun_configured)

    spec = run.spec
    return check_launches(run, ("command" if spec.command else "args",), (*spec.command, *spec.args), mismatches)


def check_launches(run: Run, path: KeyPath, words: tuple[str, ...], judge: Judge) -> Findings:
    """Checks the launches in a command, and in each of the job's shell scripts that it names."""
    sources: dict[str, Callable[[Mapping[str, object]], list[Launch]]] = {}
    if any(map(mentions_launcher, words)):
        sources[""] = partial(in_words, words)
    for name, text in run.job.files.items():
        shell = isinstance(text, str) and (name.endswith(".sh") or re.match(r"#!.*sh\b", text))
        if shell and isinstance(text, str) and mentions_launcher(text) and any(name in word for word in words):
            sources[name] = partial(in_script, text)
    for script, read in sources.items():
        # Try a sweep's values one at a time, with its other variables unknown.
        env = {name: value for name, value in run.primary.main.env.items() if name not in run.point}
        readings = [read(env)]
        options = str(readings[0]) if run.point else ""
        swept = ((name, value) for name, values in run.spec.matrix.items() if name in options for value in values)
        readings += (read(env | {name: value}) for name, value in swept)
        verdicts = (_of_all(run, each, bool(script), judge) for each in readings)
        for code, message, edit in next(filter(None, verdicts), ()):
            code = "script-ranks" if script and code == "ranks" else code
            yield Finding(code, path, f"in {script}, {message}" if script else message, edit)


def _of_all(run: Run, launches: list[Launch], scripted: bool, judge: Judge) -> list[Mismatch]:
    """A script may run only one of its launches, so nothing is reported if any of them is right."""
    per_pod = len({launch.number(*_NODE_RANKS) for launch in launches}) > 1
    each = [list(judge(run, launch, scripted, per_pod)) for launch in launches]
    return each[0] if each and all(each) else []


def own_variable(name: str, scripted: bool) -> str:
    return f"$TRAINSTACK_{name}" if scripted else f"$(TRAINSTACK_{name})"


def node_mismatches(
    run: Run, launch: Launch, scripted: bool, per_pod: bool, torchrun_configured: bool
) -> Iterator[Mismatch]:
    """Of a launcher that is told its number of nodes and of processes on each."""
    program, options, nodes, devices = launch.program, launch.options, run.peers, rank_devices(run)
    # The job or its script may also set torchrun's defaults.
    defaults = torchrun_configured or not launch.complete or scripted or _may_set_defaults(run.spec)

    given = next((name for name in ("nnodes", "num-machines", "num-nodes") if name in options), "nnodes")
    alone = "standalone" in options or (program == "torchrun" and not defaults and given not in options)
    counts = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", "1" if alone else options.get(given, ""))
    least, most = (int(counts[1]), int(counts[2] or counts[1])) if counts else (nodes, nodes)
    instead = " in place of --standalone" if "standalone" in options else ""
    edit = f"write --{given}={own_variable('NODES', scripted)}{instead}"
    if most == 1 < nodes and (alone or not torchrun_configured):
        yield "idle-accelerators", f"{program} runs on one node, so each of the {nodes} pods trains alone", edit
    elif not least <= nodes <= most:
        yield "ranks", f"{program} expects {options[given]} nodes, but the job has {nodes}", edit
    elif nodes > 1 and not per_pod:
        yield from _rendezvous(run, launch, scripted, must_say=program == "torchrun" and not defaults)

    each = launch.number("nproc-per-node", "num-gpus")
    if (whole := launch.number("num-processes")) and least == most == nodes and (given in options or nodes == 1):
        each = whole // nodes
    if program == "torchrun" and not defaults and "nproc-per-node" not in options:
        each = 1
    if each is not None and devices and each not in (devices, run.spec.processes):
        message = f"{program} starts {each} per pod, and each pod has {devices} accelerators"
        yield "ranks" if each > devices else "idle-accelerators", message, f"start {devices} per pod"


def _may_set_defaults(spec: Job) -> bool:
    patched, open_ended = patched_variables(spec)
    return open_ended or any("PET_" in text for text in (*spec.env, *patched, *spec.command, *spec.args))


def _rendezvous(run: Run, launch: Launch, scripted: bool, must_say: bool) -> Iterator[Mismatch]:
    options, nodes = launch.options, run.primary.count
    lead, index = own_variable("LEAD", scripted), own_variable("INDEX", scripted)
    static = options.get("rdzv-backend", "static") == "static" and not run.workload.min_nodes
    for name in (name for name in _ADDRESSES if name in options):
        if LOOPBACK.fullmatch(options[name]):
            message = f"--{name} is {options[name]}, so each of the {nodes} pods waits for the others by itself"
            yield "ranks", message, f"use {lead} as the address"
        elif is_foreign_pod(options[name], run) and "etcd" not in options.get("rdzv-backend", ""):
            yield "ranks", f"--{name} is {options[name]}, but the job's pods are named after its run", f"use {lead}"
    for name in _NODE_RANKS:
        if static and launch.number(name) is not None:
            yield "ranks", f"--{name} is {options[name]} in all {nodes} pods", f"write --{name}={index}"
    lacking = [] if options.keys() & _ADDRESSES else [f"--master-addr={lead}" if static else f"--rdzv-endpoint={lead}"]
    lacking += [f"--node-rank={index}"] if static and "node-rank" not in options else []
    if must_say and lacking:
        message = f"torchrun is not told where to meet or which node it is, so each of the {nodes} pods waits by itself"
        yield "ranks", message, f"use kind pytorch, or add {' and '.join(lacking)}"


def _without_hosts(run: Run, launch: Launch) -> Iterator[Mismatch]:
    """mpirun in a kind that has no launcher. Unless it is given hosts, its ranks stay in the pod."""
    if launch.hosts or launch.options.keys() & {"hostfile", "machinefile", "f"} or not launch.complete:
        return
    nodes, devices, whole = run.peers, rank_devices(run), launch.number("np", "n", "c") or 0
    if nodes > 1:
        message = f"{launch.program} knows of no other pod, so each of the {nodes} trains alone"
        yield "idle-accelerators", message, "use kind mpi"
    elif 0 < devices < whole:
        message = f"{launch.program} starts {whole} ranks in a pod with {devices} accelerators"
        yield "shared-accelerators", message, f"write -np {devices}"
