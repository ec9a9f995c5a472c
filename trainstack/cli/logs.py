"""`trainstack logs`."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainstack.cli.names import name_argument
from trainstack.cli.options import CwdOption, StackOption, stack_name
from trainstack.messages.problems import Failure

if TYPE_CHECKING:
    from trainstack.runs.endings import Ending
    from trainstack.runs.observed import Observed, ObservedRun
    from trainstack.status.logs import Source
    from trainstack.status.report import Standing
    from trainstack.status.watch import Watch

_MOST_FOLLOWED = 64


def logs(
    job: Annotated[str, name_argument("A job, or one run.")],
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the run ends, across retries.")
    ] = False,
    rank: Annotated[
        int | None, typer.Option(min=0, help="One pod, counted from 0. Default: all; for MPI, the launcher.")
    ] = None,
    container: Annotated[
        str | None, typer.Option("--container", "-c", help="An init step or sidecar. Default: the current step.")
    ] = None,
    tail: Annotated[int | None, typer.Option(min=0, help="Print only this many of each pod's last lines.")] = None,
    previous: Annotated[
        bool,
        typer.Option(
            "--previous", "-p", help="Print the saved last lines of each attempt, even if the pods still exist."
        ),
    ] = False,
    stack: StackOption = None,
    cwd: CwdOption = Path(),
) -> None:
    """Print a run's output. With several pods, each line starts with its pod.

    Once the pods are gone, it prints the saved last lines of each failed attempt and of the final attempt.

    Example: trainstack logs bart-squad -f --rank 0
    """
    from trainstack.cluster.client import Ref, Rejected, Unreachable
    from trainstack.status.logs import Position, is_running, sources
    from trainstack.status.report import named, standings
    from trainstack.status.watch import Watch, tolerant_plan

    if previous and follow:
        raise typer.BadParameter("use only one of --previous and --follow")
    plan = tolerant_plan(cwd, stack_name(cwd, stack))
    watch, pods = Watch(plan, job), Ref("v1", "Pod", plan.site.namespace)
    readers: dict[Source, threading.Thread] = {}
    positions: dict[Source, Position] = {}
    failures: dict[Source, Failure] = {}
    closed = threading.Event()

    def read(source: "Source", prefix: str) -> None:
        position = positions.setdefault(source, Position())
        query = {"container": source.container, "timestamps": "true"} | ({"follow": "true"} if follow else {})
        query |= {"sinceTime": position.second} if position.second else {} if tail is None else {"tailLines": str(tail)}
        try:
            for line in position.unseen(watch.kube.lines(pods.named(source.pod, "log"), **query)):
                sys.stdout.write(f"{prefix}{line}\n")
                sys.stdout.flush()
            failures.pop(source, None)
        except Failure as failure:
            failures[source] = failure
        except BrokenPipeError:
            closed.set()

    def needs_reader(source: "Source") -> bool:
        """Whether to connect or reconnect. A stream also ends on an API server restart or a proxy's idle timeout."""
        if source not in readers or readers[source].is_alive():
            return source not in readers
        failure = failures.get(source)
        transient = isinstance(failure, Unreachable) or (isinstance(failure, Rejected) and failure.status >= 500)
        return transient if failure else source in unfinished

    said = None
    unfinished: set[Source] = set()  # those whose container was running when they were last connected to
    for observed in watch:
        runs = _runs_with_logs(named(standings(plan, observed), job))
        found = [
            source
            for each in runs
            if each.run in observed.runs
            for source in sources(observed.runs[each.run], rank, container)
        ]
        if previous:
            break
        if follow and len(found) > _MOST_FOLLOWED:
            raise Failure(f"{job} has {len(found)} pods, too many to follow", "name one run, or one pod with --rank")
        for source in filter(needs_reader, found):
            run = observed.runs[source.run]
            (unfinished.add if is_running(run, source) else unfinished.discard)(source)
            ranked = rank is None and source.rank is not None and run.completions > 1
            label = " ".join([source.run] * (len(runs) > 1) + [f"rank {source.rank}"] * ranked)
            readers[source] = threading.Thread(target=read, args=(source, label and f"[{label}] "), daemon=True)
            readers[source].start()
            if not follow:
                readers[source].join()
        simulated = failures and plan.site.platform == "local"
        if not follow or simulated or closed.is_set() or not any(each.active for each in runs):
            break
        if not found and (why := _no_output(runs[0], observed).message) != said:
            print(said := why, file=sys.stderr)
    if closed.is_set():
        # Typer ends quietly on this, as after `| head`.
        raise BrokenPipeError(32, "Broken pipe")
    for reader in readers.values():
        reader.join()
    read_pods = {source.pod for source in readers if source not in failures}
    ended = [observed.runs[it.run] for it in runs if it.run in observed.runs and (previous or not it.active)]
    kept = [_print_kept(watch, observed, run, read_pods, rank, container, tail, len(runs) > 1) for run in ended]
    if not readers and not any(kept):
        raise _no_output(runs[0], observed, previous)
    if failures:
        raise _unreadable(failures, plan.site.platform == "local")


def _unreadable(failures: dict["Source", Failure], simulated: bool) -> Failure:
    from trainstack.cluster.client import Rejected

    def cause(failure: Failure) -> str:
        # The API server fails to reach a simulated node, in words that explain nothing.
        no_node = simulated and isinstance(failure, Rejected) and failure.status >= 500
        return "the embedded cluster executes no containers" if no_node else failure.message

    return Failure(
        "\n".join(f"cannot read {it.container} of pod {it.pod}: {cause(why)}" for it, why in failures.items())
    )


def _runs_with_logs(shown: Sequence["Standing"]) -> list["Standing"]:
    """The current runs, or while those are held, the ones that are in the cluster."""
    present = [each for each in shown if each.state not in ("new", "held", "gone")]
    return [each for each in present if each.current] or present or list(shown[-1:])


def _print_kept(
    watch: "Watch",
    observed: "Observed",
    run: "ObservedRun",
    read_pods: set[str],
    rank: int | None,
    container: str | None,
    tail: int | None,
    several: bool,
) -> bool:
    """The ends of the pods that could not be read. Only the program's own lines go to stdout."""
    from trainstack.cluster.client import Rejected
    from trainstack.runs.kept_logs import RIGHTS, evident_endings, kept_logs

    try:
        every = kept_logs(watch.kube, watch.plan.site, run, observed)
    except Rejected as error:
        every = evident_endings(run, observed)
        if not read_pods:
            fix = f"\n    fix: {RIGHTS}" if error.status == 403 else ""
            _note(f"warning: cannot read the saved logs of {run.name}: {error.message}{fix}")
    shown = [it for it in every if rank in (None, it.rank) and container in (None, it.container)]
    if rank is None and (gatherer := run.record.workload_type.auxiliary_roles[-1:]):
        shown = [it for it in shown if it.failed or it.role in gatherer] or shown
    # While its pods are there, the earlier attempts are for --previous.
    if read_pods.intersection(pod["metadata"]["name"] for pod in run.pods):
        present = {pod["metadata"]["name"] for pod in run.pods}
        still_there = {it.who for it in every if it.pod in present}
        shown = [it for it in shown if it.failed and it.who not in still_there and it.pod]
    for each in shown:
        ranked = rank is None and each.rank is not None and run.completions > 1
        label = " ".join([run.name] * several + [f"rank {each.rank}"] * ranked)
        _note(f"--- {run.name}: {each.who} {each.how} at {_when(each)}; the end of its log")
        lines = each.text.splitlines()
        for line in lines if tail is None else lines[max(0, len(lines) - tail) :]:
            print(f"[{label}] {line}" if label else line)
    first = next((each for each in every if each.failed), None)
    if first and (shown or run.outcome == "failed"):
        process = (
            ""
            if first.first_process is None
            else f" Its launcher reports that process {first.first_process} failed first."
        )
        of_run = f" of {run.name}" if several else ""
        _note(f"{first.who.capitalize()}{of_run} failed first: it {first.how} at {_when(first)}.{process}")
    if shown and run.record.log_directory:
        _note(f"The full logs are in {run.record.log_directory}.")
    return bool(shown)


def _when(ending: "Ending") -> str:
    return f"{ending.ended.astimezone():%Y-%m-%d %H:%M:%S}"


def _note(text: str) -> None:
    sys.stdout.flush()
    print(text, file=sys.stderr, flush=True)


def _no_output(run: "Standing", observed: "Observed", previous: bool = False) -> Failure:
    if run.active and previous:
        return Failure(f"no attempt of {run.run} is known to have ended", "leave out --previous")
    if run.active or run.state in ("new", "held"):
        why = f": {run.reason.message}" if run.reason else ""
        return Failure(
            f"{run.run} has no output yet ({run.state}{why})",
            "add -f to wait for output" if run.active else "run `pulumi up`",
        )
    files = run.run in observed.runs and observed.runs[run.run].record.log_directory
    fix = f"its output is in {run.output}" if run.output else "set `output` to save future runs' logs to a volume"
    return Failure(f"the pods of {run.run} and their logs have been deleted", f"read {files}" if files else fix)
