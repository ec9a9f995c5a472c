"""The wording of each kind of diff, laid out once for both the terminal and a comment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, get_args

from trainstack.diff.summary import JobAction, JobChange, Load, PartAction, PartChange, Summary, code
from trainstack.messages.problems import Problem, errors
from trainstack.messages.wording import counted, dollars

if TYPE_CHECKING:
    from trainstack.diff.drift import Drift

# An icon for the comment, a row's label, and the headline's verb for one and for several.
_JOB_WORDS: dict[JobAction, tuple[str, str, str, str]] = {
    "stop": ("🛑", "Stops", "stops", "stop"),
    "cancel": ("➖", "Withdrawn", "is withdrawn before starting", "are withdrawn before starting"),  # noqa: RUF001
    "start": ("🟢", "Starts from scratch", "starts", "start"),
    "resume": ("🔵", "Resumes", "resumes", "resume"),
    "hold": ("⏳", "Held", "is held", "are held"),
    "spare": ("⏳", "Keeps running", "is left to finish", "are left to finish"),
    "remove": ("🧹", "Removed", "is removed", "are removed"),
}
_PART_WORDS: dict[PartAction, tuple[str, str]] = {
    "delete": ("🔻", "Deleted"),
    "replace": ("🔁", "Replaced"),
    "release": ("📦", "Kept, no longer managed"),
    "update": ("🔧", "Changed"),
    "create": ("🆕", "Added"),
}


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]  # each an icon, then a cell for each heading


@dataclass(frozen=True)
class Report:
    """Its parts in the order in which they are shown."""

    headline: str
    failure: str = ""
    dangers: Sequence[str] = ()
    problems: Sequence[Problem] = ()  # errors stand at the top, and warnings below the tables
    totals: str = ""
    tables: list[Table] = field(default_factory=list)
    footer: str = ""
    raw: str = ""


def of_summary(summary: Summary) -> Report:
    jobs = sorted(summary.jobs, key=lambda job: get_args(JobAction).index(job.action))
    parts = sorted(summary.parts, key=lambda part: get_args(PartAction).index(part.action))
    tables = [
        Table(("", "Job", "Why", "Hardware", "Per hour"), [_job_row(job, summary.live) for job in jobs]),
        Table(
            ("", "Platform", "Details"), [(*_PART_WORDS[part.action], part_title(part), part.detail) for part in parts]
        ),
    ]
    footer = summary.basis and f"{summary.basis}."
    if summary.live and any(job.action in ("hold", "spare") for job in jobs):
        when = "automatically" if summary.keeper else "at a later `pulumi up`"
        footer += f" Held runs start {when}, once their wait is over. To end a run now, use `trainstack stop RUN`."
    elif jobs and not summary.live:
        footer += " A new run may have to wait for an active run to finish. Finished runs are not repeated."
    return Report(
        f"{code(summary.stack)}: {_headline(summary)}",
        summary.failure,
        summary.dangers,
        summary.problems,
        _totals(summary),
        tables,
        footer,
        summary.raw,
    )


def _headline(summary: Summary) -> str:
    if found := errors(summary.problems):
        return f"cannot be deployed, {counted(len(found), 'error')}"
    if summary.failure:
        return "the diff failed"
    phrases: list[str] = []
    for action, (_, _, one, several) in _JOB_WORDS.items():
        if count := sum(job.load.runs for job in summary.jobs if job.action == action):
            verb = "may stop" if action == "stop" and not summary.live else one if count == 1 else several
            phrases.append(f"{f'{count:,}' if phrases else counted(count, 'run')} {verb}")
    if summary.parts:
        phrases.append(counted(len(summary.parts), "platform change"))
    return ", ".join(phrases) or ("no run is affected" if summary.raw else "no changes")


def _job_row(job: JobChange, live: bool) -> tuple[str, ...]:
    icon, label, *_ = _JOB_WORDS[job.action]
    name = code(job.job) + (f" ({len(job.runs):,}\N{NO-BREAK SPACE}runs)" if len(job.runs) > 1 else "")
    idle = job.action == "remove" and live
    label = "May stop" if job.action == "stop" and not live else label
    return icon, label, name, job.detail, *(("", "") if idle else (job.hardware, cost(job.load)))


def part_title(part: PartChange) -> str:
    # Any other kind is that of an object in the project's program.
    kind = part.kind if part.kind.replace(" ", "").isalnum() else code(part.kind)
    return f"{kind} {code(part.name)}"


def cost(load: Load) -> str:
    if load.unpriced and load.known_cost:
        return f"{dollars(load.known_cost)} + unknown"
    return dollars(load.hourly_cost)


def _totals(summary: Summary) -> str:
    before, after = summary.before, summary.after
    if before is None or after is None:
        return ""
    scope = "Active runs" if summary.live else "If all runs are active at once"
    priced = after.known_cost or not after.unpriced
    if before == after:
        price = f"{cost(after)} an hour" if priced else "price unknown"
        return f"{scope}: {counted(after.accelerators, 'accelerator')}, {price}, as before"
    delta = ""
    if before.hourly_cost is not None and after.hourly_cost is not None and before.known_cost != after.known_cost:
        difference = after.known_cost - before.known_cost
        delta = f" ({'+' if difference > 0 else '-'}{dollars(abs(difference))})"
    accelerators = f"{before.accelerators:,} → {after.accelerators:,} accelerators"
    price = f"{cost(before)} → {cost(after)} an hour{delta}" if priced else "price unknown"
    return f"{scope}: {accelerators}, {price}"


def of_drift(stack: str, found: Sequence["Drift"]) -> Report:
    words = {"missing": ("🔻", "Missing"), "changed": ("🔧", "Changed")}
    rows: list[tuple[str, ...]] = [
        (*words[drift.state], code(f"{drift.kind} {drift.name}"), drift.part and code(drift.part), drift.detail)
        for drift in found
    ]
    restore = code(f"pulumi up --refresh -s {stack}")
    fix = f"{restore} restores these objects, except those of runs. To keep a change, make it in the files."
    return Report(
        f"{code(stack)}: {counted(len(found), 'object') + ' drifted' if found else 'no drift'}",
        tables=[Table(("", "Object", "Part of", "Deployed → now"), rows)],
        footer=fix if found else "",
    )
