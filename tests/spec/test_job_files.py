"""Job files as people save them give the same run as clean ones, or a message that names the cause."""

import os
import random
import unicodedata

import pytest

from trainstack.messages.problems import Failure

JOB = "jobs/dev/train/job.yaml"
HEAD = "kind: batch\npool: gpu\nimage: example.com/train:1\n"
CLEAN = HEAD + 'nodes: 2\ncommand: [python, train.py, "two words"]\nenv:\n  A: "é 学"\n  B: "1"\n'
SCRIPT = "#!/bin/sh\necho é\n"

SAVED = {
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
}
RETYPED = {
    "leading marker": "---\n" + CLEAN,
    "trailing marker": CLEAN + "---\n",
    "comments": "# why\n" + CLEAN + "\n\n# end",
    "key order": "".join(reversed(HEAD.splitlines(keepends=True))) + CLEAN.removeprefix(HEAD),
    "number in quotes": CLEAN.replace("nodes: 2", 'nodes: "2"'),
    "unquoted number": CLEAN.replace('"1"', "1"),
    "command as one string": CLEAN.replace('[python, train.py, "two words"]', "python train.py 'two words'"),
    "empty key": CLEAN + "mounts:\npriority: null\n",
    "anchors": "x-base: &base {pool: gpu, nodes: 9}\n<<: *base\n" + CLEAN.replace("pool: gpu\n", ""),
}


def only(files):
    (problem,) = files.problems()
    return problem


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_any_encoding_gives_the_same_run_and_script(files, save):
    clean = files.write(JOB, CLEAN).write("jobs/dev/train/go.sh", SCRIPT).run()
    for path in (JOB, "jobs/dev/train/go.sh", "Pulumi.dev.yaml", "Pulumi.yaml"):
        files.write(path, save((files.directory / path).read_text()))
    assert files.run().name == clean.name
    assert files.run().job.files == {"go.sh": SCRIPT}


@pytest.mark.parametrize("text", RETYPED.values(), ids=RETYPED)
def test_any_spelling_gives_the_same_run(files, text):
    clean = files.write(JOB, CLEAN).run()
    assert files.write(JOB, text).run().name == clean.name


def test_job_yml_droppings_and_decomposed_accents_change_nothing(files):
    clean = files.write(JOB, CLEAN).write("jobs/dev/train/café.py", "pass").run()
    folder = files.directory / "jobs/dev/train"
    (folder / "job.yaml").rename(folder / "job.yml")
    (folder / "café.py").rename(folder / unicodedata.normalize("NFD", "café.py"))
    for name in (".DS_Store", "job.yaml~", ".job.yaml.swp", "#a#", "__pycache__/a.pyc", "NOTES.md", "Thumbs.db"):
        files.write(f"jobs/dev/train/{name}", "x")
    files.write("jobs/dev/removed/__pycache__/a.pyc", "x").write("jobs/dev/README.md", "x")
    assert files.run().name == clean.name


@pytest.mark.parametrize("text", ["1.10", "2e-5", "0755", "no", "true", "2024-01-02", "null", "~", "1_000", "12:30"])
def test_scalars_are_kept_as_typed(files, text):
    spec = files.write(JOB, f"{HEAD}command:\n- echo\n- {text}\nenv:\n  A: {text}\n").run().spec
    assert (spec.command, spec.env) == (("echo", text), {"A": text})


def test_patch_is_typed_as_kubectl_would(files):
    spec = files.write(JOB, HEAD + 'patch: {a: 0755, b: "1", c: true, d: null, e: yes}').run().spec
    assert spec.patch == {"a": 493, "b": "1", "c": True, "d": None, "e": "yes"}


MISTAKES = [
    ("imge: x", "unknown-key", "imge", "did you mean image?"),
    ("working_dir: /x", "unknown-key", "working_dir", "did you mean workingDir?"),
    ("gpus: 2", "unknown-key", "gpus", "write accelerators, a count"),
    ("init: [{name: a, comand: [x]}]", "unknown-key", "init[0].comand", "did you mean command?"),
    ("env: {T: {secrt: a, key: b}}", "unknown-key", "env.T.secrt", "did you mean secret?"),
    ("mounts: {/a: {volume: shared, readonly: true}}", "unknown-key", "mounts./a.readonly", "did you mean readOnly?"),
    ("mounts: {/a: shard}", "unknown-name", "mounts./a", "did you mean shared?"),
    ("mounts: {a: shared}", "invalid-value", "mounts.a", "start it with /"),
    ("mounts: {/a: shared, /a/: shared}", "invalid-value", "mounts", "keep one"),
    ("pullPolicy: always", "invalid-value", "pullPolicy", "did you mean Always?"),
    ("memory: 16GB", "invalid-value", "memory", "write 16Gi"),
    ("memory: 16 Gi", "invalid-value", "memory", "write 16Gi"),
    ("memory: 512m", "invalid-value", "memory", "write 512Mi"),
    ("memory: 100Ki", "invalid-value", "memory", "write 100Mi or 100Gi"),
    ("memory: 16", "invalid-value", "memory", "write 16Gi"),
    ("memory: {request: 2Gi, limit: 1Gi}", "invalid-value", "memory", "raise the limit"),
    ("cpu: 4Gi", "invalid-value", "cpu", "write cores"),
    ("cpu: 0,5", "invalid-value", "cpu", "write cores"),
    ("accelerators: 0.5", "invalid-value", "accelerators", "write one"),
    ("nodes: 0", "invalid-value", "nodes", "at least 1"),
    ("keep: a week", "invalid-value", "keep", "1d12h"),
    ("command: cd /x && python a.py", "invalid-value", "command", "[bash, -c"),
    ("command: python a.py $HOME", "invalid-value", "command", "[bash, -c"),
    ("command: [echo, a: b]", "invalid-value", "command[1]", "quote"),
    ("env: [{name: A, value: b}]", "invalid-value", "env", "key: value"),
    ("pool: other", "duplicate-key", "", "keep one"),
    ("env: {A: 1, A: 2}", "duplicate-key", "", "keep one"),
    ("\tnodes: 2", "syntax", "", "not tabs"),
    ("```", "syntax", "", "Markdown fence"),
    ("nodes:\xa02", "syntax", "", "non-breaking space"),
    ("env: *missing", "syntax", "", "define it first"),
    ("env: !include other.yaml", "syntax", "", "quote"),
    ("env: {A: {{ .Values.a }}}", "syntax", "", "quote"),
    ("nodes: \x07", "syntax", "", "delete it"),
    ("--- {kind: batch}", "syntax", "", "keep one"),
    ("patch: " + "[" * 500, "too-large", "", "flatten"),
    ("matrix: {" + ", ".join(f"V{n}: [1, 2]" for n in range(40)) + "}", "too-large", "matrix", "fewer values"),
]


@pytest.mark.parametrize(("line", "code", "path", "fix"), MISTAKES, ids=[case[0][:40] for case in MISTAKES])
def test_a_mistake_has_its_line_and_fix(files, line, code, path, fix):
    problem = only(files.write(JOB, f"{HEAD}{line}\n"))
    assert (problem.severity, problem.code, problem.file, problem.line, problem.path) == ("error", code, JOB, 4, path)
    assert fix in problem.fix


def test_a_misspelt_required_key_is_one_problem_and_all_jobs_are_reported(files):
    files.write(JOB, HEAD.replace("pool", "pol")).write("jobs/dev/other/job.yaml", HEAD.replace("batch", "pytoch"))
    assert [(problem.line, problem.fix) for problem in files.problems()] == [
        (1, "did you mean pytorch?"),
        (2, "did you mean pool?"),
    ]


def test_a_merged_key_is_reported_where_it_is_written(files):
    assert only(files.write(JOB, f"x-base: &base\n  nodes: many\n{HEAD}<<: *base\n")).line == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((HEAD + "# caf\xe9").encode("latin-1"), "not UTF-8"),
        (HEAD.encode("utf-16-le"), "without a byte-order mark"),
        (HEAD + "#" * 2**20, "larger than 1 MiB"),
        ("- a\n", "not a mapping"),
        ("", "is required"),
        ("apiVersion: batch/v1\nkind: Job\n", "Kubernetes manifest"),
        ("x-0: &a0 [a, a]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "expands to"),
        ("x-0: &a0 [a]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested more than"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_is_no_job_names_the_cause(files, content, cause):
    assert cause in only(files.write(JOB, content)).message


def test_a_folder_holds_what_a_configmap_does(files):
    files.write_job(files={"a.bin": b"\0" * 2**19, "b.txt": "x" * (2**19 - 1000)})
    assert not files.plan().problems
    problem = only(files.write("jobs/dev/train/c.txt", "x" * 1001))
    assert (problem.code, problem.file) == ("too-large", "jobs/dev/train/c.txt")


def test_links_may_not_leave_the_folder(files):
    folder = files.write_job(files={"lib/a.py": "pass"}).directory / "jobs/dev/train"
    (folder / "same.py").symlink_to("lib/a.py")
    assert files.run().job.files == {"lib/a.py": "pass", "same.py": "pass"}
    for target, code in (("../../../Pulumi.dev.yaml", "link"), ("..", "link"), ("nowhere", "unreadable")):
        (folder / "link").symlink_to(target)
        assert only(files).code == code
        (folder / "link").unlink()
    for name in "abcd":
        (folder / "lib" / f"loop-{name}").symlink_to("../lib")
    assert only(files).code == "link"


def test_a_pipe_is_refused_unread(files):
    os.mkfifo(files.write_job().directory / "jobs/dev/train/pipe")
    assert only(files).code == "unreadable"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("jobs/dev/My_Job/job.yaml", "cannot be the name"),
        ("jobs/dev/train/Job.YAML", "has no job.yaml"),
        ("jobs/dev/train.yaml", "outside any job's folder"),
        ("jobs/dev", "cannot be read"),
    ],
)
def test_a_misplaced_job_is_never_taken_for_no_job(files, path, cause):
    assert cause in only(files.write(path, HEAD)).message


@pytest.mark.parametrize("path", [JOB, "Pulumi.dev.yaml"])
def test_no_damage_gives_a_traceback(files, path):
    files.write(JOB, CLEAN + "mounts: {/a: shared}\noutput: /a\ninit:\n- {name: a, cpu: 1, memory: 1Gi}\nkeep: 1d\n")
    text, chance, refused = (files.directory / path).read_text(), random.Random(1), 0
    pieces = [*":-[]{}&*!#'\"\n\t ,?|>%@", "null", "1e999", "-1", "<<: ", "9" * 30, "\n---\n", "\\ud800", "true"]
    for _ in range(300):
        at = chance.randrange(len(text))
        files.write(path, text[:at] + chance.choice(pieces) + text[at + chance.choice((0, 1, 4, 12)) :])
        try:
            problems = files.problems()
        except Failure:
            continue
        assert all(problem.line >= 1 and problem.message and problem.fix for problem in problems)
        refused += bool(problems)
    assert refused > 100
