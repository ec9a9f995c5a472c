"""A job's folder as promotion sees it, and the note in it that says where it came from."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

from trainstack.messages.problems import Refused
from trainstack.promotion.own_keys import without_own_keys
from trainstack.spec.document import Document, decode
from trainstack.spec.files import JOB_FILES, left_out, read_files
from trainstack.spec.stack import Stack

# A dotfile is neither mounted nor part of a run's name.
ORIGIN = ".promoted.yaml"
JOB = JOB_FILES[0]


@dataclass(frozen=True)
class Folder:
    project: Path
    shown: str  # jobs/<stack>/<job>

    @classmethod
    def of(cls, stack: Stack, job: str) -> "Folder":
        return cls(stack.directory, f"jobs/{stack.name}/{job}")

    @property
    def path(self) -> Path:
        return self.project / self.shown

    @cached_property
    def files(self) -> dict[str, Path]:
        """What is promoted: job.yaml under that name, the mounted files, and notes in Markdown."""
        if not self.path.is_dir():
            return {}
        read_files(str(self.path), self.shown)  # refuses links that leave it or loop
        found = {}
        for parent, folders, names in os.walk(self.path, followlinks=True):
            folders[:] = (name for name in folders if not left_out(name))
            for file in (Path(parent, name) for name in names):
                is_note = file.suffix.lower() == ".md" and not file.name.startswith(".") and not file.is_symlink()
                if (is_note and file.is_file()) or not left_out(file.name):
                    relative = file.relative_to(self.path).as_posix()
                    found[JOB if relative in JOB_FILES else relative] = file
        return dict(sorted(found.items()))

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {name: fingerprint(name, file.read_bytes()) for name, file in self.files.items()}

    @cached_property
    def promoted(self) -> dict[str, str] | None:
        """The file hashes recorded by the last promotion; None if there was none, or if the note is damaged."""
        with suppress(Refused):
            files = Document.read(self.path / ORIGIN, ORIGIN).parse(lambda text, _: text).get("files")
            return files if isinstance(files, dict) else None
        return None

    def document(self) -> Document | None:
        file = self.files.get(JOB)
        return Document.read(file, f"{self.shown}/{file.name}") if file else None


def fingerprint(name: str, data: bytes) -> str:
    """A hash that ignores line ends, and job.yaml's `run` and `resume`."""
    with suppress(UnicodeDecodeError, yaml.YAMLError, RecursionError):
        text = decode(data)
        data = (without_own_keys(text).rstrip("\n") if name == JOB else text).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def origin_note(stack: str, commit: str | None, content: str, hashes: dict[str, str]) -> str:
    note = {"from": stack, **({"commit": commit} if commit else {}), "content": content, "files": hashes}
    heading = "# Written by `trainstack promote`, which uses it to notice edits made only here. Commit it.\n"
    return heading + yaml.safe_dump(note, sort_keys=False, allow_unicode=True)
