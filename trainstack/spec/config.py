"""Pulumi's own files: the project, its stacks, and a stack's config as the program would be given it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainstack.messages.problems import Failure, Problem, nearest, suggest
from trainstack.spec.document import Document, KeyPath
from trainstack.spec.environment import Environment
from trainstack.spec.scalars import as_pulumi_reads
from trainstack.spec.stack import in_config

SECTIONS = tuple(field.alias or name for name, field in Environment.model_fields.items())
# The key by which Pulumi marks a secret, on the wire and in its events.
SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d"


@dataclass(frozen=True)
class Project:
    directory: Path
    name: str
    defaults: dict[str, Any]  # Pulumi.yaml's own config

    @classmethod
    def find(cls, start: Path) -> "Project":
        """The project in `start` or above it, as Pulumi finds it."""
        if not start.is_dir():
            raise Failure(f"{start} is not a directory", "give -C the folder that holds Pulumi.yaml")
        for directory in (start.resolve(), *start.resolve().parents):
            for file in ("Pulumi.yaml", "Pulumi.yml"):
                if (directory / file).is_file():
                    return cls._read(directory, Document.read(directory / file, file))
        raise Failure(f"no Pulumi.yaml in {start.resolve()} or above it", "start a project with `trainstack init DIR`")

    @classmethod
    def _read(cls, directory: Path, document: Document) -> "Project":
        data = document.parse(as_pulumi_reads)
        if not isinstance(data.get("name"), str):
            raise document.refuse(1, "has no name", "add name: my-project", "missing-key")
        defaults = {
            key: entry.get("value", entry.get("default")) if isinstance(entry, dict) else entry
            for key, entry in _config_of(document, data).items()
        }
        return cls(directory, data["name"], {key: value for key, value in defaults.items() if value is not None})

    def stack_files(self) -> dict[str, Path]:
        found = sorted(path for suffix in ("yaml", "yml") for path in self.directory.glob(f"Pulumi.*.{suffix}"))
        return {path.stem.removeprefix("Pulumi."): path for path in found}

    def config(self, stack: str) -> "Config":
        path = self.stack_files().get(stack)
        if path is None:
            raise Failure(f"there is no Pulumi.{stack}.yaml", suggest(stack, self.stack_files(), "create it"))
        document = Document.read(path, path.name)
        data = document.parse(as_pulumi_reads)
        written = (*self.defaults.items(), *_config_of(document, data).items())
        values = {key if ":" in key else f"{self.name}:{key}": _sorted(value) for key, value in written}
        return Config(self.name, document, values, complete="environment" not in data)


@dataclass(frozen=True)
class Config:
    project: str
    document: Document
    values: dict[str, Any]  # by namespace:key
    complete: bool  # false if Pulumi ESC adds keys that the file does not show

    def sections(self) -> dict[str, Any]:
        return {name: self.values[f"trainstack:{name}"] for name in SECTIONS if f"trainstack:{name}" in self.values}

    def ciphertexts(self) -> dict[str, str]:
        """Of the keys that were set with `--secret`."""
        values = self.values.items()
        return {key: value["secure"] for key, value in values if isinstance(value, dict) and "secure" in value}

    def mistakes(self) -> Iterator[Problem]:
        """Misspelt sections, which Pulumi would pass on unread, and secrets where they would reach the state."""
        known = [f"trainstack:{name}" for name in SECTIONS]
        for key, value in self.values.items():
            if key in known:
                for path in _secure_paths(value, ("config", key)):
                    fix = "give the secret a config key of its own, and name that in trainstack:secrets"
                    yield self.document.problem("error", "nested-secret", path, "is a secret inside a structure", fix)
            elif isinstance(value, dict) and "secure" not in value:
                namespace, name = key.split(":", 1)
                if namespace == "trainstack" or (
                    name in SECTIONS and (namespace == self.project or nearest(namespace, ["trainstack"]))
                ):
                    fix = suggest(name, SECTIONS).replace("mean ", "mean trainstack:")
                    at = ("config", key if key in self.document.text else name)
                    yield self.document.problem("error", "unknown-key", at, "is not a known key", fix)

    def unset_secrets(self, environment: Environment) -> Iterator[Problem]:
        for name, secret in environment.secrets.items():
            for key, source in secret.keys.items():
                value = self.values.get(source if ":" in source else f"{self.project}:{source}")
                if not (isinstance(value, dict) and "secure" in value) and (self.complete or value is not None):
                    # Its text is not repeated: it may be the secret itself, pasted in the wrong place.
                    state = "is not set" if value is None else "is stored in clear text"
                    yield self.document.problem(
                        "error",
                        "unset-secret",
                        in_config(("secrets", name, "keys", key)),
                        f"names a config key that {state}",
                        "run `pulumi config set --secret KEY` with the key named here",
                    )


def _config_of(document: Document, data: dict[str, Any]) -> dict[str, Any]:
    config = data.get("config", {})
    if not isinstance(config, dict):
        raise document.refuse(document.line(("config",)), "config is not a mapping", "indent its keys below it")
    return config


def _sorted(value: Any) -> Any:
    """Pulumi hands mappings to the program with their keys sorted."""
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def _secure_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, dict) and list(value) == ["secure"]:
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secure_paths(item, (*path, key))
