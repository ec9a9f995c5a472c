"""What is said of a word that trainstack does not know, and where."""

import pytest

from trainstack.messages.problems import nearest
from trainstack.spec.load import load_stack

JOB = "jobs/dev/train/job.yaml"
HEAD = "kind: batch\npool: gpu\nimage: example.com/train:1\n"
STACK = "config:\n  trainstack:cluster: {platform: local}\n"
POOLS = "  trainstack:pools: {gpu: {machine: g5.xlarge, nodes: 2}}\n"


def places(files):
    return [(it.severity, it.code, it.file, it.line) for it in files.problems()]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("imge", "image"),
        ("dve", "dev"),
        ("\uff44\uff45\uff56", "dev"),
        ("WORKING-DIR", "workingDir"),
        ("gpu", None),
        ("mode", None),
        ("", None),
    ],
)
def test_only_a_slip_gets_a_suggestion(word, meant):
    assert nearest(word, ["image", "dev", "workingDir", "cpu", "nodes"]) == meant


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("parallelism: 4", "for independent tasks use matrix"),
        ("workdir: .", "files beside job.yaml appear at /job"),
        ("num_nodes: 2", "write nodes"),
        ("run: python train.py", "run is a counter"),
        ("accelerators: A100:8", "write only the count"),
        ("commands: [a]", "do not run in a shell"),
        ("max_duration: 2h", "write deadline"),
        ("time: 60", "a bare number is seconds"),
        ("ntasks-per-node: 8", "write processes"),
        ("backoffLimit: 6", "restarts of the whole job"),
        ("resourcesPerNode: {}", "accelerators, cpu and memory"),
        ("init: [{name: a, parallelism: 2}]", "use one of"),
        ("colour: red", "remove it"),
        ("queue: ${QUEUE}", "replace the placeholder"),
    ],
)
def test_another_tools_word_is_explained(files, line, advice):
    (problem,) = files.write(JOB, f"{HEAD}{line}\n").problems()
    assert advice in problem.fix and "did you mean" not in problem.fix


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        ("v6e-16", "ct6e-standard-4t"),
        ("e2-standard-4", "describe it"),
        ("g4dn.xlarge", "describe it"),
        ("p5.48xl", "did you mean p5.48xlarge?"),
        ("p4d-24xlarge", "did you mean p4d.24xlarge?"),
    ],
)
def test_no_machine_of_another_family_is_suggested(files, machine, advice):
    (problem,) = files.write("Pulumi.dev.yaml", STACK + POOLS.replace("g5.xlarge", machine)).problems()
    assert advice in problem.fix and ("did you mean" in problem.fix) == ("did you mean" in advice)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("trainstack:extends: prod", "trainstack:base"),
        ("trainstack:namespace: team", "into trainstack:cluster"),
        ("trainstack:pool: [a]", "did you mean trainstack:pools?"),
        ("trainstack:token: {secure: abc}", "name it in trainstack:secrets"),
    ],
)
def test_a_key_that_nothing_reads_is_only_a_warning_whatever_the_policy(files, line, advice):
    files.write("Pulumi.dev.yaml", f"{STACK}  {line}\n  trainstack:policy: {{warningsAsErrors: true}}\n")
    assert places(files) == [("warning", "unused-config", "Pulumi.dev.yaml", 3)]
    assert advice in files.problems()[0].fix


@pytest.mark.parametrize(
    ("file", "key", "line"),
    [
        ("Pulumi.dev.yaml", "trainstack:policy", 3),
        ("Pulumi.dev.yaml", "policy", 3),
        ("Pulumi.yaml", "trainstack:policy", 2),
    ],
)
def test_a_section_outside_config_is_not_ignored_in_silence(files, file, key, line):
    texts = {"Pulumi.dev.yaml": STACK, "Pulumi.yaml": "name: demo\n"}
    texts[file] += f"{key}: {{maxHourlyCost: 1}}\n"
    for name, text in texts.items():
        files.write(name, text)
    assert places(files) == [("warning", "unused-config", file, line)]
    assert files.problems()[0].fix == "indent it below config:, as trainstack:policy"


@pytest.mark.parametrize(
    ("section", "keys"),
    [
        (POOLS + "  trainstack:queues: {team: {quota: {gpu: 4}}}", "nodes"),
        (POOLS.replace("nodes: 2", "nodes: 2, taints: ['a=b:NoSchedule']"), "effect, key, value"),
    ],
)
def test_a_value_in_place_of_a_small_mapping_is_told_its_keys(files, section, keys):
    (problem,) = files.write("Pulumi.dev.yaml", STACK + section).problems()
    assert problem.message == "must be a mapping" and keys in problem.fix


def test_a_secrets_value_may_be_in_the_namespace(files):
    secret = "  trainstack:secrets: {hf: {keys: {token: 'trainstack:token'}}}\n  trainstack:token: {secure: abc}\n"
    assert files.write("Pulumi.dev.yaml", STACK + secret).problems() == []


@pytest.mark.parametrize(
    ("config", "severity", "code", "line"),
    [
        (
            "trainstack:pools:\n    value:\n      a:\n        machine: g5.xlarge\n        nodes: x",
            "error",
            "invalid-value",
            7,
        ),
        ("trainstack:pools:\n    value:\n      a: {machine: g5.xlarg, nodes: 1}", "error", "unknown-name", 5),
        ("trainstack:pool:\n    value: {a: {}}", "error", "unknown-key", 3),
        ("pools:\n    default: {a: {}}", "error", "unknown-key", 3),
        ("trainstack:pools:\n    a: {machine: g5.xlarge, nodes: 1}", "error", "invalid-value", 3),
        ("trainstack:overrides:\n    value:\n      gone: {nodes: 1}", "warning", "unused-override", 5),
        ("trainstack:extends: base", "warning", "unused-config", 3),
    ],
)
def test_a_mistake_in_the_project_file_is_shown_there(files, config, severity, code, line):
    files.write("Pulumi.dev.yaml", STACK).write("Pulumi.yaml", f"name: demo\nconfig:\n  {config}\n")
    assert places(files) == [(severity, code, "Pulumi.yaml", line)]


def test_a_section_that_both_files_have_is_the_stacks(files):
    files.write("Pulumi.yaml", "name: demo\nconfig:\n  trainstack:pools: {value: {}}\n")
    files.write("Pulumi.dev.yaml", STACK + POOLS.replace("2", "x"))
    assert places(files) == [("error", "invalid-value", "Pulumi.dev.yaml", 3)]


def test_an_esc_environment_is_named_only_when_something_is_missing(files):
    cause = ("error", "unread-environment", "Pulumi.dev.yaml", 1)
    files.write_job()
    assert places(files.write("Pulumi.dev.yaml", "environment: [team/gpus]\n")) == [cause]
    files.write("Pulumi.dev.yaml", f"environment: [team/gpus]\n{STACK}")
    assert places(files) == [cause, ("error", "unknown-name", JOB, 2)]
    # The program is given what the environment sets.
    assert load_stack(files.directory, "dev", {"cluster": {"platform": "local"}}).unread is None
    assert places(files.write("Pulumi.dev.yaml", f"environment: [team/gpus]\n{STACK}{POOLS}")) == []


def test_an_empty_stack_file_is_told_the_whole_key(files):
    assert "add trainstack:cluster below config" in files.write("Pulumi.dev.yaml", "").problems()[0].fix


def test_the_version_is_printed(files):
    done = files.trainstack("--version")
    assert (done.returncode, done.stdout.startswith("trainstack 0.")) == (0, True)
