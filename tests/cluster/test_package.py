"""trainstack as its users get it: installed outside the checkout, from the wheel or from a git URL."""

import base64
import io
import json
import os
import re
import shutil
import sys
import sysconfig
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.builders import ROOT
from tests.cluster.harness import clean_env, run, wait_for
from tests.docs.examples import blocks
from tests.generated.snapshots import PLATFORMS
from tests.releases import FIRST
from trainstack.cluster import names
from trainstack.cluster.client import Ref
from trainstack.local.cluster import STATE_VARIABLE, LocalCluster, throwaway
from trainstack.runs import keeper_code, keeper_start

LOCAL_ENV = 'cd demo; eval "$(trainstack local env)";'
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
PIP_INSTALL = f"python -m pip install {' '.join(OFFLINE)}"
VERSION = "python -c 'from importlib.metadata import version; print(version(\"trainstack\"))'"
FOLLOWER = "kind: batch\npool: gpu\nimage: example.com/evaluate:1\ncommand: [evaluate]\nafter: [hello]\n"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that the build leaves nothing in the checkout."""
    folder, env = tmp_path_factory.mktemp("repository"), {"PATH": os.environ["PATH"]}
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT, env=env).stdout
    for file in filter(lambda file: (ROOT / file).is_file(), listed.split("\0")):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init",), ("add", "."), (*author, "commit", "--message=test")):
        run("git", *command, cwd=folder, env=env)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", f"--outdir={folder}", repository, cwd=folder, env={})
    return next(folder.glob("*.whl"))


def install(source, folder):
    """Into a new environment that borrows this one's libraries. A .pth line does not bring the checkout along."""
    venv.create(folder, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (libraries / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python, env = folder / "bin" / "python", dict(os.environ)
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", source, cwd=folder, env=env)
    found = run(python, "-c", "import trainstack; print(trainstack.__file__)", cwd=folder, env=env).stdout
    assert Path(found).is_relative_to(folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return install(f"git+{repository.as_uri()}", tmp_path_factory.mktemp("git"))


def test_the_wheel_holds_the_two_packages_whole_and_nothing_else(wheel, repository):
    listed = run("git", "ls-files", "trainstack", "components", cwd=repository, env=dict(os.environ)).stdout.split()
    expected = {file if file.startswith("trainstack/") else f"trainstack/{file}" for file in listed}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    assert {"trainstack/py.typed", "trainstack/project/templates/common/.gitignore"} <= expected


def test_a_type_checker_sees_the_installed_types(from_wheel, tmp_path):
    (tmp_path / "program.py").write_text(
        "from trainstack.components import TrainingStack, current_stack\n"
        "TrainingStack('fine', current_stack())\n"
        "TrainingStack('wrong', 'dev')\n"
    )
    # Without the other libraries, whose types take most of a minute to read.
    alone = tmp_path / "alone"
    venv.create(alone, symlinks=True)
    (package,) = from_wheel.parent.glob("lib/*/site-packages/trainstack")
    (alone / package.relative_to(from_wheel.parent)).symlink_to(package)
    mypy = (sys.executable, "-m", "mypy", "--strict", f"--python-executable={alone}/bin/python", "program.py")
    found = run(*mypy, cwd=tmp_path, env={}, check=False).stdout.splitlines()
    assert found[0].startswith('program.py:3: error: Argument 2 to "TrainingStack" has incompatible type "str"')
    assert found[1].startswith("Found 1 error")


@pytest.mark.parametrize("platform", PLATFORMS[1:])
def test_a_cloud_project_passes_check(from_git, platform, tmp_path):
    def trainstack(*arguments):
        return run(from_git / "trainstack", *arguments, cwd=tmp_path, env={}).stdout

    trainstack("init", "demo", "--platform", platform)
    assert json.loads(trainstack("check", "-C", "demo", "--json"))["problems"] == []


class User:
    """Someone with an installed trainstack on PATH, who works on a project named demo."""

    def __init__(self, programs, home, cluster):
        self.home, self.demo, self.cluster = home, home / "demo", cluster
        path = f"{programs}:{os.environ['PATH']}"
        self.env = clean_env(cluster) | {STATE_VARIABLE: str(home / "state"), "PATH": path}

    def shell(self, script):
        return run("bash", "-euc", script, cwd=self.home, env=self.env).stdout

    def in_demo(self, script):
        return self.shell(f"{LOCAL_ENV} {script}")

    def add_job(self, name, text):
        (self.demo / "jobs" / "dev" / name).mkdir()
        (self.demo / "jobs" / "dev" / name / "job.yaml").write_text(text)

    def items(self, api_version, kind, selector):
        return self.cluster.kube().items(Ref(api_version, kind, "training"), labelSelector=selector)

    def running(self, job, count):
        """Waits for that many pods, and returns their UIDs."""

        def enough():
            pods = self.items("v1", "Pod", f"{names.JOB}={job}")
            uids = {pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] == "Running"}
            return uids if len(uids) == count else None

        return wait_for(enough, f"{count} running pods of {job}")

    def states(self):
        return {each["job"]: each["state"] for each in json.loads(self.in_demo("trainstack status --json"))["runs"]}

    def see_the_keeper_start_the_follower(self):
        """No command runs between hello's end and the check, so only the keeper can have started it."""
        assert not self.items("v1", "Pod", f"{names.JOB}=follower")
        self.in_demo("trainstack local finish hello")
        self.running("follower", 1)


@contextmanager
def new_user(programs, home):
    with throwaway(LocalCluster.of(home / "demo", home / "state").home) as cluster:
        yield User(programs, home, cluster)


@pytest.mark.parametrize("source", ["from_wheel", pytest.param("from_git", marks=pytest.mark.long)])
def test_a_new_project_deploys_and_its_keeper_works(source, request, wheel, repository, tmp_path):
    with new_user(request.getfixturevalue(source), tmp_path) as user:
        steps = user.shell("trainstack init demo").partition("Next:")[2]
        commit = run("git", "rev-parse", "HEAD", cwd=repository, env=user.env).stdout.strip()
        origin = wheel.as_uri() if source == "from_wheel" else f"git+file://localhost{repository}@{commit}"
        assert (user.demo / "requirements.txt").read_text() == f"trainstack @ {origin}\n"
        if source == "from_git":
            user.shell(f"{PIP_INSTALL} --dry-run -r demo/requirements.txt")
        assert "kind: JobSet" in user.shell("trainstack render -C demo")
        user.add_job("follower", FOLLOWER)
        written = {path: path.read_bytes() for path in user.demo.rglob("*") if path.is_file()}
        assert not [path for path in written if path.suffix == ".pyc"]

        user.shell(steps.replace("pulumi up", "pulumi up --yes"))
        user.running("hello", 2)
        user.see_the_keeper_start_the_follower()
        status = json.loads(user.in_demo("trainstack status --json"))
        assert status["keeper"]["state"] == "alive"
        assert {each["job"]: each["state"] for each in status["runs"]} == {"hello": "succeeded", "follower": "running"}
        assert {path: path.read_bytes() for path in written} == written

        # On a real cluster the keeper runs from this archive. tests/kubelet runs the checkout's, so they must agree.
        (code,) = user.items("v1", "ConfigMap", f"{names.ROLE}=keeper")
        archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(code["binaryData"][keeper_start.CODE])))
        assert {name: archive.read(name) for name in archive.namelist()} == keeper_code._sources()


@pytest.mark.long
def test_a_new_projects_readme_can_be_followed(from_git, tmp_path):
    """Its first line installs trainstack and all its libraries into a new environment."""
    with new_user(from_git, tmp_path) as user:
        user.shell("trainstack init demo")
        readme = user.demo / "README.md"
        (block,) = blocks(readme)
        (start,) = re.findall(r"run `(.*?)` before `pulumi up`", readme.read_text())
        output = user.shell("cd demo\n" + block.text.replace("pulumi up", f"{start}\npulumi up --yes"))
        assert re.search(r"(?m)^hello +hello-\w+ .*(pending|running)", output), output
        user.running("hello", 2)


@pytest.mark.long
def test_a_project_from_the_first_releases_init_is_upgraded_while_its_runs_go_on(repository, tmp_path):
    """It follows the manual's steps. That project has `onEdit: restart`, so a run with a new name would be stopped."""
    if run("git", "cat-file", "-e", FIRST, cwd=ROOT, env=dict(os.environ), check=False).returncode:
        pytest.skip("this clone lacks the first release")
    programs = install(f"git+{ROOT.as_uri()}@{FIRST}", tmp_path / "venv")
    with new_user(programs, tmp_path) as user:
        user.shell("trainstack init demo")
        user.add_job("done", FOLLOWER.replace("after: [hello]\n", ""))
        # That release's `local up` would build its own controllers.
        user.cluster.up(["pytorch"])
        user.cluster.select_stack(user.demo, "dev")
        user.in_demo("pulumi up --yes --skip-preview")
        pods = user.running("hello", 2)
        user.running("done", 1)
        user.in_demo("trainstack local finish done")
        before = user.states()
        assert before == {"hello": "running", "done": "succeeded"}
        (done,) = user.items("batch/v1", "Job", f"{names.JOB}=done")
        user.cluster.kube().delete(Ref("batch/v1", "Job", "training", done["metadata"]["name"]))
        before, version = user.states(), user.shell(VERSION)

        (user.demo / "requirements.txt").write_text(f"trainstack @ git+file://localhost{repository}\n")
        user.shell(f"{PIP_INSTALL} -r demo/requirements.txt")
        assert user.shell(VERSION) != version
        user.in_demo("for file in job stack; do trainstack schema $file > schemas/$file.json; done; trainstack check")
        assert user.states() == before
        user.in_demo("trainstack local up && pulumi up --yes && pulumi preview --expect-no-changes")
        assert user.states() == before and user.running("hello", 2) == pods
        assert not user.items("batch/v1", "Job", f"{names.JOB}=done")

        # What is new works with the run that the old release submitted.
        user.add_job("follower", FOLLOWER)
        user.in_demo("pulumi config set trainstack:keeper true")
        user.in_demo("pulumi up --yes --skip-preview")
        assert user.running("hello", 2) == pods
        user.see_the_keeper_start_the_follower()
