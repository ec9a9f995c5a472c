"""The first release, from git, to run beside today's code."""

import subprocess
from contextlib import contextmanager

from tests.cluster.harness import ROOT
from trainstack.local.files import link

FIRST = "d8cfb1c"


def checkout(directory):
    """None in a clone that lacks the commit."""
    archive = subprocess.run(["git", "archive", FIRST, "trainstack", "components"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    directory.mkdir()
    subprocess.run(["tar", "-x"], cwd=directory, input=archive.stdout, check=True)
    return directory


def use(project, release):
    """Makes the project's `pulumi` and `trainstack` run that release."""
    link(project.directory / "components", release / "components")
    project.env["PYTHONPATH"] = str(release)


def leave(project):
    link(project.directory / "components", ROOT / "components")
    del project.env["PYTHONPATH"]


@contextmanager
def running(project, release):
    use(project, release)
    yield
    leave(project)
