"""Pulumi's own files: the project, its stacks, and a stack's config as the program would be given it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from trainstack.messages.problems import Failure, Problem, Refused, Severity, first_of, nearest, suggest
from trainstack.spec import vocabulary
from trainstack.spec.document import Document, KeyPath, show_path
from trainstack.spec.environment import Environment
from trainstack.spec.inputs import Input, filled, inputs_in, stored
from trainstack.spec.layers import Layer, Locate, chain, depth, flattened, giver, idle_nulls
from trainstack.spec.scalars import as_pulumi_reads, with_nulls
from trainstack.spec.stack import in_config
from trainstack.spec.teams import OF_THE_PLATFORM, team_sections
from trainstack.spec.validation import validate

# The keys that name another file, each with its description.
LINKS = {
    "base": "The path of a file whose `config` this stack inherits. Mappings merge, and null removes a key. Omitted: "
    "none.",
    "uses": "Makes this a team's stack: the path of the platform's stack file, whose cluster and pools it uses. "
    "Omitted: the stack stands alone.",
}
SECTIONS = (*(each.alias or name for name, each in Environment.model_fields.items() if name not in LINKS), *LINKS)
# The key by which Pulumi marks a secret, on the wire and in its events.
SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d"
_DECLARATION = {"type", "items", "description", "secret", "default", "value"}
_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")
_STACK_FILE = re.compile(r"Pulumi\.(.+)\.ya?ml")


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
class _Layered(Document):
    """A stack's file, which shows a problem in whichever file gave the value."""

    layers: tuple[Layer, ...] = field(default=(), compare=False)
    sections: dict[str, Any] = field(default_factory=dict, compare=False)  # the layers', merged
    platform: Document | None = None

    def problem(self, severity: Severity, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        key = (str(path[1]).removeprefix("trainstack:"), *path[2:]) if path[1:] else ()
        handed_down = key and key[0] in (*OF_THE_PLATFORM, "cluster", "policy") and key[1:2] != ("namespace",)
        if self.platform and handed_down and depth(self.sections, key[:2]) < len(key[:2]):
            return self.platform.problem(severity, code, path, message, fix)
        return giver(self.layers, self.sections, key).document.problem(severity, code, path, message, fix)


@dataclass(frozen=True)
class Project:
    directory: Path
    name: str
    document: Document
    defaults: dict[str, tuple[KeyPath, Any]]  # Pulumi.yaml's own config: the place and value of each key
    outside: tuple[str, ...]  # its trainstack: keys that are not below config

    @classmethod
    def find(cls, start: Path) -> "Project":
        """The project in `start` or above it, as Pulumi finds it."""
        if not start.is_dir():
            raise Failure(f"{start} is not a directory", "give -C the folder that holds Pulumi.yaml")
        for directory in (start.resolve(), *start.resolve().parents):
            for file in _PROJECT_FILES:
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
        return cls(
            directory, data["name"], document, defaults, tuple(key for key in data if key.startswith("trainstack:"))
        )

    def stack_files(self) -> dict[str, Path]:
        found = sorted(path for suffix in ("yaml", "yml") for path in self.directory.glob(f"Pulumi.*.{suffix}"))
        return {path.stem.removeprefix("Pulumi."): path for path in found}

    def config(self, stack: str, given: dict[str, Any] | None = None, locate: Locate | None = None) -> "Config":
        """The program passes the sections that Pulumi has `given` it, in place of the stack file's."""
        path = self.stack_files().get(stack)
        if path is None:
            raise Failure(f"there is no Pulumi.{stack}.yaml", suggest(stack, self.stack_files(), "create it"))
        return self.config_in(Document.read(path, path.name), stack, given, locate)

    def config_in(
        self, document: Document, stack: str, given: dict[str, Any] | None = None, locate: Locate | None = None
    ) -> "Config":
        locate = locate or self.directory.joinpath
        config = self._config(document, stack, given, locate)
        if "uses" not in (sections := flattened(config.layers)):
            return config
        return replace(config, platform=self._platform(giver(config.layers, sections, ("uses",)), locate))

    def _platform(self, user: Layer, locate: Locate) -> "Config":
        document = user.follow("uses", locate)
        folder, name = posixpath.split(document.file)
        # Its objects are named after its project and its stack.
        beside = [file for each in _PROJECT_FILES if locate(file := posixpath.join(folder, each)).is_file()]
        if not (stack := _STACK_FILE.fullmatch(name)) or not beside:
            fix = "name the platform's Pulumi.STACK.yaml, beside its Pulumi.yaml; a base goes in trainstack:base"
            raise user.refuse("uses", f"{document.file} is not a stack's file", fix)
        project = self._read(self.directory / folder, Document.read(locate(beside[0]), beside[0]))
        platform = project._config(document, stack[1], None, locate)
        if "uses" in flattened(platform.layers):
            message = f"{document.file} uses a platform itself, so it cannot be a platform"
            fix = "name the stack that owns the pools, and keep uses out of its bases"
            raise user.refuse("uses", message, fix, "cycle")
        return platform

    def _config(self, document: Document, stack: str, given: dict[str, Any] | None, locate: Locate) -> "Config":
        data = document.parse(with_nulls)
        own = _config_of(document, data)
        written = {key: value for key, (_, value) in self.defaults.items()} | own
        spellings = {self._qualified(key): key for key in (*self.defaults, *own)}
        inherited = {
            name: self.defaults[key][0] for full, key in spellings.items() if key not in own for name in (full, key)
        }
        values = {full: _sorted(written[key]) for full, key in spellings.items() if written[key] is not None}
        file = StackFile(document.file, document.text, project_file=self.document, inherited=inherited)

        in_file = self._sections(written)
        # Pulumi does not pass on a section that is null.
        top = in_file if given is None else {name: None for name, value in in_file.items() if value is None} | given
        bases = chain(Layer(file, top), locate, self._base)[1:]
        # A base's section replaces the one in Pulumi.yaml, as the stack's own does.
        shared = {name for base in bases for name in base.sections if f"trainstack:{name}" in inherited} - {"base"}
        top = {name: value for name, value in top.items() if name not in shared or value != in_file[name]}
        layers = (Layer(file, top), *bases)
        outside = [(document, key) for key in data if key.startswith("trainstack:") or key in SECTIONS]
        outside += ((self.document, key) for key in self.outside)
        return Config(self.name, stack, layers, values, spellings, data.get("environment") is None, tuple(outside))

    def _base(self, document: Document) -> Layer:
        data = document.parse(with_nulls)
        if "config" not in data:
            raise document.refuse(1, "has no config", "put its trainstack: keys below a line config:", "missing-key")
        config = _config_of(document, data)
        # Another stack's file has keys of its own, such as secrets, which stay with that stack.
        is_stack = _STACK_FILE.fullmatch(posixpath.basename(document.file))
        stray: list[KeyPath] = [(key,) for key in data if self._sections({key: None})]
        stray += (("config", key) for key in config if not (is_stack or self._sections({key: None})))

        def tell(path: KeyPath) -> Problem:
            name = str(path[-1]).rpartition(":")[2]
            fix = vocabulary.for_section(name, SECTIONS) or "move it to the stack's own file, where Pulumi reads it"
            fix = fix if path[1:] else "indent it below config:"
            return document.problem("error", "unknown-key", path, "is not a key that a base can have here", fix)

        if stray:
            raise Refused(first_of(stray, tell))
        return Layer(document, self._sections(config))

    def _sections(self, config: dict[str, Any]) -> dict[str, Any]:
        """Pulumi rewrites a section that is null as an empty text."""
        by_key = {self._qualified(key): None if value == "" else value for key, value in config.items()}
        return {name: by_key[f"trainstack:{name}"] for name in SECTIONS if f"trainstack:{name}" in by_key}

    def _qualified(self, key: str) -> str:
        return key if ":" in key else f"{self.name}:{key}"


@dataclass(frozen=True)
class Config:
    project: str
    stack: str
    layers: tuple[Layer, ...]  # the stack's file, then its bases
    values: dict[str, Any]  # by namespace:key, without the bases'
    spellings: dict[str, str]  # each of those keys as it is written
    complete: bool  # false if Pulumi ESC adds keys that the file does not show
    outside: tuple[tuple[Document, str], ...]  # sections that are not below config, where Pulumi ignores them
    platform: "Config | None" = None  # the one that it uses

    @cached_property
    def document(self) -> Document:
        top, platform = self.layers[0].document, self.platform.document if self.platform else None
        return _Layered(top.file, top.text, layers=self.layers, sections=flattened(self.layers), platform=platform)

    def sections(self) -> dict[str, Any]:
        """With what a team has of its platform. Raises Refused if that is invalid, or the team goes beyond it."""
        if (platform := self.platform) is None:
            return self._own_sections()
        if mistakes := platform.mistakes():
            raise Refused(mistakes)
        return team_sections(
            self._own_sections(), platform.environment, platform.project, platform.stack, self.document
        )

    @cached_property
    def environment(self) -> Environment:
        """Raises Refused if it is invalid."""
        environment = validate(Environment, self.sections(), self._report)
        if self.platform is None:
            return environment
        # Their inputs are for the platform's program to give, and reach no object of a team.
        pools = self.platform.environment.pools
        given = {each.origin: Input.of(replace(each.origin, bound=True)) for _, each in inputs_in(pools)}
        return environment.model_copy(update={"pools": filled(pools, given)})

    def _report(self, code: str, path: KeyPath, message: str, fix: str) -> Problem:
        """An error at a key of the environment."""
        if (code, path) == ("missing-key", ("cluster",)):
            fix = "add trainstack:cluster below config, such as {platform: local}"
        return self.document.problem("error", code, in_config(path), message, fix)

    def _own_sections(self) -> dict[str, Any]:
        """The stack's over those of its bases."""
        return {name: value for name, value in flattened(self.layers).items() if name not in LINKS}

    def cluster(self) -> dict[str, Any]:
        """Its `cluster` section, whatever is wrong with the others."""
        cluster, given = flattened(self.layers).get("cluster"), self.platform.cluster() if self.platform else {}
        own = cluster if isinstance(cluster, dict) else {}
        return given | own | {"namespace": own.get("namespace"), "id": None} if given else own

    def linked_files(self) -> list[str]:
        """What it is read from besides its own file and Pulumi.yaml, by their paths from the project's folder."""
        bases = [layer.document.file for layer in self.layers[1:]]
        if (platform := self.platform) is None:
            return bases
        folder = posixpath.dirname(platform.document.file)
        beside = (posixpath.join(folder, file) for file in _PROJECT_FILES if folder)
        return [*bases, platform.document.file, *beside, *platform.linked_files()]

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

        paths = [
            path for name, value in self._own_sections().items() for path in _secure_paths(value, in_config((name,)))
        ]
        structures = (key for key, value in self.values.items() if isinstance(value, dict) and "secure" not in value)
        misspelt = [key for key in structures if is_misspelt(*key.split(":", 1))]
        return first_of(paths, nested) + first_of(misspelt, self._unknown)

    def unused(self, environment: Environment) -> list[Problem]:
        """Other `trainstack:` keys that nothing reads. Only warnings, since a project's own program may read them."""
        sources = (stored(source) for secret in environment.secrets.values() for source in secret.keys.values())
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

        return [*first_of(keys, tell), *self._unindented(), *self._idle_nulls()]

    def _unindented(self) -> Iterator[Problem]:
        for document, key in self.outside:
            fix = f"indent it below config:, as trainstack:{key.removeprefix('trainstack:')}"
            yield document.problem("warning", "unused-config", (key,), "is outside config, so it has no effect", fix)

    def _idle_nulls(self) -> Iterator[Problem]:
        """A slip in a name would keep what was meant to go."""
        for index, layer in enumerate(self.layers):
            for path, known in idle_nulls(flattened(self.layers[index + 1 :]), layer.sections):
                if path[1:] and (meant := nearest(str(path[-1]), known)):
                    message, fix = "is null, but the base has no such key to remove", f"did you mean {meant}?"
                    yield layer.document.problem("warning", "unused-config", in_config(path), message, fix)

    def _unknown(self, key: str) -> Problem:
        fix = vocabulary.for_section(key.partition(":")[2], SECTIONS) or suggest("", SECTIONS, "remove it")
        return self.document.problem("error", "unknown-key", ("config", self.spellings[key]), "is not a known key", fix)

    def unread(self) -> Problem | None:
        """The likely cause of whatever is missing, if the stack takes config from Pulumi ESC."""
        if self.complete:
            return None
        message = "only Pulumi can open an ESC environment, so its values are missing from this check"
        fix = (
            "run `pulumi preview`, which makes the same checks with those values; or keep the trainstack: "
            "keys in this file"
        )
        return self.document.problem("error", "unread-environment", ("environment",), message, fix)

    def unset_secrets(self, environment: Environment) -> Iterator[Problem]:
        for name, secret in environment.secrets.items():
            for key, given in secret.keys.items():
                if isinstance(source := stored(given), Input):
                    continue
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
    config = {} if data.get("config") is None else data["config"]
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
