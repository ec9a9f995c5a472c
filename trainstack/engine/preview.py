"""Asking Pulumi, through its Automation API, what an update or a refresh would do. Neither changes anything."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pulumi import automation

from trainstack.messages.problems import Failure

_COLOUR = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")
# Pulumi reports a replacement as `replace` and also as these two steps.
_REPLACEMENT_STEPS = ("create-replacement", "delete-replaced")


@dataclass(frozen=True)
class Step:
    op: str
    urn: str
    parent: str
    custom: bool  # false for a component
    old: dict[str, Any] | None  # its inputs; a component's outputs
    new: dict[str, Any] | None
    retained: bool
    paths: tuple[str, ...] = ()  # the changed properties, including masked ones

    @property
    def name(self) -> str:
        return name_in(self.urn)

    @property
    def type(self) -> str:
        return type_in(self.urn)

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2]


def name_in(urn: str) -> str:
    return urn.split("::", 3)[-1]


def type_in(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2] if urn else ""


class _Workspace(automation.LocalWorkspace):
    def select_stack(self, stack_name: str) -> None:
        """Disabled, or the user's next `pulumi up` would go to this stack. Every command passes --stack."""


def preview_steps(directory: Path, stack: str, *, refresh: bool = False) -> list[Step]:
    """One for each resource, changed or not. With `refresh`, `new` is what the cluster has."""
    if not shutil.which("pulumi"):
        fix = 'install it, or run `eval "$(trainstack local env)"`; `trainstack diff --against REF` needs only git'
        raise Failure("pulumi is not on PATH", fix)
    events: list[automation.EngineEvent] = []
    env = {"PULUMI_PYTHON_CMD": sys.executable, "PULUMI_SKIP_UPDATE_CHECK": "true"}
    try:
        target = automation.Stack.select(stack, _Workspace(work_dir=str(directory), env_vars=env))
        if refresh:
            target.preview_refresh(on_event=events.append, color="never", show_secrets=False)
        else:
            target.preview(on_event=events.append, color="never")
    except automation.StackNotFoundError as error:
        fix = f"check `pulumi whoami -v`, or create it with `pulumi stack init {stack}`"
        raise Failure(f"Pulumi's backend has no stack {stack}", fix) from error
    except automation.CommandError as error:
        raise Failure(f"Pulumi's preview failed: {_reason(events, error)}") from error
    reports = (event.res_outputs_event if refresh else event.resource_pre_event for event in events)
    found = (_step(report.metadata) for report in reports if report)
    return [step for step in found if step.op not in _REPLACEMENT_STEPS]


def _step(metadata: automation.StepEventMetadata) -> Step:
    state = metadata.new or metadata.old
    assert state is not None
    old, new = (
        None if side is None else _public(side.inputs if side.custom else side.outputs)
        for side in (metadata.old, metadata.new)
    )
    retained = bool(metadata.old and metadata.old.retain_on_delete)
    paths = tuple(metadata.detailed_diff or ())
    return Step(metadata.op.value, metadata.urn, state.parent, bool(state.custom), old, new, retained, paths)


def _public(properties: Any) -> dict[str, Any]:
    return {key: value for key, value in (properties or {}).items() if not key.startswith("__")}


def _reason(events: list[automation.EngineEvent], error: automation.CommandError) -> str:
    """The error diagnostics, or else stderr. Never stdout, which may show secret values."""
    diagnostics = (event.diagnostic_event for event in events if event.diagnostic_event)
    said = [_COLOUR.sub("", found.message).strip() for found in diagnostics if found.severity == "error"]
    lines = [text for text in dict.fromkeys(said) if text != "preview failed"]
    return "\n".join(lines) or str(error).rpartition("stderr: ")[2].strip().removeprefix("error: ")
