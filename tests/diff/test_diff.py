"""`trainstack diff`, as far as it needs no cluster."""

import json
import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt

from tests.builders import ENVIRONMENT, Files
from tests.commands import command, commit, data, git, tree
from trainstack.diff.formats import as_markdown, as_text
from trainstack.diff.live import of_runs, with_steps
from trainstack.diff.report import of_summary
from trainstack.diff.summary import JobChange, Load, PartChange, Summary, code
from trainstack.engine.preview import Step
from trainstack.messages.problems import Problem
from trainstack.runs.observed import Observed, ObservedRun
from trainstack.runs.record import record_of
from trainstack.spec.redact import scrubbed

GPU = ENVIRONMENT["pools"]["gpu"] | {"price": 40, "efa": False}
CLAIM = ENVIRONMENT["volumes"]["shared"]
GITHUB_LIMIT = 65_536
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def committed(files):
    files.write_stack(pools={"gpu": GPU}).write_job(env={"LR": "1e-4"}, files={"train.py": "one"})
    commit(files.directory)
    return files


def against(files, *arguments, status=0):
    return command(files, "diff", "--against", "HEAD", *arguments, status=status)


def summary_of(files, status=0):
    return data(files, "diff", "--against", "HEAD", status=status)


def observed(files, phase="running"):
    plan, began = files.plan(), NOW - timedelta(hours=3)
    times = {"submitted": began, "started": None if phase == "queued" else began}
    runs = {run.name: ObservedRun(record_of(run, plan.site).changed(**times), job={}, phase=phase) for run in plan.runs}
    return Observed(runs, NOW)


def test_comments_change_nothing_and_labels_start_nothing(committed):
    path = committed.directory / "jobs/dev/train/job.yaml"
    path.write_text("# A comment\n" + path.read_text())
    assert against(committed).startswith("dev: no changes")
    path.write_text(path.read_text() + "labels: {team: a}\n")
    assert against(committed).startswith("dev: no run is affected")


@pytest.mark.parametrize(
    ("edit", "changed", "why"),
    [
        ({"image": "example.com/train:2"}, ["image"], "`image` → `train:2`"),
        ({"env": {"LR": "3e-4"}}, ["env.LR"], "`env.LR` `1e-4` → `3e-4`"),
        ({"files": {"train.py": "two"}}, ["/job/train.py"], "`train.py`"),
        ({"run": 2}, ["run"], "`run` → 2"),
        ({"args": ["--fast"]}, ["args"], "`args`"),
    ],
)
def test_the_key_or_file_that_makes_a_run_new_is_named(committed, edit, changed, why):
    (row,) = summary_of(committed.write_job(**{"env": {"LR": "1e-4"}} | edit))["jobs"]
    assert (row["action"], row["changed"], row["detail"]) == ("start", changed, why)


def test_showing_a_file_at_another_path_is_in_the_raw_diff(committed):
    path = committed.directory / "jobs/dev/train/job.yaml"
    path.write_text(path.read_text() + "files: {/etc/train.py: train.py}\n")
    assert "/etc/train.py: train.py" in summary_of(committed)["raw"]


def test_a_value_added_to_a_sweep_starts_only_its_runs_and_cost_counts_all(committed):
    commit(committed.write_job(accelerators=1, matrix={"LR": ["1e-4"], "SEED": ["1", "2"]}).directory)
    summary = summary_of(committed.write_job(accelerators=1, matrix={"LR": ["1e-4", "3e-4"], "SEED": ["1", "2"]}))
    (row,) = summary["jobs"]
    assert (len(row["runs"]), row["detail"]) == (2, "`matrix` gains `LR=3e-4`")
    assert (summary["before"]["hourlyCost"], summary["after"]["hourlyCost"]) == (10, 20)


def test_an_unknown_price_is_never_zero(committed):
    lab = {"machine": "box", "nodes": 1, "provisioner": {"kind": "existing", "selector": {"a": "b"}}}
    committed.write_stack(pools={"gpu": GPU, "lab": lab}, machines={"box": {"cpu": 8, "memory": "32Gi"}})
    summary = summary_of(committed.write_job("other", pool="lab"))
    assert (summary["after"]["hourlyCost"], summary["jobs"][0]["load"]["hourlyCost"]) == (None, None)
    text = against(committed)
    assert "$40.00 → $40.00 + unknown an hour\n" in text
    assert "$0.00" not in text
    assert "accelerators, price unknown" in against(committed.write_job(pool="lab"))


def test_the_platforms_changes_are_told_and_danger_comes_first(committed):
    volumes = {"kept": CLAIM, "cache": CLAIM | {"disposable": True}}
    commit(committed.write_stack(pools={"gpu": GPU}, volumes=volumes).directory)
    committed.write_job(image="example.com/train:2")
    committed.write_stack(
        pools={"gpu": GPU | {"nodes": 6}, "more": GPU},
        volumes={},
        queues={"team": {"quota": {"gpu": {"nodes": 1}}}},
        policy={"onEdit": "restart"},
    )
    summary = summary_of(committed)
    assert {(part["action"], part["kind"], part["name"]) for part in summary["parts"]} == {
        ("update", "pool", "gpu"),
        ("create", "pool", "more"),
        ("create", "plugin", "nvidia on more"),
        ("create", "queue", "team"),
        ("create", "operator", "kueue"),
        ("release", "volume", "kept"),
        ("delete", "volume", "cache"),
        ("update", "settings", "policy"),
    }
    for text in (against(committed), against(committed, "--markdown").replace("`", "")):
        order = [text.index(part) for part in ("Stops train", "Deletes volume cache and the data", "scratch", "4 → 6")]
        assert order == sorted(order)


@pytest.mark.parametrize(
    ("before", "after", "detail"),
    [
        ([], ["gpu-3"], "`exclude` adds `gpu-3`"),
        (["gpu-1", "gpu-2"], ["gpu-2", "gpu-3"], "`exclude` adds `gpu-3` and removes `gpu-1`"),
        ([], ["a", "b", "c", "d"], "`exclude`"),
    ],
)
def test_a_few_excluded_nodes_are_named(files, before, after, detail):
    commit(files.write_stack(pools={"gpu": GPU | {"nodes": 8, "exclude": before}}).directory)
    (part,) = summary_of(files.write_stack(pools={"gpu": GPU | {"nodes": 8, "exclude": after}}))["parts"]
    assert part["detail"] == detail


def test_a_change_to_the_program_is_said_to_be_unseen(committed):
    assert "not shown" not in against(committed.write("jobs/dev/train/train.py", "two"))
    assert "What changed in __main__.py is not shown" in against(committed.write("__main__.py", "import mine\n"))


def test_a_job_that_does_not_load_is_an_error_and_not_a_removal(committed):
    summary = summary_of(committed.write_job(nodse=2), status=1)
    assert ([problem["code"] for problem in summary["problems"]], summary["jobs"]) == (["unknown-key"], [])


def test_against_reads_a_project_in_a_subfolder_and_runs_and_changes_nothing(tmp_path):
    commit(tmp_path)
    files = Files(tmp_path / "infra" / "training").write_job().write("__main__.py", "raise SystemExit('ran')")
    assert [job["detail"] for job in summary_of(files)["jobs"]] == ["new job"]
    commit(tmp_path)
    shutil.rmtree(files.directory / "jobs")
    before = tree(tmp_path), git(tmp_path, "status", "--porcelain")
    assert [job["action"] for job in summary_of(files)["jobs"]] == ["remove"]
    assert (tree(tmp_path), git(tmp_path, "status", "--porcelain")) == before


def test_a_base_that_does_not_load_and_a_new_secret_value_are_told(committed):
    path = committed.directory / "Pulumi.dev.yaml"
    good = path.read_text() + "  demo:hub:\n    secure: v1:one\n"
    commit(committed.write(path, good).directory)
    assert "secret value demo:hub" in against(committed.write(path, good.replace("v1:one", "v1:two")))
    commit(committed.write(path, "config: [").directory)
    assert "where the stack does not load" in against(committed.write(path, good))


def test_failures_are_explained_also_as_a_comment(files, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    assert "git checkout" in against(files, status=1)
    commit(files.directory)
    assert "git knows no commit --output=x" in command(files, "diff", "--against=--output=x", status=1)
    comment = command(files, "diff", "--markdown", status=1)
    assert comment.startswith("### ❌")
    assert "cannot reach the cluster" in comment
    for wrong in (["--from", "dev"], ["--drift", "--against", "HEAD"], ["--json", "--markdown"]):
        command(files, "diff", *wrong, status=2)


def test_two_stacks_are_compared_by_content_and_size(files):
    files.write_stack("prod", pools={"gpu": GPU | {"nodes": 8}}, overrides={"same": {"nodes": 4}})
    files.write_job("same").write_job("same", "prod", run=3).write_job("new").write_job("old", "prod")
    files.write_job("ahead", image="example.com/train:2").write_job("ahead", "prod")
    files.write_job("labelled", labels={"a": "b"}).write_job("labelled", "prod")
    result = data(files, "diff", "--from", "dev", "--to", "prod")
    jobs = {job["job"]: job for job in result["jobs"]}
    assert {name: (job["content"], job["changed"]) for name, job in jobs.items()} == {
        "same": ("same", []),
        "new": ("source-only", []),
        "old": ("target-only", []),
        "ahead": ("differs", ["image"]),
        "labelled": ("differs", []),
    }
    assert [jobs["same"][side]["load"]["accelerators"] for side in ("source", "target")] == [8, 32]
    text = command(files, "diff", "--from", "dev", "--to", "prod")
    assert text.startswith("dev to prod: 3 jobs to promote")
    assert "nodes 4 → 8" in text


@pytest.mark.parametrize(
    ("phase", "policy", "actions", "after"),
    [
        ("running", {}, {"hold", "spare"}, 16),
        ("running", {"onEdit": "restart"}, {"start", "stop"}, 8),
        ("queued", {}, {"start", "cancel"}, 8),
        ("succeeded", {}, {"start", "remove"}, 8),
    ],
)
def test_what_happens_to_a_run_follows_from_its_state(files, phase, policy, actions, after):
    before = observed(files.write_stack(policy=policy).write_job().write_job("dropped", args=["other"]), phase)
    shutil.rmtree(files.directory / "jobs/dev/dropped")
    summary = of_runs(files.write_job(run=2).plan(), before)
    assert ({job.action for job in summary.jobs}, summary.after.accelerators) == (actions, after)
    assert ["(running for 3h)" in danger for danger in summary.dangers] == [True] * ("stop" in actions)


def test_a_stop_that_only_pulumi_foresees_is_a_danger(files):
    before, plan = observed(files.write_job()), files.plan()
    name, parent = plan.runs[0].name, "urn:pulumi:dev::demo::trainstack:jobs:BatchJob"
    step = Step("delete", f"{parent}$kubernetes:batch/v1:Job::{name}", f"{parent}::{name}", True, {}, None, False)
    assert with_steps(of_runs(plan, before), plan, before, [step]).dangers == [f"Stops `{name}` (running for 3h)."]


@pytest.mark.parametrize(
    ("op", "old", "new", "detail"),
    [
        ("create", None, {"data": {"gpu": "a"}}, "`exclude` adds `a`"),
        ("update", {"data": {"gpu": "a", "cpu": "c"}}, {"data": {"gpu": "a\nb", "cpu": "c"}}, "`exclude` adds `b`"),
        ("delete", {"data": {"gpu": "a"}}, None, "`exclude` removes `a`"),
    ],
)
def test_a_preview_shows_an_exclusion_as_a_change_of_its_pool(files, op, old, new, detail):
    before, plan = observed(files.write_job()), files.plan()
    step = Step(op, "urn:pulumi:dev::demo::kubernetes:core/v1:ConfigMap::demo-dev-excluded", "", True, old, new, False)
    summary = of_runs(plan, before)
    assert "without a Pulumi preview" in summary.basis
    summary = with_steps(summary, plan, before, [step])
    assert summary.parts == [PartChange("update", "pool", "gpu", detail)] and "without" not in summary.basis


TOKENS = {
    "a variable": lambda token: {"env": {"ANYTHING": token}},
    "a step's variable": lambda token: {"init": [{"name": "a", "command": ["true"], "env": {"X": token}}]},
    "a sweep": lambda token: {"matrix": {"WHO": [token, "b"]}},
    "a variable and a command": lambda token: {"env": {"API_KEY": token}, "args": [f"login {token}"]},
    "a flag": lambda token: {"args": ["--hub-token", token, f"--password={token}", f"x --api-key '{token}'"]},
    "an address": lambda token: {"args": [f"https://me:{token}@example.com/repo"]},
    "a known form": lambda token: {"args": [f"hf_{token}{token}"]},
    "a file": lambda token: {"files": {"train.py": token}},
    "a patch": lambda token: {
        "patch": {
            "spec": {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "X", "value": token}]}]}}}
        }
    },
    "a mistake": lambda token: {"env": [f"HF_TOKEN={token}"]},
}


@pytest.mark.parametrize("place", TOKENS)
def test_no_token_is_shown(committed, place):
    old, new = "Zk81pQw7mX", "Rt55vBn2cY"
    commit(committed.write_job(**TOKENS[place](old)).directory)
    committed.write_job(**TOKENS[place](new)).write_job("added", **TOKENS[place](new))
    output = against(committed, "--json", status=int(place == "a mistake"))
    assert json.loads(output)["raw"] or json.loads(output)["problems"]
    assert old not in output
    assert new not in output


def test_an_error_from_pulumi_quotes_no_variable(files):
    stack = files.write_job(env={"ANYTHING": "Zk81pQw7mX"}).plan().stack
    summary = Summary("dev", "", failure='Invalid value: EnvVar{Name:"ANYTHING", Value:"Zk81pQw7mX"}')
    assert scrubbed(summary, stack).failure.endswith('Value:"[hidden]"}')


def test_an_error_from_pulumi_quotes_no_variable_of_a_launcher(files):
    stack = files.write_job(kind="mpi", launcher={"env": {"ANYTHING": "Zk81pQw7mX"}}).plan().stack
    assert scrubbed(Summary("dev", "", failure='Value:"Zk81pQw7mX"'), stack).failure == 'Value:"[hidden]"'


def test_numbers_are_shown_unless_their_name_is_a_secrets(committed):
    text = against(committed.write_job(env={"MAX_TOKENS": "4096", "DB_PASSWORD": "123456", "PIN": "7788"}), "--raw")
    assert ("4096" in text, "123456" in text, "7788" in text) == (True, False, False)


def loud(words):
    """A summary with `words` wherever a user's text can stand."""
    problems = [Problem(severity, "code", words, 1, words, words, words) for severity in ("error", "warning")]
    job = JobChange("start", words, (words,), Load(1), f"1 pod of {code(words)}", f"{code(words)} → {code(words)}")
    parts = [PartChange("update", f"{words}!", words, code(words))]
    return Summary(words, code(words), True, problems, words, [code(words)], [job], parts, Load(), Load(), words)


def structure(markdown):
    """What a Markdown parser finds outside code."""
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    return [(token.type, "" if token.type in ("fence", "code_inline") else token.content) for token in tokens]


def test_users_text_cannot_break_out_of_a_comment_or_mention_anyone(files):
    pieces = ["@all", "#1", "`", "```", "~~~", "|", "\\", "\n", "\r", "\n\n", "</details>", "<!-- ", "**", "[a](b)"]
    pieces += ["<img src=x>", "> ", " ", "\x1b[2J", "\u202e", "\u2028", "token='", "'", "key=", "://", "&#64;"]
    expected, chance, stack = structure(as_markdown(of_summary(loud("x")))), random.Random(1), files.plan().stack
    for _ in range(150):
        words = "".join(chance.choices(pieces, k=chance.randint(1, 12))) + "x"
        report = of_summary(scrubbed(loud(words), stack))
        assert structure(as_markdown(report)) == expected, words
        assert "<!--" not in as_markdown(report)
        assert as_text(report, raw=True).replace("\n", "").isprintable()


@pytest.mark.parametrize(("count", "words"), [(3000, "x"), (200, "😀" * 300), (1, "y" * 200_000)], ids=range(3))
def test_a_comment_fits_however_large_the_change(count, words):
    one = loud(words)
    lists = (part * count for part in (one.problems, one.failure, one.dangers, one.jobs, one.parts))
    comment = as_markdown(
        of_summary(Summary(words, "basis", True, *lists, Load(), Load(), f"+ {words}\n" * count * 20))
    )
    assert len(comment.encode()) < GITHUB_LIMIT - 1000
    assert comment.count("<details") == comment.count("</details>")
    assert structure(comment)[-3:-1] == [("text", "basis."), ("html_inline", "</sub>")]


def test_a_job_whose_folder_is_as_committed_still_follows_its_overrides(committed):
    committed.write_stack(pools={"gpu": GPU}, overrides={"train": {"nodes": 2}})
    assert [job["changed"] for job in summary_of(committed)["jobs"]] == [["nodes"]]
    commit(committed.directory)
    assert not summary_of(committed)["jobs"]
    assert [job["changed"] for job in summary_of(committed.write_stack(pools={"gpu": GPU}))["jobs"]] == [["nodes"]]


def test_files_that_git_is_told_to_overlook_count_since_an_update_reads_them(committed):
    commit(committed.write_job("other").write(".gitignore", "*.cfg\n").directory)
    git(committed.directory, "update-index", "--assume-unchanged", "jobs/dev/train/train.py")
    committed.write("jobs/dev/train/train.py", "two").write("jobs/dev/other/local.cfg", "")
    changed = {job["job"]: job["changed"] for job in summary_of(committed)["jobs"]}
    assert changed == {"other": ["/job/local.cfg"], "train": ["/job/train.py"]}
