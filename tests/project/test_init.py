import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.builders import ROOT
from tests.generated.snapshots import PLATFORMS
from trainstack.checks.preflight import preflight
from trainstack.messages.problems import Failure
from trainstack.plan.stack import plan_stack
from trainstack.project import scaffold
from trainstack.project.scaffold import project_files, project_name, requirement, write_project
from trainstack.spec.load import load_stack

FILES = {"jobs/dev/a/job.yaml": "", "README.md": "new", "Pulumi.yaml": ""}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_template_has_no_problem(platform, tmp_path):
    write_project(tmp_path / "new" / "demo", project_files("demo", platform))
    plan = plan_stack(load_stack(tmp_path / "new" / "demo", "dev"))
    assert (plan.site.platform, len(plan.runs), preflight(plan)) == (platform, 1, [])


@pytest.mark.parametrize("stack", ["staging", "prod"])
def test_a_shipped_stack_has_no_problem_and_queues_every_job(stack):
    plan = plan_stack(load_stack(ROOT, stack))
    assert preflight(plan) == []
    assert plan.runs
    assert all(run.spec.queue for run in plan.runs)


@pytest.mark.parametrize(
    ("folder", "name"), [("My_Project v2", "my-project-v2"), ("2026-llm", "llm"), ("学習", "training"), ("no", "no")]
)
def test_any_folder_gives_a_project_name_that_loads(folder, name, tmp_path):
    write_project(tmp_path / folder, project_files(project_name(Path(folder)), "local"))
    assert load_stack(tmp_path / folder, "dev").project == name


def test_init_refuses_to_overwrite(files):
    before = sorted(files.directory.rglob("*"))
    done = files.trainstack("init", ".")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: . already has Pulumi.dev.yaml, Pulumi.yaml, __main__.py\n")
    assert sorted(files.directory.rglob("*")) == before


def test_a_project_goes_beside_other_files(tmp_path):
    (tmp_path / ".git").mkdir()
    write_project(tmp_path, FILES)
    assert {path.name for path in tmp_path.iterdir()} == {".git", "jobs", "README.md", "Pulumi.yaml"}


@pytest.mark.parametrize("target", ["file", "file/below"])
def test_a_file_in_the_way_is_refused(target, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(Failure, match=r"is not a folder|cannot write"):
        write_project(tmp_path / target, FILES)
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(("step", "target"), [("write_text", "new"), ("write_text", "."), ("rename", ".")])
def test_a_failure_leaves_nothing(step, target, tmp_path, monkeypatch):
    real = getattr(Path, step)

    def failing(path, *arguments, **options):
        if path.name == "Pulumi.yaml":
            raise OSError(28, "No space left on device")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(Failure, match="No space left"):
        write_project(tmp_path / target, FILES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (None, "trainstack==1.2.3"),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, "-e file:///a%20b"),
        ({"url": "file:///src", "dir_info": {}}, "trainstack @ file:///src"),
        (
            {"url": "ssh://git@example.com/all", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "ts"},
            "trainstack @ git+ssh://git@example.com/all@abc#subdirectory=ts",
        ),
    ],
)
def test_the_requirement_is_where_trainstack_came_from(origin, line, monkeypatch):
    found = SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr(
        scaffold, "metadata", SimpleNamespace(distributions=lambda name: [found], version=lambda _: "1.2.3")
    )
    assert requirement() == line
