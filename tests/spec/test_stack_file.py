"""The stack file, which Pulumi reads and rewrites too."""

import pytest

from trainstack.messages.problems import Failure
from trainstack.spec.load import load_stack

HEAD = "config:\n  trainstack:cluster: {platform: local}\n"
POOL = "  trainstack:pools: {gpu: {machine: g5.xlarge, nodes: 2}}\n"

MISTAKES = [
    ("trainstack:pool: {a: {}}", "trainstack:pool", "did you mean trainstack:pools?"),
    ("trainstak:pools: {a: {}}", "trainstak:pools", "did you mean trainstack:pools?"),
    ("pools: {a: {}}", "pools", "did you mean trainstack:pools?"),
    ("trainstack:pools: {a: {machine: g5.xlarge, node: 1}}", "trainstack:pools.a.node", "did you mean nodes?"),
    ("trainstack:pools: {a: {machine: p4de.24xlage, nodes: 1}}", "trainstack:pools.a.machine", "p4de.24xlarge?"),
    ("trainstack:pools: {a: {machine: g5.xlarge, nodes: 1, zone: [a, b]}}", "trainstack:pools.a.zone", "just one"),
    ("trainstack:volumes: {a: {kind: hostpath}}", "trainstack:volumes.a.kind", "did you mean host-path?"),
    ("trainstack:volumes: {a: {kind: gcsfuse, buckt: ab}}", "trainstack:volumes.a.buckt", "did you mean bucket?"),
    ("trainstack:volumes: {a: {kind: claim}}", "trainstack:volumes.a", "add size"),
    ("trainstack:volumes: {A_1: {kind: scratch}}", "trainstack:volumes.A_1", "lower-case"),
    ("trainstack:secrets: {a: {keys: {t: {secure: abc}}}}", "trainstack:secrets.a.keys.t", "config key of its own"),
    ("trainstack:secrets: {a: {keys: {t: missing}}}", "trainstack:secrets.a.keys.t", "config set --secret"),
    ("trainstack:policy: {onEdit: restrat}", "trainstack:policy.onEdit", "did you mean restart?"),
]


@pytest.mark.parametrize(("line", "path", "fix"), MISTAKES)
def test_a_mistake_has_its_line_and_fix(files, line, path, fix):
    (problem,) = files.write("Pulumi.dev.yaml", f"{HEAD}  {line}\n").problems()
    assert (problem.severity, problem.file, problem.line, problem.path) == ("error", "Pulumi.dev.yaml", 3, path)
    assert fix in problem.fix


@pytest.mark.parametrize("text", ["1.10", "2e-5", "0755", "true", "2024-01-02", "7"])
def test_text_that_pulumi_would_change_must_be_quoted(files, text):
    stack = HEAD + POOL + "  trainstack:overrides:\n    train:\n      env: {A: %s}\n"
    (problem,) = files.write_job().write("Pulumi.dev.yaml", stack % text).problems()
    assert (problem.file, problem.line, problem.fix) == ("Pulumi.dev.yaml", 6, "put it in quotes")
    assert files.write("Pulumi.dev.yaml", stack % f'"{text}"').run().spec.env == {"A": text}


def test_a_secret_in_clear_text_is_refused_and_not_repeated(files):
    text = HEAD + "  trainstack:secrets: {a: {keys: {t: token, u: hf_pasted}}}\n  demo:token: hf_clear\n"
    problems = files.write("Pulumi.dev.yaml", text).problems()
    assert [problem.code for problem in problems] == ["unset-secret"] * 2
    assert "hf_" not in str(problems)


def test_overrides_merge_mappings_and_replace_the_rest(files):
    files.write_job(env={"Z": "1", "A": {"field": "metadata.name"}}, command=["a", "b"])
    files.write_stack(overrides={"train": {"env": {"A": "2", "M": "3"}, "command": ["c"], "nodes": 2}})
    job = files.run().job
    assert (list(job.spec.env.items()), job.spec.command) == ([("Z", "1"), ("A", "2"), ("M", "3")], ("c",))
    assert (job.spec.nodes, job.written.nodes) == (2, None)


def test_an_override_for_no_job_is_a_warning(files):
    (problem,) = files.write_job().write_stack(overrides={"trian": {"nodes": 2}}).plan().problems
    assert (problem.severity, problem.fix) == ("warning", "did you mean train?")


def test_the_project_file_supplies_sections_that_the_stack_lacks(files):
    files.write("Pulumi.yaml", "name: demo\nconfig:\n  trainstack:priorities:\n    value: {high: {value: 9}}\n")
    assert files.plan().stack.environment.priorities["high"].value == 9


def test_an_unknown_stack_gets_the_nearest(files):
    with pytest.raises(Failure, match=r"did you mean dev\?"):
        load_stack(files.directory, "dve")
