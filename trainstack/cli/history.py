"""`trainstack history`, `cost` and `compare`."""

import csv
import heapq
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainstack.cli.names import name_argument
from trainstack.cli.options import CwdOption, JsonOption, StackOption, stack_name
from trainstack.cli.output import print_json, print_table
from trainstack.messages.problems import Failure
from trainstack.messages.wording import counted, dollars
from trainstack.spec.quantities import show_seconds, to_seconds

if TYPE_CHECKING:
    from trainstack.plan.stack import Plan
    from trainstack.runs.observed import ObservedRun
    from trainstack.status.compare import Difference
    from trainstack.status.cost import Sum
    from trainstack.status.history import History, PastRun, Period
    from trainstack.status.watch import Watch

_PRICES = "These are list prices in US dollars, for each run's share of its nodes. They are not a bill."
_UNSEEN = "<= marks an upper bound: time when a run's state was not observed is charged in full."
_IN_A_TABLE = 50
_EPOCH = datetime.fromtimestamp(0, UTC)
# A spreadsheet would run these, or turn them into a number, a date or a boolean.
_NOT_READ_AS_TEXT = re.compile(
    r"\s*[-=+@\uff1d\uff0b\uff0d\uff20].*|[\t\r\n].*|[\d.,:/ -]+(e[-+]?\d+)?%?|true|false"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[- ]?\d{1,4}",
    re.IGNORECASE | re.DOTALL,
)
_HISTORY_FIELDS = [
    "stack",
    "job",
    "run",
    "state",
    "matrix",
    "one_off",
    "user",
    "commit",
    "uncommitted",
    "source_commit",
    "queue",
    "pool",
    "nodes",
    "accelerators",
    "submitted",
    "started",
    "ended",
    "cause",
    "hourly_cost",
]
_USAGE_FIELDS = ("hours", "unseenHours", "acceleratorHours", "cost")

Since = Annotated[
    str | None, typer.Option(metavar="D", help="A duration such as 30d, or a date or time such as 2026-11-01.")
]
Until = Annotated[
    str | None, typer.Option(metavar="D", help="The end of the period (exclusive), written like --since. Default: now.")
]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


class By(StrEnum):
    queue = "queue"
    job = "job"
    pool = "pool"
    user = "user"
    stack = "stack"


def history(
    job: Annotated[str | None, name_argument("A job, or one run. Default: all.")] = None,
    since: Since = None,
    until: Until = None,
    queue: Annotated[str | None, typer.Option(help="Only this queue's runs.")] = None,
    pool: Annotated[str | None, typer.Option(help="Only this pool's runs.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's runs.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"Show only this many of the latest runs. Default: {_IN_A_TABLE} in a table, otherwise all."
        ),
    ] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    stack: StackOption = None,
    cwd: CwdOption = Path(),
) -> None:
    """List past and active runs: when, by whom, from which commit, how they ended and what they cost.

    Example: trainstack history bart-squad --since 30d
    """
    from trainstack.messages.names import unknown_name

    period = _period(since, until, as_json, as_csv)
    watch, records = _records(cwd, stack)
    now, wanted = records.observed.now, {"queue": queue, "pool": pool, "user": user}
    jobs, runs = {run.job.name for run in watch.plan.runs}, {run.name for run in watch.plan.runs}
    matching = 0

    def chosen() -> Iterator["PastRun"]:
        nonlocal matching
        for run in records:
            jobs.add(run.job)
            runs.add(run.run)
            is_wanted = all(value in (None, getattr(run, key)) for key, value in wanted.items())
            if is_wanted and job in (None, run.job, run.run) and run.touches(period):
                matching += 1
                yield run

    most = limit or (sys.maxsize if as_json or as_csv else _IN_A_TABLE)
    shown = heapq.nlargest(most, chosen(), key=lambda run: (run.submitted or _EPOCH, run.run))[::-1]
    if job is not None and job not in jobs | runs:
        raise unknown_name(job, jobs, runs)
    if as_json:
        _print_runs_as_json((_run_data(run, now) for run in shown), records.left_out)
    elif as_csv:
        _print_csv((*map(_camel, _HISTORY_FIELDS), *_USAGE_FIELDS), (_run_data(run, now) for run in shown))
    elif not shown:
        print(
            "No runs have been recorded." if not any((job, *period, *wanted.values())) else "No recorded run matches."
        )
    else:
        teams = any(run.stack != watch.plan.site.id for run in shown)
        header = ("STACK", "RUN", "STATE", "SUBMITTED", "USER", "COMMIT", "TIME", "GPU-HOURS", "COST")
        rows = [_run_row(run, now)[not teams :] for run in shown]
        print_table(header[not teams :], rows)
        print()
        if matching > len(shown):
            print(f"These are the latest {len(shown):,} of {matching:,} runs; --limit shows more.")
        print(_PRICES, *[_UNSEEN] * any(row[-2].startswith("<=") for row in rows), sep="\n")
    _require_whole(records)


def cost(
    since: Since = None,
    until: Until = None,
    by: Annotated[By, typer.Option(help="How to group the totals.")] = By.job,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    stack: StackOption = None,
    cwd: CwdOption = Path(),
) -> None:
    """Add up accelerator hours and money, at list prices. Time spent queued, held or preempted is not charged.

    Example: trainstack cost --since 30d --by queue
    """
    from trainstack.status.cost import costs

    period = _period(since, until, as_json, as_csv)
    watch, records = _records(cwd, stack)
    groups, total = costs(records, by.value, period, records.observed.now, watch.plan.site.id)
    if as_json:
        times = {"since": _data(period.since), "until": _data(period.until or records.observed.now)}
        sums = {"groups": list(map(_sum_data, groups)), "total": _sum_data(total)}
        print_json({"by": by.value, **times, "prices": "list", "currency": "USD", **sums, "leftOut": records.left_out})
    elif as_csv:
        _print_csv(list(_sum_data(total)), map(_sum_data, groups))
    elif not groups:
        print("No run has used any hardware" + (" in that period." if any(period) else "."))
    else:
        rows = [_sum_row(each, _printable(each.name or "(none)")) for each in groups]
        print_table((by.value.upper(), "RUNS", "GPU-HOURS", "COST", ""), [*rows, _sum_row(total, "TOTAL")])
        print(f"\n{_PRICES}")
        if total.unseen_cost or total.unseen_accelerator_hours:
            print(
                f"{_UNSEEN} That is {total.unseen_accelerator_hours:,.1f} GPU-hours and {dollars(total.unseen_cost)}."
            )
        if total.unpriced_runs:
            print("Set `price` on a pool to get costs for its future runs.")
    _require_whole(records)


def compare(
    first: Annotated[str, name_argument("A run, or a job that has only one run.", "RUN")],
    second: Annotated[str, name_argument("The run to compare it with.", "RUN")],
    as_json: JsonOption = False,
    stack: StackOption = None,
    cwd: CwdOption = Path(),
) -> None:
    """Show the keys, files, commit, hardware, time, cost and outcome in which two runs differ.

    Example: trainstack compare bart-squad-1f0c3b7a bart-squad-9d2e44c1
    """
    from trainstack.status.compare import differences
    from trainstack.status.watch import tolerant_plan

    plan = tolerant_plan(cwd, stack_name(cwd, stack))
    one, other = (_recorded_run(plan, name) for name in (first, second))
    found = differences(one, other, datetime.now(UTC))
    if as_json:
        listed = [{key: _data(value) for key, value in each._asdict().items()} for each in found]
        print_json({"runs": [one.name, other.name], "prices": "list", "differences": listed})
    elif not found:
        print(f"Nothing differs between {one.name} and {other.name}.")
    else:
        print_table(("", "", one.name, other.name), [_difference_row(each) for each in found])
        if any(each.section == "keys" and "[hidden]" in f"{each.first}{each.second}" for each in found):
            print("\nA value shown as [hidden] differs, but is not printed because it could be a secret.")
        if any(each.section == "cost" for each in found):
            print(f"\n{_PRICES}")


def _recorded_run(plan: "Plan", name: str) -> "ObservedRun":
    from trainstack.messages.names import unknown_name
    from trainstack.status.history import History
    from trainstack.status.report import one_named, standings
    from trainstack.status.watch import Watch

    watch = Watch(plan, name)
    found = standings(plan, observed := watch.look())
    if not any(name in (each.job, each.run) for each in found):
        past = [(run.job, run.run) for run in History(watch.kube, plan.site, observed) if run.stack == plan.site.id]
        known = [*past, *((each.job, each.run) for each in found)]
        raise unknown_name(name, (job for job, _ in known), (run for _, run in known))
    run = one_named(found, name).run
    if run not in observed.runs:
        raise Failure(f"{run} has not been submitted, so it has no record", "`trainstack diff` shows what it changes")
    return observed.runs[run]


def _records(cwd: Path, stack: str | None) -> tuple["Watch", "History"]:
    from trainstack.messages.problems import errors
    from trainstack.status.history import History
    from trainstack.status.watch import Watch, tolerant_plan

    watch = Watch(plan := tolerant_plan(cwd, stack_name(cwd, stack)))
    if mistakes := [each for each in errors(plan.problems) if not each.file.startswith("jobs/")]:
        print(f"warning: {mistakes[0].file} has errors, so teams' runs may be missing here", file=sys.stderr)
    return watch, History(watch.kube, plan.site, watch.look())


def _require_whole(records: "History") -> None:
    if records.left_out:
        more = f" (and {len(records.left_out) - 1:,} more)" if len(records.left_out) > 1 else ""
        fix = "restore the record, or ask for permission to list configmaps, jobs and pods in that namespace"
        raise Failure(f"the report is incomplete, because this could not be read: {records.left_out[0]}{more}", fix)


def _period(since: str | None, until: str | None, as_json: bool, as_csv: bool) -> "Period":
    from trainstack.status.history import Period

    if as_json and as_csv:
        raise typer.BadParameter("use only one of --json and --csv")
    now = datetime.now(UTC).replace(microsecond=0)
    period = Period(_moment(since, "--since", now), _moment(until, "--until", now))
    if period.since and period.since > (period.until or now):
        raise typer.BadParameter(f"{since} is after {until or 'now'}", param_hint="--since")
    return period


def _moment(text: str | None, option: str, now: datetime) -> datetime | None:
    """A date or time without a zone is local. A bare number could be a year, days or seconds."""
    if text is None:
        return None
    word = text.strip()
    with suppress(ValueError, OverflowError, OSError):
        if not word.isdigit():
            if (seconds := to_seconds(word.lower() if "M" not in word else "")) is not None:
                return now - timedelta(seconds=seconds)
            return datetime.fromisoformat(f"{word}-01" if re.fullmatch(r"\d{4}-\d\d", word) else word).astimezone()
    examples = "a duration such as 30d or 12h, or a date such as 2026-11, 2026-11-01 or 2026-11-01T09:00Z"
    raise typer.BadParameter(f"{text!r} is not {examples}", param_hint=option)


def _run_data(run: "PastRun", now: datetime) -> dict[str, Any]:
    used = run.usage(now)
    amounts = (used.hours, used.unseen, used.hours * run.accelerators, run.priced(used.hours)) if used else [None] * 4
    fields = {_camel(name): getattr(run, name) for name in _HISTORY_FIELDS}
    return fields | dict(zip(_USAGE_FIELDS, map(_data, amounts), strict=True))


def _run_row(run: "PastRun", now: datetime) -> list[str]:
    used, commit = run.usage(now), run.source_commit or run.commit
    at_most = "<=" if used and used.unseen else ""
    cells = (
        run.stack,
        run.run + "".join(f" {name}={value}" for name, value in run.matrix.items()) + " (one-off)" * run.one_off,
        run.state,
        _local(run.submitted) if run.submitted else "-",
        run.user or "-",
        commit[:8] + "+" * bool(run.uncommitted) if commit else "-",
        at_most + show_seconds(used.hours * 3600) if used else "unknown",
        f"{at_most}{used.hours * run.accelerators:,.1f}" if used else "unknown",
        at_most + dollars(run.priced(used.hours)) if used and run.hourly_cost is not None else "unknown",
    )
    return list(map(_printable, cells))


def _sum_data(each: "Sum") -> dict[str, Any]:
    return {_camel(name): _data(value) for name, value in asdict(each).items()}


def _sum_row(each: "Sum", name: str) -> tuple[str, ...]:
    unpriced = (
        f"{counted(each.unpriced_runs, 'run')} of unknown price ({each.unpriced_accelerator_hours:,.1f} GPU-hours)"
    )
    apart = [unpriced] * bool(each.unpriced_runs)
    apart += [f"{counted(each.untimed_runs, 'run')} of unknown length"] * bool(each.untimed_runs)
    return (
        name,
        f"{each.runs:,}",
        "<=" * bool(each.unseen_accelerator_hours) + f"{each.accelerator_hours:,.1f}",
        "<=" * bool(each.unseen_cost) + dollars(each.cost),
        f"not included in the cost: {', '.join(apart)}" if apart else "",
    )


def _difference_row(each: "Difference") -> list[str]:
    def cell(value: Any) -> str:
        if each.section == "cost":
            return dollars(value)
        if value is None:
            return {"keys": "unset", "files": "absent"}.get(each.section, "-")
        if isinstance(value, datetime):
            return _local(value, "%Y-%m-%d %H:%M:%S")
        if each.section == "time":
            return show_seconds(value * 3600)
        if each.section == "files" or each.name.endswith("commit"):
            return str(value)[:12]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return list(map(_printable, (each.section, each.name, cell(each.first), cell(each.second))))


def _print_runs_as_json(runs: Iterable[dict[str, Any]], left_out: list[str]) -> None:
    """A run to a line, so that no copy of a long history is built."""
    print(f'{{"prices": "list", "currency": "USD", "leftOut": {json.dumps(left_out)}, "runs": [', end="")
    for index, run in enumerate(runs):
        print("," * bool(index), "\n  ", json.dumps(run, default=_data), sep="", end="")
    print("\n]}")


def _print_csv(header: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, dict):
            value = " ".join(f"{name}={item}" for name, item in value.items())
        return f"'{value}" if isinstance(value, str) and _NOT_READ_AS_TEXT.fullmatch(value) else _data(value)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(header)
    writer.writerows([cell(row[name]) for name in header] for row in rows)
    print(_PRICES, file=sys.stderr)


def _data(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.replace(microsecond=0).isoformat()
    return round(value, 4) if isinstance(value, float) else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _local(time: datetime, form: str = "%Y-%m-%d %H:%M") -> str:
    return time.astimezone().strftime(form)


def _printable(text: str) -> str:
    """A record's text must not be able to steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
