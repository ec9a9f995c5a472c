"""Giving a spec the values of its inputs.

The program waits for them, so that preflight and the guards see the same values as if they were written out. A value
that is secret, or unknown in a preview, stays out of the spec: a marked stand-in takes its place until `declare`.
"""

import inspect
import os
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import pulumi
from pydantic import ValidationError

from trainstack.engine.runtime import Settled, is_offline, is_rendering, settle
from trainstack.messages.problems import Problem, Refused, suggest
from trainstack.spec.document import KeyPath, show_path
from trainstack.spec.inputs import Input, Origin, filled, inputs_in
from trainstack.spec.stack import Stack
from trainstack.spec.validation import Reporter

from .program import as_run_error

T = TypeVar("T")

Inputs = Mapping[str, Any]

# The mark is random, so that nothing in a user's text is taken for a stand-in.
_STAND_IN = re.compile(r"(\{input: [^{}]+ #[0-9a-f]{16,}\})")
_WITHHELD: dict[str, pulumi.Output[str]] = {}
_UNKNOWN: set[str] = set()


@dataclass
class Bound(Generic[T]):
    spec: T
    # To depend on as a whole. An object that had an Output as a property could be deleted along with its source.
    sources: list[pulumi.Resource] = field(default_factory=list)
    public: dict[str, Any] = field(default_factory=dict)  # the values that are known and not secret, by name


def bind_stack(stack: Stack, inputs: Inputs) -> Bound[Stack]:
    # A team's pools are its platform's, and so are their inputs.
    theirs = {"pools": stack.environment.pools} if stack.environment.uses else {}
    own = stack.environment.model_copy(update={"pools": {}}) if theirs else stack.environment
    used = {each.origin.name for _, each in inputs_in(own) if each.origin.output is None}
    unused = [
        _at_call("unused-input", ("inputs", name), f"stack {stack.name} has no {{input: {name}}}", fix)
        for name in sorted(inputs.keys() - used)
        if (fix := suggest(name, used - inputs.keys(), f"remove it, or use it in {stack.document.file}"))
    ]
    bound = _bind(own, inputs, partial(stack.problem, "error"), unused)
    return Bound(replace(stack, environment=bound.spec.model_copy(update=theirs)), bound.sources, bound.public)


def bind_alone(name: str, spec: T, opts: pulumi.ResourceOptions | None) -> tuple[T, pulumi.ResourceOptions | None]:
    """For a component that may be alone in a program: its spec with the Outputs' values, and options to match."""
    with as_run_error():
        bound = _bind(spec, {}, _at_call, [], (name,))
    needs = pulumi.ResourceOptions(depends_on=bound.sources)
    return bound.spec, pulumi.ResourceOptions.merge(opts, needs) if bound.sources else opts


def with_outputs(value: Any) -> Any:
    """A manifest in which each text that holds a stand-in is an Output."""
    if not _WITHHELD:
        return value
    if isinstance(value, dict):
        return {key: with_outputs(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_outputs(item) for item in value]
    if isinstance(value, str) and _STAND_IN.search(value):
        return pulumi.Output.concat(*(_WITHHELD.get(part, part) for part in _STAND_IN.split(value)))
    return value


def has_unknowns(value: object) -> bool:
    return any(stand_in in str(value) for stand_in in _UNKNOWN)


def _bind(spec: T, inputs: Inputs, report: Reporter, problems: list[Problem], at: KeyPath = ()) -> Bound[T]:
    wanted = [(path, each.origin) for path, each in inputs_in(spec, at) if not each.origin.bound]
    for path, origin in wanted:
        if origin.output is None and origin.name not in inputs:
            fix = suggest(origin.name, inputs, f'pass inputs={{"{origin.name}": ...}} to TrainingStack')
            problems.append(report("missing-input", path, f"the program gives no input {origin.name}", fix))
    if problems:
        raise Refused(problems)

    # An Output that is given in place is named for where it first stands.
    names: dict[int, str] = {}
    uses: dict[str, list[tuple[KeyPath, Origin]]] = {}
    for path, origin in wanted:
        name = origin.name if origin.output is None else names.setdefault(id(origin.output), show_path(path))
        uses.setdefault(name, []).append((path, origin))
    bound, values = Bound(spec), dict[Origin, Any]()
    for name, places in uses.items():
        direct = places[0][1].output
        output = pulumi.Output.from_input(inputs[name] if direct is None else direct)
        values |= _values(name, output, places, bound, lambda *said: problems.append(report("invalid-value", *said)))
    if problems:
        raise Refused(problems)
    return replace(bound, spec=filled(spec, values))


def _values(
    name: str,
    output: pulumi.Output[Any],
    places: list[tuple[KeyPath, Origin]],
    bound: Bound[Any],
    refuse: Callable[[KeyPath, str, str], None],
) -> dict[Origin, Any]:
    """What takes one input's place, wherever it stands."""
    # `render` shows it by its name, since all that mocks give is made up. So do other mocks, if they give nothing.
    settled = Settled(None, False, False, set()) if is_rendering() else settle(output)
    if is_offline() and settled.value is None:
        return {origin: Input.of(replace(origin, name=name, bound=True)) for _, origin in places}
    bound.sources += settled.resources
    secret, mark = settled.secret or any(origin.slot.secret for _, origin in places), secrets.token_hex(8)

    def withheld(origin: Origin, value: str | None, index: int = 0) -> Input:
        stand_in = Input.of(replace(origin, name=name, bound=True, hidden=value), f" #{mark}{index}")
        _WITHHELD[stand_in] = output.apply(str) if value is None else pulumi.Output.secret(value)
        if value is None:
            _UNKNOWN.add(stand_in)
        return stand_in

    if not settled.known and pulumi.runtime.is_dry_run():
        where = ", ".join(show_path(path) for path, _ in places)
        pulumi.log.warn(
            f"input {name} is not known until the update, so this preview has not checked {where}. "
            "`pulumi up` will, and refuses a value that it would refuse in the file"
        )
        return {origin: withheld(origin, None) for _, origin in places}

    values: dict[Origin, Any] = {}
    for path, origin in places:
        try:
            value = _validated(settled.value, origin, secret)
        except ValueError as error:
            refuse(path, f"input {name} {error.args[0]}", error.args[1])
            continue
        if not secret:
            values[origin] = bound.public[name] = value
        elif origin.slot.is_list:
            values[origin] = tuple(withheld(origin, item, index) for index, item in enumerate(value))
        else:
            values[origin] = withheld(origin, value)
    return values


def _validated(value: object, origin: Origin, secret: bool) -> Any:
    """Raises a ValueError of what is wrong and the fix, neither of which quotes a secret."""
    if value is None:
        fix = "fix the error above, if there is one, or include what it comes from in --target"
        raise ValueError("has no value", fix)
    is_list = origin.slot.is_list
    items = value if is_list and isinstance(value, list | tuple) else [value]
    if is_list != (items is value) or not all(isinstance(item, str) for item in items):
        fix = "give a list, or write [{input: NAME}] for one item" if is_list else "turn it into text with .apply()"
        raise ValueError(f"is not {'a list of texts' if is_list else 'text'}", fix)
    try:
        return value if origin.slot.secret else origin.slot.validate(value)
    except ValidationError as failure:
        said = failure.errors()[0].get("ctx", {})
        cause = "" if secret else f": {said.get('text')}"
        raise ValueError(f"has the wrong form{cause}", said.get("fix", "correct it")) from None


def _at_call(code: str, path: KeyPath, message: str, fix: str) -> Problem:
    """A problem at the line of the program that is making the component."""
    frame = next(each for each in inspect.stack(0) if Path(__file__).parent not in Path(each.filename).parents)
    return Problem("error", code, os.path.relpath(frame.filename), frame.lineno, show_path(path), message, fix)
