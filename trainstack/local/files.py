"""Where the embedded cluster keeps things, and the lock that serialises commands."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainstack.messages.problems import Failure


def say(message: str) -> None:
    """Progress goes to stderr, so that stdout can be piped or evaluated."""
    print(message, file=sys.stderr, flush=True)


def user_directory(override: str, xdg: str, default: str) -> Path:
    if chosen := os.environ.get(override):
        return Path(chosen).resolve()
    return Path(os.environ.get(xdg) or Path.home() / default).resolve() / "trainstack"


@contextmanager
def locked(directory: Path, override: str) -> Iterator[None]:
    """Exclusive use of a directory, made if need be. The lock ends with the process, however that ends."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (directory / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another trainstack that is using {directory}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise Failure(
            f"cannot use {error.filename or directory}: {error.strerror}",
            f"make room or give yourself access there, or set {override} to another directory",
        ) from error


def replace(path: Path, text: str) -> None:
    """Writes a private file atomically."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)


def link(path: Path, target: Path) -> None:
    if path.is_symlink() and path.readlink() == target:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def tail(log: Path, count: int = 8) -> str:
    """A log's last lines. Go prints every goroutine's stack after the cause of a crash, so that line is kept too."""
    lines = log.read_text(errors="replace").splitlines()
    causes = [line for line in lines[:-count] if line.startswith(("panic: ", "fatal error: "))]
    shown = [causes[0], "...", *lines[-count:]] if causes else lines[-count:]
    return "\n".join(f"    {line[:300]}" for line in shown)
