"""Reading an Open MPI command line."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from trainstack.recipes.launchers import MPIRUN_VALUED

_FLAGS = """allow-run-as-root tag-output timestamp-output display-map display-allocation display-devel-map display-topo
report-bindings oversubscribe nooversubscribe merge-stderr-to-stdout use-hwthread-cpus v verbose q quiet debug-daemons
pernode bynode byslot bycore nolocal enable-recovery noprefix leave-session-attached"""
# Whatever else, such as a host file or `:` between programs, makes it a line that is kept whole.
_VALUES = (
    dict.fromkeys(_FLAGS.split(), 0)
    | dict.fromkeys(MPIRUN_VALUED.split(), 1)
    | dict.fromkeys(("mca", "gmca", "prtemca", "pmixmca"), 2)
)
_SAME = {"n": "np", "c": "np", "npernode": "N", "wd": "wdir"}


@dataclass(frozen=True)
class Option:
    words: tuple[str, ...]  # as written
    name: str  # without dashes, and the same for all its spellings
    values: tuple[str, ...]


@dataclass(frozen=True)
class Mpirun:
    path: str
    options: tuple[Option, ...]
    program: tuple[str, ...]


def parse_mpirun(words: list[str]) -> Mpirun | None:
    """None unless it is mpirun, known options, and one program."""
    if not words or PurePosixPath(words[0]).name not in ("mpirun", "mpiexec") or ":" in words:
        return None
    options, index = [], 1
    while index < len(words) and words[index].startswith("-"):
        name, joined, value = words[index].lstrip("-").partition("=")
        if name not in _VALUES or (joined and _VALUES[name] != 1):
            return None
        end = index + 1 + (0 if joined else _VALUES[name])
        values = (value,) if joined else tuple(words[index + 1 : end])
        options.append(Option(tuple(words[index:end]), _SAME.get(name, name), values))
        index = end
    return Mpirun(words[0], tuple(options), tuple(words[index:])) if index < len(words) else None
