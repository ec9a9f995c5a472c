"""`trainstack stacks`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainstack.cli.options import CwdOption, GithubOutputOption, JsonOption
from trainstack.cli.output import print_json, print_table, write_outputs
from trainstack.messages.problems import Failure

if TYPE_CHECKING:
    from trainstack.spec.config import Project


_STACK_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]*")
_OF_ONE_STACK = re.compile(r"Pulumi\.([^/]+)\.ya?ml|jobs/([^/]+)/.*", re.DOTALL)
_OF_NO_STACK = re.compile(r"(docs|tests|schemas|\.vscode)/.*|.*\.md", re.DOTALL)


def stacks(
    changed_since: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Only those that the changes since then can affect.")
    ] = None,
    as_json: JsonOption = False,
    github_output: GithubOutputOption = None,
    cwd: CwdOption = Path(),
) -> None:
    """List the project's stacks.

    Example: trainstack stacks --changed-since origin/main
    """
    from trainstack.project import git
    from trainstack.spec.config import Project

    project = Project.find(cwd)
    clusters = {name: _cluster(project, name) for name in project.stack_files() if _STACK_NAME.fullmatch(name)}
    affected = list(clusters)
    if changed_since:
        changed = git.changed_since(project.directory, git.commit_of(project.directory, changed_since))
        affected = [name for name in clusters if any(_affects(path, name) for path in changed)]
    result = {
        "stacks": affected,
        "unaffected": [name for name in clusters if name not in affected],
        "remote": [name for name in affected if clusters[name].get("platform") != "local"],
        "contexts": {name: clusters[name].get("context") for name in affected},
    }
    write_outputs(github_output, result)
    if as_json:
        print_json(result)
    else:
        rows = [(name, *(str(clusters[name].get(key, "-")) for key in ("platform", "context"))) for name in affected]
        print_table(("STACK", "PLATFORM", "CONTEXT"), rows)


def _affects(path: str, stack: str) -> bool:
    if _OF_NO_STACK.fullmatch(path):
        return False
    # The program, its requirements and whatever else is unknown may change any stack.
    own = _OF_ONE_STACK.fullmatch(path)
    return own is None or stack in own.groups()


def _cluster(project: "Project", stack: str) -> dict[str, Any]:
    """A stack that does not load is listed all the same, so that the workflow which checks it says why."""
    try:
        cluster = project.config(stack).sections().get("cluster")
    except Failure:
        return {}
    return cluster if isinstance(cluster, dict) else {}
