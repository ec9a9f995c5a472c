"""The commands that people run most stay quick by what they leave unimported."""

import os
import sys

import pytest

from tests.cluster.harness import ROOT, TRAINSTACK, run

SLOW = {"pulumi", "pulumi_kubernetes", "kubernetes", "grpc"}


def slow_imports(*arguments):
    log = run(sys.executable, "-X", "importtime", *arguments, cwd=ROOT, env=dict(os.environ)).stderr
    return SLOW & {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


@pytest.mark.parametrize("command", ["--help", "check -s dev"])
def test_it_imports_neither_pulumi_nor_a_kubernetes_client(command):
    assert not slow_imports(TRAINSTACK, *command.split())


def test_such_an_import_would_be_seen():
    assert "pulumi" in slow_imports("-c", "import components.objects")
