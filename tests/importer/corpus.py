"""The public manifests beside this checkout, each imported into a fresh project.

`python -m tests.importer.corpus` prints the counts that docs/import.md reports.
"""

import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.builders import SHARED
from trainstack.checks.preflight import preflight
from trainstack.importer.importing import ImportedJob, plan_import, write_import
from trainstack.importer.sources import read_sources
from trainstack.local.toolchain import Toolchain
from trainstack.messages.problems import Problem, Refused, errors
from trainstack.plan.stack import plan_stack
from trainstack.project.scaffold import project_files
from trainstack.spec.config import Project
from trainstack.spec.load import load_stack


@dataclass(frozen=True)
class Outcome:
    file: Path
    directory: Path
    job: ImportedJob
    errors: list[Problem]  # of preflight


def manifests(scratch):
    """With the two Helm templates rendered."""
    files = sorted((SHARED / "manifests").glob("*.yaml")) + sorted((SHARED / "workloads").glob("*.yaml"))
    return [_rendered(file, scratch) if file.name.endswith(".helm.yaml") else file for file in files]


def _rendered(template, scratch):
    name = template.name.split("-")[1]
    chart, result = scratch / name, scratch / template.name.replace(".helm", "")
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text(f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n")
    shutil.copy(template, chart / "templates")
    values = Path(__file__).with_name(f"{name}.yaml")
    command = [Toolchain().path("helm"), "template", "run", chart, "--values", values]
    result.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return result


def import_each(files, scratch, platform="local"):
    # The schemas are only for editors, and slow to write 45 times.
    fresh = {path: text for path, text in project_files("demo", platform).items() if not path.startswith("schemas/")}
    outcomes = []
    for file in files:
        directory = scratch / platform / file.stem
        for path, text in fresh.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(text)
        result = plan_import(Project.find(directory), "dev", read_sources([str(file)]), None)
        write_import(result)
        (job,) = result.jobs
        try:
            problems = preflight(plan_stack(load_stack(directory, "dev")))
        except Refused as refusal:
            problems = refusal.problems
        outcomes.append(Outcome(file, directory, job, errors(problems)))
    return outcomes


def main():
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = import_each(manifests(Path(scratch)), Path(scratch))
    for outcome in outcomes:
        notes = ["patch"] * outcome.job.patched + [f"{it.path}: {it.message}" for it in outcome.errors]
        if notes:
            print(outcome.file.name, *notes, sep="\n    ")
    verdicts = Counter(difference.verdict for outcome in outcomes for difference in outcome.job.differences)
    print(f"\nimported {len(outcomes)}, pass preflight {sum(not it.errors for it in outcomes)}, ", end="")
    print(f"patched {sum(it.job.patched for it in outcomes)}, fields not carried over {verdicts['not carried over']}")


if __name__ == "__main__":
    main()
