"""docs/checks.md, from the catalogue of codes."""

from trainstack.checks.codes import GROUPS

INTRODUCTION = """\
<!-- Generated from trainstack/checks/codes.py by `python -m tests.generate checks`. -->
# Problem codes

Every problem ends with its code in brackets, and has it as `code` in `--json`. Codes are stable.
An error stops the deployment. A warning does not, unless the stack's policy has `warningsAsErrors`.
A reminder is a warning about what preflight cannot see, and never stops it.
`ignore: [CODE]` in a job silences a warning for that job, and does not make a new run.
[Preflight](preflight.md) says how the checks work.
"""


def files():
    sections = [
        f"\n## {group}\n\n| Code | Severity | Meaning |\n|---|---|---|\n"
        + "".join(f"| `{name}` | {code.severity} | {code.meaning} |\n" for name, code in codes.items())
        for group, codes in GROUPS.items()
    ]
    return {"docs/checks.md": INTRODUCTION + "".join(sections)}
