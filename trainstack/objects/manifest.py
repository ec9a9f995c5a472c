"""A Kubernetes object, or a part of one, as plain data."""

from typing import Any

Manifest = dict[str, Any]

SKIP_AWAIT = {"pulumi.com/skipAwait": "true"}


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, /, **rest: Any) -> Manifest:
    """`labels` and `annotations` go into the metadata, and the other keywords beside it."""
    metadata = {"name": name, "namespace": namespace, **{key: rest.pop(key, None) for key in ("labels", "annotations")}}
    return {"apiVersion": api_version, "kind": kind, "metadata": present(metadata), **rest}


def present(fields: dict[str, Any]) -> Manifest:
    """Without the fields that are None or an empty collection, which server-side apply would refuse or fight over."""
    return {key: value for key, value in fields.items() if value is not None and value != {} and value != []}
