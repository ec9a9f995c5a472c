"""What `trainstack render` prints for each shipped stack, each template, and the stacks in tests/platforms."""

import tempfile
from pathlib import Path

import yaml

from tests.builders import ROOT
from trainstack.engine.render import render, to_yaml
from trainstack.project.scaffold import project_files, write_project

PLATFORMS = ("local", "eks", "gke", "generic")
STACKS = {
    **{stack: (ROOT, stack) for stack in ("dev", "staging", "prod")},
    **{f"platforms-{stack}": (ROOT / "tests" / "platforms", stack) for stack in ("eks", "gke")},
}
NAMES = (*STACKS, *(f"template-{platform}" for platform in PLATFORMS))


def files():
    with tempfile.TemporaryDirectory() as scratch:
        stacks = dict(STACKS)
        for platform in PLATFORMS:
            write_project(Path(scratch, platform), project_files("demo", platform))
            stacks[f"template-{platform}"] = (Path(scratch, platform), "dev")
        return {f"tests/snapshots/{name}.yaml": to_yaml(render(*stack)) for name, stack in stacks.items()}


def snapshot(name):
    """Its objects, without running the program. test_generated.py keeps them current."""
    return list(yaml.load_all((ROOT / "tests" / "snapshots" / f"{name}.yaml").read_bytes(), yaml.CSafeLoader))
