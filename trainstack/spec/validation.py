"""Validating against a model, with pydantic's complaints retold as problems that have a line and a fix."""

import re
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trainstack.messages.problems import MOST_REPORTED, Problem, Refused, first_of, nearest, suggest
from trainstack.spec import vocabulary
from trainstack.spec.document import KeyPath
from trainstack.spec.fields import Model
from trainstack.spec.inputs import named_input
from trainstack.spec.outputs import WHERE_ALLOWED

M = TypeVar("M", bound=Model)
# Makes an error from its code, key path, message and fix.
Reporter = Callable[[str, KeyPath, str, str], Problem]

_WHOLE = ("must be a whole number", "write one, such as 2")
_MAPPING = ("must be a mapping", "write key: value lines below it, or {key: value}")
_EXPECTED = {
    "int_parsing": _WHOLE,
    "int_parsing_size": _WHOLE,
    "int_type": _WHOLE,
    "int_from_float": _WHOLE,
    "float_parsing": ("must be a number", "write one, such as 2.5"),
    "bool_parsing": ("must be true or false", "write one of the two"),
    "bool_type": ("must be true or false", "write one of the two"),
    "tuple_type": ("must be a list", "write [first, second]"),
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "model_attributes_type": _MAPPING,
    "too_short": ("is empty", "give it at least one entry"),
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def validate(model: type[M], data: Any, report: Reporter) -> M:
    try:
        return model.model_validate(data, by_alias=True, by_name=False)
    except ValidationError as failure:
        details = failure.errors(include_url=False)
    # A misspelt key is one mistake, although it also leaves the right key missing.
    unknown = [error["loc"] for error in details if error["type"] == "extra_forbidden"][:MOST_REPORTED]
    meant = {(*loc[:-1], nearest(str(loc[-1]), _keys(model, loc[:-1]))) for loc in unknown}
    details = [error for error in details if error["type"] != "missing" or error["loc"] not in meant]
    raise Refused(dict.fromkeys(first_of(details, lambda error: _retell(model, error, data, report))))


def _retell(model: type[Model], error: ErrorDetails, data: Any, report: Reporter) -> Problem:
    kind, context, value, loc = error["type"], error.get("ctx", {}), error["input"], error["loc"]
    path = _written(loc, data)
    # Where a mapping is expected, the complaint is about its keys.
    holder = path[:-1] if kind == "extra_forbidden" else path
    if isinstance(written := reduce(getitem, holder, data), dict) and named_input(written):
        message = "cannot be an input, since preflight needs its value"
        return report("invalid-value", holder, message, f"write the value itself; {WHERE_ALLOWED}, in the stack file")
    if kind == "extra_forbidden":
        keys, key = _keys(model, loc[:-1]), str(loc[-1])
        fix = vocabulary.for_key(key, keys) or suggest(key, keys)
        if fix == "remove it":
            fix = "remove it; what has no key here is derived, or can go under patch"
        return report("unknown-key", path, "is not a known key", fix)
    if kind == "missing":
        return report("missing-key", (*path, loc[-1]), "is required", f"add {loc[-1]}: ...")
    if kind == "union_tag_not_found":
        return report("missing-key", (*path, "kind"), "is required", suggest("", _kinds(model, loc)))
    if kind == "union_tag_invalid":
        fix = suggest(context["tag"], _kinds(model, loc))
        return report("invalid-value", (*path, "kind"), f"{context['tag'][:40]!r} is not a known kind", fix)
    if kind == "invalid":
        fix = (_for_placeholder(value) if "shell" not in context["text"] else None) or context["fix"]
        return report("invalid-value", (*path, context["key"]) if context["key"] else path, context["text"], fix)
    if kind == "literal_error":
        allowed = re.findall(r"'(.*?)'", context["expected"])
        message, fix = f"{str(value)[:40]!r} is not allowed", suggest(str(value), allowed)
    elif kind == "string_type" and isinstance(value, dict | list):
        message, fix = "must be a single value", 'give just one; quote text that holds ": " or starts with { or ['
    elif kind == "string_type":
        message, fix = "is read by Pulumi as a number or boolean, which may change it", "put it in quotes"
    elif kind == "model_type" and len(keys := _keys(model, loc)) <= 10:
        message, fix = _MAPPING[0], f"write {{key: value}}, with keys from {', '.join(sorted(keys))}"
    elif (bound := next(iter(context), "")) in _BOUNDS:
        message, fix = f"{value} is out of range", f"make it {_BOUNDS[bound]} {context[bound]:,}"
    else:
        message, fix = _EXPECTED.get(kind, (error["msg"].replace("Input should", "must"), "correct it"))
        fix = (path and _EXPECTED.get(kind) == _WHOLE and vocabulary.for_value(path[-1], value)) or fix
    return report("invalid-value", path, message, _for_placeholder(value) or fix)


def _for_placeholder(value: object) -> str | None:
    whole = isinstance(value, str) and re.fullmatch(r"\S*(\$\{?[A-Za-z_]|<[A-Za-z][^<>]*>)\S*", value[:200])
    return "replace the placeholder by its value: nothing fills it in" if whole else None


def _written(loc: KeyPath, data: Any) -> KeyPath:
    """`loc` without the tags that pydantic adds for unions and shorthands, which nobody wrote."""
    path: list[str | int] = []
    for part in loc:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            data = data[part]
            path.append(part)
    return tuple(path)


def _models_in(annotation: Any) -> list[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _models_at(root: type[Model], loc: KeyPath) -> list[type[Model]]:
    """The models whose keys may stand at `loc`: several, if it is a union whose kind is not known."""
    models = [root]
    for part in loc:
        tagged = [
            model for model in models if "kind" in model.model_fields and model.model_fields["kind"].default == part
        ]
        inner = [
            found
            for model in models
            for field in model.model_fields.values()
            if field.alias == part
            for found in _models_in(field.annotation)
        ]
        models = tagged or inner or models
    return models


def _keys(root: type[Model], loc: KeyPath) -> set[str]:
    return {field.alias or name for model in _models_at(root, loc) for name, field in model.model_fields.items()}


def _kinds(root: type[Model], loc: KeyPath) -> list[str]:
    return [model.model_fields["kind"].default for model in _models_at(root, loc) if "kind" in model.model_fields]
