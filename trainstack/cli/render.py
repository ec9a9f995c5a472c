"""`trainstack render`."""

import sys
from pathlib import Path

from trainstack.cli.options import CwdOption, JsonOption, StackOption, open_stack
from trainstack.cli.output import print_json, print_problems
from trainstack.messages.problems import Refused, errors


def render(stack: StackOption = None, cwd: CwdOption = Path(), as_json: JsonOption = False) -> None:
    """Print the stack's Kubernetes objects as YAML, with secrets masked and without the operators' own.

    Example: trainstack render -s prod > prod.yaml
    """
    from trainstack.checks.preflight import preflight
    from trainstack.engine import render as renderer
    from trainstack.plan.stack import plan_stack

    loaded = open_stack(cwd, stack)
    problems = preflight(plan_stack(loaded))
    if errors(problems):
        raise Refused(problems)
    print_problems(problems, err=True)
    objects = renderer.render(loaded.directory, loaded.name)
    if as_json:
        print_json(objects)
    else:
        sys.stdout.write(renderer.to_yaml(objects))
