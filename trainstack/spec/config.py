"""Pulumi's own files: the project, its stacks, and a stack's config as the program would be given it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainstack.messages.problems import Failure, Problem, Refused, Severity, first_of, nearest, suggest
from trainstack.spec import vocabulary
from trainstack.spec.document import Document, KeyPath, show_path
from trainstack.spec.environment import Environment
from trainstack.spec.scalars import as_pulumi_reads
from trainstack.spec.stack import in_config

SECTIONS = tuple(each.alias or name for name, each in Environment.model_fields.items())
# The key by which Pulumi marks a secret, on the wire and in its events.
SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d"
_DECLARATION = {"type", "items", "description", "secret", "default", "value"}


@dataclass(frozen=True)
class StackFile(Document):
    """A problem at a config key that the stack takes from Pulumi.yaml is shown there."""

    project_file: Document = field(default_factory=lambda: Document(""))
    inherited: dict[str, KeyPath] = field(default_factory=dict, compare=False)  # where each such key's value is

    def problem(self, severity: Severity, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        if len(path) < 2 or (place := self.inherited.get(str(path[1]))) is None:
            return super().problem(severity, code, path, message, fix)
        line = self.project_file.line((*place, *path[2:]) if path[2:] else place[:2])
        return Problem(severity, code, self.project_file.file, line, show_path(path[1:]), message, fix)


@dataclass(frozen=True)
class Project:
    directory: Path
    name: str
    document: Document
    defaults: dict[str, tuple[KeyPath, Any]]  # Pulumi.yaml's own config: the place and value of each key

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
        defaults: dict[str, tuple[KeyPath, Any]] = {}
        for key, entry in _config_of(document, data).items():
            if not isinstance(entry, dict):
                defaults[key] = ("config", key), entry
            elif holder := next((name for name in ("value", "default") if name in entry), None):
                defaults[key] = ("config", key, holder), entry[holder]
            elif entry.keys() - _DECLARATION:
                message, fix = "is a bare mapping, which Pulumi refuses in this file", "indent it below a line value:"
                raise Refused([document.problem("error", "invalid-value", ("config", key), message, fix)])
        return cls(directory, data["name"], document, defaults)

    def stack_files(self) -> dict[str, Path]:
        found = sorted(path for suffix in ("yaml", "yml") for path in self.directory.glob(f"Pulumi.*.{suffix}"))
        return {path.stem.removeprefix("Pulumi."): path for path in found}

    def config(self, stack: str) -> "Config":
        path = self.stack_files().get(stack)
        if path is None:
            raise Failure(f"there is no Pulumi.{stack}.yaml", suggest(stack, self.stack_files(), "create it"))
        document = Document.read(path, path.name)
        data = document.parse(as_pulumi_reads)
        own = _config_of(document, data)
        written = {key: value for key, (_, value) in self.defaults.items()} | own
        spellings = {self._qualified(key): key for key in (*self.defaults, *own)}
        inherited = {
            name: self.defaults[key][0] for full, key in spellings.items() if key not in own for name in (full, key)
        }
        values = {full: _sorted(written[key]) for full, key in spellings.items()}
        file = StackFile(document.file, document.text, project_file=self.document, inherited=inherited)
        return Config(self.name, file, values, spellings, complete="environment" not in data)

    def _qualified(self, key: str) -> str:
        return key if ":" in key else f"{self.name}:{key}"


@dataclass(frozen=True)
class Config:
    project: str
    document: Document
    values: dict[str, Any]  # by namespace:key
    spellings: dict[str, str]  # each of those keys as it is written
    complete: bool  # false if Pulumi ESC adds keys that the file does not show

    def sections(self) -> dict[str, Any]:
        return {name: self.values[f"trainstack:{name}"] for name in SECTIONS if f"trainstack:{name}" in self.values}

    def ciphertexts(self) -> dict[str, str]:
        """Of the keys that were set with `--secret`."""
        values = self.values.items()
        return {key: value["secure"] for key, value in values if isinstance(value, dict) and "secure" in value}

    def mistakes(self) -> list[Problem]:
        """Misspelt sections, which Pulumi would pass on unread, and secrets where they would reach the state."""

        def nested(path: KeyPath) -> Problem:
            fix = "give the secret a config key of its own, and name that in trainstack:secrets"
            return self.document.problem("error", "nested-secret", path, "is a secret inside a structure", fix)

        def is_misspelt(namespace: str, name: str) -> bool:
            if name not in SECTIONS:
                return namespace == "trainstack"
            return namespace != "trainstack" and (namespace == self.project or bool(nearest(namespace, ["trainstack"])))

        paths = [path for name, value in self.sections().items() for path in _secure_paths(value, in_config((name,)))]
        structures = (key for key, value in self.values.items() if isinstance(value, dict) and "secure" not in value)
        misspelt = [key for key in structures if is_misspelt(*key.split(":", 1))]
        return first_of(paths, nested) + first_of(misspelt, self._unknown)

    def unused(self, environment: Environment) -> list[Problem]:
        """Other `trainstack:` keys that nothing reads. Only warnings, since a project's own program may read them."""
        sources = (source for secret in environment.secrets.values() for source in secret.keys.values())
        used = {source if ":" in source else f"{self.project}:{source}" for source in sources}
        used |= {f"trainstack:{name}" for name in SECTIONS}
        keys = [key for key in self.values if key.startswith("trainstack:") and key not in used]
        secrets = self.ciphertexts()

        def tell(key: str) -> Problem:
            problem = replace(self._unknown(key), severity="warning", code="unused-config")
            if key in secrets:
                return replace(
                    problem, message="is used by no secret", fix="name it in trainstack:secrets, or remove it"
                )
            return replace(problem, message="is not a known key, and has no effect")

        return first_of(keys, tell)

    def _unknown(self, key: str) -> Problem:
        fix = vocabulary.for_section(key.partition(":")[2], SECTIONS) or suggest("", SECTIONS, "remove it")
        return self.document.problem("error", "unknown-key", ("config", self.spellings[key]), "is not a known key", fix)

    def unread(self) -> Problem | None:
        """The likely cause of whatever is missing, if the stack takes config from Pulumi ESC."""
        if self.complete:
            return None
        message = "only Pulumi can open an ESC environment, so what it sets is missing here"
        fix = "run `pulumi preview`, which makes the same checks with it; or keep the trainstack: keys in this file"
        return self.document.problem("error", "unread-environment", ("environment",), message, fix)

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
