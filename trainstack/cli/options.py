"""The options that commands share, and finding the stack that they mean."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainstack.messages.problems import Failure

if TYPE_CHECKING:
    from trainstack.spec.stack import Stack

StackOption = Annotated[
    str | None,
    typer.Option("--stack", "-s", help="The stack. Default: $PULUMI_STACK, or the project's only stack, or dev."),
]
CwdOption = Annotated[Path, typer.Option("--cwd", "-C", help="The project's folder, or one inside it.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MarkdownOption = Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")]
GithubOutputOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also append the result to a workflow's $GITHUB_OUTPUT.")
]


def stack_name(cwd: Path, stack: str | None) -> str:
    from trainstack.spec.config import Project

    if named := stack or os.environ.get("PULUMI_STACK"):
        # Pulumi also takes organization/project/stack.
        return named.rpartition("/")[2]
    stacks = list(Project.find(cwd).stack_files())
    if len(stacks) > 1 and "dev" not in stacks:
        raise Failure("there are several stacks", f"choose one with -s: {', '.join(stacks)}")
    if len(stacks) > 1 and sys.stderr.isatty():
        # Someone may expect the one that `pulumi stack select` chose.
        print("Using stack dev. Choose another with -s.", file=sys.stderr)
    return stacks[0] if len(stacks) == 1 else "dev"


def open_stack(cwd: Path, stack: str | None) -> "Stack":
    from trainstack.spec.load import load_stack

    return load_stack(cwd, stack_name(cwd, stack))


def check_format(markdown: bool, as_json: bool) -> None:
    if markdown and as_json:
        raise typer.BadParameter("use only one of --markdown and --json")
