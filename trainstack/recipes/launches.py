"""Finding torchrun, mpirun and their like in a command or a script, and reading their options."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_PROGRAMS = {
    **dict.fromkeys(("torchrun", "torch.distributed.run", "torch.distributed.launch"), "torchrun"),
    **dict.fromkeys(("mpirun", "mpiexec"), "mpirun"),
    **{name: name for name in ("accelerate", "deepspeed", "horovodrun")},
}
_MENTION = re.compile("|".join(map(re.escape, _PROGRAMS)))
# What may stand before the program, so that `pip install deepspeed` and `echo torchrun` are not launches.
_WRAPPER = re.compile(
    r"\w+=.*|-.*|[0-9.]+[smhd]?|(.*/)?(exec|env|time|timeout|nohup|numactl|stdbuf|then|else|do|uv|run|python[0-9.]*)",
    re.DOTALL,
)
_SWITCHES = re.compile(r"standalone|m|module|no-python|run-path|use-env|multi-gpu|use-\w+|cpu|debug|same-network")
# Open MPI's options that take one value, but for those that name hosts.
MPIRUN_VALUED = """np n c N npernode npersocket map-by bind-to rank-by wdir wd x output-filename output prefix path
timeout display cpus-per-proc cpus-per-rank cpu-set cpu-list stdin tune"""
_HOSTS = ("H", "host", "hosts")
# Any other option of mpirun is a switch.
_MPI_VALUED = frozenset((*MPIRUN_VALUED.split(), *_HOSTS, "hostfile", "machinefile", "f", "ppn"))
_CONSTANT = re.compile(r"""^(?:export +)?(\w+)=(["']?)([-\w.:]+)\2[ \t]*(?:#.*)?$""", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")


class Launch(NamedTuple):
    program: str
    options: dict[str, str]  # without their dashes, and with hyphens for underscores
    complete: bool  # false if a variable may hold further options
    starts_launcher: bool = False  # its program is another one, which starts processes in turn

    @property
    def hosts(self) -> str:
        return next((self.options[name] for name in _HOSTS if name in self.options), "")

    def number(self, *spellings: str) -> int | None:
        value = next((self.options[name] for name in spellings if name in self.options), "")
        return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else None


def mentions_launcher(text: str) -> bool:
    return _MENTION.search(text) is not None


def in_words(words: Sequence[str], env: Mapping[str, object]) -> list[Launch]:
    """Those of a command, or of the script that it hands to a shell."""
    if not any(map(mentions_launcher, words)):
        return []
    shell = next((index for index, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c", word)), None)
    direct = list(_launch(words, env))
    return (
        direct
        if direct or shell is None
        else in_script(words[-1] if words[shell + 1] == "--" else words[shell + 1], env)
    )


def in_script(text: str, env: Mapping[str, object]) -> list[Launch]:
    # A shell variable is known only if it is assigned once, to a literal, and unindented (so unconditionally).
    assigned = Counter(re.findall(r"(?<![-\w])(\w+)=", text))
    known = {name: value for name, value in env.items() if name not in assigned}
    known |= {name: value for name, _, value in _CONSTANT.findall(text) if assigned[name] == 1}
    found: list[Launch] = []
    for line in filter(mentions_launcher, text.replace("\\\n", " ").splitlines()):
        for statement in re.split(r"&&|[;|]", line):
            try:
                found += _launch(shlex.split(statement, comments=True), known)
            except ValueError:
                continue
    return found


def _launch(words: Sequence[str], env: Mapping[str, object]) -> Iterator[Launch]:
    for index, word in enumerate(words):
        if program := _PROGRAMS.get(word.rpartition("/")[2]):
            rest = words[index + 1 :]
            if program != "accelerate" or rest[:1] in (["launch"], ("launch",)):
                yield _read(program, rest[program == "accelerate" :], env)
            return
        if not _WRAPPER.fullmatch(word):
            return


def _read(program: str, words: Sequence[str], env: Mapping[str, object]) -> Launch:
    options: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            complete = "$" not in word and not any("$" in text for text in options)
            return Launch(program, options, complete, any(map(mentions_launcher, (word, *rest))))
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("_", "-")
        if program == "mpirun" and name.endswith("mca"):
            name, value = next(rest, ""), next(rest, "")
        elif not equals and (name in _MPI_VALUED if program == "mpirun" else not _SWITCHES.fullmatch(name)):
            value = next(rest, "")
        # Twice, since a job's variable is often only another name for one of trainstack's.
        options[name] = _expanded(_expanded(value, env), env)
    return Launch(program, options, True)


def _expanded(word: str, env: Mapping[str, object]) -> str:
    known = env.get(match[1]) if (match := _VARIABLE.fullmatch(word)) else None
    return known if isinstance(known, str) else word
