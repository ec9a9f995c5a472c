"""How to train again after a run has ended. Every edit makes a new directory, so what keeps the checkpoints leads."""

from trainstack.plan.stack import Plan
from trainstack.runs.record import Record, owner_of


def training_again(record: Record, plan: Plan) -> str:
    """A retry comes first, where there can be one."""
    if record.outcome not in ("failed", "stopped"):
        return with_an_edit(record, plan)
    retry = f"to retry it unchanged, run `trainstack retry {record.run} -s {plan.stack.name}`"
    if not _has_checkpoints(record):
        return f"{retry}. Or, {with_an_edit(record, plan)}"
    edit = with_an_edit(record, plan).removeprefix("to ")
    return f"{retry}, which keeps its directory. To change the job and {edit}"


def with_an_edit(record: Record, plan: Plan) -> str:
    owner, keeping = owner_of(record.directory), "to resume from its checkpoints"
    if record.one_off:
        again = f"run `trainstack run {record.job} -s {plan.stack.name}`"
        resuming = _has_checkpoints(record)
        return f"{keeping}, {again} with `--set resume={owner}`" if resuming else f"to train again, {again}"
    job = plan.stack.jobs.get(record.job)
    raised = f"set `run: {job.spec.run + 1}`" if job else "raise `run`"
    if not _has_checkpoints(record):
        return f"to train again, {raised}" + (", which repeats the whole sweep" if record.point else "")
    if record.point:
        return (
            f"{keeping}, make a separate job with this run's matrix values and `resume: {owner}`; "
            "raising `run` restarts the whole sweep from scratch"
        )
    if job and job.spec.resume == owner:
        return f"{keeping}, keep `resume` and {raised}"
    return f"{keeping}, set `resume: {owner}`. Otherwise the new run starts from scratch"


def _has_checkpoints(record: Record) -> bool:
    # A run that nobody saw may have started all the same.
    never_started = record.outcome in ("stopped", "withdrawn") and not (record.started or record.retries)
    return bool(record.directory) and not never_started and record.outcome != "succeeded"
