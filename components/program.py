"""What a Pulumi program needs of the world around it: its stack, a look at the cluster, and a way to say no."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pulumi

from trainstack.cluster.client import Unreachable
from trainstack.cluster.connect import connect
from trainstack.engine.runtime import is_offline
from trainstack.engine.state import read_state
from trainstack.messages.problems import Failure, errors
from trainstack.plan.site import Site
from trainstack.plan.stack import Plan
from trainstack.runs.deployed import confirm_names
from trainstack.runs.update import Update
from trainstack.spec.config import SECTIONS
from trainstack.spec.environment import Environment
from trainstack.spec.load import load_stack
from trainstack.spec.stack import Stack


@contextmanager
def as_run_error() -> Iterator[None]:
    """Pulumi shows a RunError as its text alone."""
    try:
        yield
    except Failure as failure:
        raise pulumi.RunError(str(failure)) from None


def current_stack(directory: Path = Path()) -> Stack:
    """The stack that Pulumi is running: its `trainstack:` config, and the folders under jobs/."""
    config = pulumi.Config("trainstack")
    sections = {name: _structure(text) for name in SECTIONS if (text := config.get(name))}
    with as_run_error():
        return load_stack(directory, pulumi.get_stack(), sections)


def current_site(environment: Environment) -> Site:
    """For using components alone."""
    return Site(pulumi.get_project(), pulumi.get_stack(), environment)


def _structure(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def look(plan: Plan) -> Update | None:
    """None where nothing is known of the cluster: under mocks, and in a preview that cannot reach it."""
    # A stack that does not load is refused for that, whether or not its cluster can be reached.
    if is_offline() or errors(plan.problems):
        return None
    deployed = read_state()
    confirm_names(deployed, plan.site)
    try:
        return Update.look(connect(plan.site), plan, deployed)
    except Unreachable as error:
        if not pulumi.runtime.is_dry_run():
            raise Failure(f"{error.message}, so nothing was changed", error.fix) from error
        pulumi.log.warn(
            f"{error.message}. This preview cannot know which runs are active, finished or gone: it shows all as new, "
            f"and may show deletions that `pulumi up` would hold back\n    fix: {error.fix}"
        )
        return None
