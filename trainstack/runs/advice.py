"""How to train again after a run has ended. Every edit makes a new directory, so what keeps the checkpoints leads."""

from trainstack.plan.stack import Plan
from trainstack.runs.record import Record, owner_of


def training_again(record: Record, plan: Plan) -> str:
    job = plan.stack.jobs.get(record.job)
    raised = f"set `run: {job.spec.run + 1}`" if job else "raise `run`"
    # A run that nobody saw may have started all the same.
    never_started = record.outcome in ("stopped", "withdrawn") and not record.started
    if not record.directory or never_started or record.outcome == "succeeded":
        return f"to train again, {raised}" + (", which repeats the whole sweep" if record.point else "")
    owner, keeping = owner_of(record.directory), "to go on from its checkpoints"
    if record.point:
        return (
            f"{keeping}, give its values a job of their own with `resume: {owner}`; "
            "raising `run` starts the whole sweep from zero"
        )
    if job and job.spec.resume == owner:
        return f"{keeping}, keep `resume` and {raised}"
    return f"{keeping}, set `resume: {owner}`; without that, an edit or a higher `run` starts from zero"
