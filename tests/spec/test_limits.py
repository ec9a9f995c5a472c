"""Input that is far too large, and a locale that cannot hold it."""

import pytest

from tests.importer.helpers import batch, dump, imported
from trainstack.messages.problems import MOST_REPORTED, Refused

JOB = "jobs/dev/train/job.yaml"
LONG = "x" * 500_000
ALIASES = ", ".join(["*a"] * 20_000)


@pytest.mark.parametrize("path", [JOB, "Pulumi.dev.yaml", "Pulumi.yaml"])
@pytest.mark.parametrize("anchor", [LONG, f"[{LONG}]", f"{{? {LONG} : b}}"], ids=["text", "list", "key"])
def test_aliases_cannot_multiply_text(files, path, anchor):
    (problem,) = files.write(path, f"x-a: &a {anchor}\nargs: [{ALIASES}]\n").problems()
    assert (problem.code, problem.file, problem.line) == ("too-large", path, 2)


def test_nor_can_they_in_a_manifest(files):
    with pytest.raises(Refused, match="grows by more than 2 MiB"):
        imported(files, dump(batch()).replace("- train.py", f"- &a {LONG}\n        args: [{ALIASES}]"))


def test_thousands_of_unknown_keys_are_counted(files):
    keys = {f"key{number}": {"a": 1} for number in range(2000)}
    in_a_manifest = imported(files, batch(container=keys), write=False).jobs[0].warnings
    for problems in (in_a_manifest, files.write_job(**keys).problems(), files.write_stack(**keys).problems()):
        assert len(problems) == MOST_REPORTED + 1
        assert problems[-1].message.startswith("1,950 more problems")


def test_so_are_those_of_a_patch(files):
    problems = files.write_job(patch={"spec": {f"key{number}": 1 for number in range(2000)}}).problems()
    assert (len(problems), "1,950 unknown fields" in problems[0].message) == (MOST_REPORTED + 1, True)


def test_an_ascii_locale_changes_nothing(files, monkeypatch):
    files.write_job(files={"学.py": "pass"}, args=["é"]).write("é.yaml", dump(batch(container={"args": ["é 学"]})))
    commands = (("import", "é.yaml", "--name", "new", "--dry-run"), ("check",))
    expected = [files.trainstack(*command).stdout for command in commands]
    for name, value in {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    assert [files.trainstack(*command).stdout for command in commands] == expected
    assert "é 学" in expected[0] and "0 errors" in expected[1]
