"""The table of what is proved has a row for every kind, and names suites that exist."""

import re

from tests.builders import ROOT
from trainstack.accelerators import PLUGINS
from trainstack.provisioners import PROVISIONERS
from trainstack.recipes import RECIPES
from trainstack.spec.fields import kind_of
from trainstack.volumes import VOLUMES
from trainstack.workloads import WORKLOADS

PAGE = (ROOT / "docs" / "proved.md").read_text()
TABLE = PAGE[PAGE.index("| Part |") :].partition("\n\n")[0]
ROWS = [[cell.strip() for cell in line.split("|")[1:5]] for line in TABLE.splitlines()[2:]]


def test_its_rows_are_the_kinds():
    kinds = {
        "job kind": map(kind_of, RECIPES),
        "workload": (each.kind for each in WORKLOADS),
        "provisioner": map(kind_of, PROVISIONERS),
        "volume": map(kind_of, VOLUMES),
        "plugin": (each.name for each in PLUGINS),
    }
    assert sorted(row[:2] for row in ROWS) == sorted([part, f"`{name}`"] for part in kinds for name in kinds[part])


def test_each_row_names_a_step_and_suites_that_exist():
    for _, name, step, by in ROWS:
        suites = re.findall(r"`([^`]+)`", by)
        assert step in ("rendered", "accepted", "scheduled", "executed"), name
        assert suites and all((ROOT / suite).exists() for suite in suites), name
