"""The manual's tables list exactly the codes that `status` and `import` give."""

import ast
import re
from typing import get_args, get_type_hints

from tests.builders import ROOT
from trainstack.plan.health import HEALTH_STEP
from trainstack.runs.decide import Held


def documented(page):
    cells = re.findall(r"(?m)^\| (`[^|]*)\|", (ROOT / "docs" / page).read_text())
    return {code for cell in cells for code in re.findall(r"`(.*?)`", cell)}


def given_to(*classes):
    """The literal first arguments of their constructors."""
    return {
        node.args[0].value
        for path in (ROOT / "trainstack").rglob("*.py")
        if any(f"{name}(" in path.read_text() for name in classes)
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in classes
        if node.args and isinstance(node.args[0], ast.Constant)
    }


def test_troubleshooting_lists_every_reason():
    holds = get_args(get_type_hints(Held)["reason"])
    assert documented("troubleshooting.md") == given_to("Reason", "Waiting") | {HEALTH_STEP, *holds}


def test_the_import_page_lists_every_defect():
    assert documented("import.md") == given_to("Defect")
