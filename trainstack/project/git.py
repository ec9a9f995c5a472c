"""What trainstack asks of git. It only reads: the index and the working tree are left alone."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainstack.messages.problems import Failure

_VERSIONS_SEARCHED = 100


def commit_of(directory: Path, ref: str) -> str:
    _git(directory, "rev-parse", "--git-dir")
    try:
        return _git(directory, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except Failure as error:
        raise Failure(f"git knows no commit {ref}", "check the name, and `git fetch` it") from error


@contextmanager
def files_at(directory: Path, commit: str, *paths: str) -> Iterator[Path]:
    """A temporary stand-in for `directory`, with those of `paths` that the commit has."""
    with tempfile.TemporaryDirectory(prefix="trainstack-") as scratch:
        index, root = f"{scratch}/index", Path(scratch, "files")
        _git(directory, "read-tree", commit, index=index)
        listed = _git(directory, "ls-files", "-z", "--", *paths, index=index)
        _git(directory, "checkout-index", "-z", "--stdin", f"--prefix={root}/", index=index, stdin=listed)
        yield root / os.fsdecode(_git(directory, "rev-parse", "--show-prefix")).rstrip("\n")


def changed_since(directory: Path, commit: str) -> list[str]:
    """The files below `directory` that differ from the commit's, untracked ones included."""
    changed = _git(directory, "diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
    untracked = _git(directory, "ls-files", "-z", "--others", "--exclude-standard")
    return [os.fsdecode(path) for path in (changed + untracked).split(b"\0") if path]


def last_commit(directory: Path, path: str) -> str | None:
    """The last commit that changed `path`; None if it has changed since, or if there is no repository."""
    try:
        if _git(directory, "status", "--porcelain", "--", path):
            return None
        return _git(directory, "rev-list", "-1", "HEAD", "--", path).decode().strip() or None
    except Failure:
        return None


def head(directory: Path) -> tuple[str | None, bool | None]:
    """The commit that is checked out, and whether `directory` differs from it. Neither, without a repository."""
    try:
        return commit_of(directory, "HEAD"), bool(_git(directory, "status", "--porcelain", "--", "."))
    except Failure:
        return None, None


def versions(directory: Path, path: str) -> Iterator[bytes]:
    """A file's committed contents, newest first; nothing if there is no repository."""
    try:
        log = ("log", f"-{_VERSIONS_SEARCHED}", "--format=%H", "--diff-filter=AM", "--no-show-signature")
        for commit in _git(directory, *log, "--", f":(literal){path}").decode().split():
            yield _git(directory, "cat-file", "blob", f"{commit}:./{path}")
    except Failure:
        return


def _git(directory: Path, *arguments: str, index: str | None = None, stdin: bytes = b"") -> bytes:
    env = os.environ | {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": index} if index else {})
    try:
        done = subprocess.run(["git", *arguments], cwd=directory, env=env, input=stdin, capture_output=True)
    except FileNotFoundError as error:
        raise Failure("git is not installed", "install it") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise Failure(f"git: {said}", "run this in a git checkout of the project")
    return done.stdout
