"""Replacing several jobs' folders, all or none."""

import shutil
import signal
from pathlib import Path

from trainstack.messages.problems import Failure

# Not a dotfile: while it exists the stack does not load, so even a killed promotion cannot be deployed half done.
UNFINISHED = "UNFINISHED-PROMOTION"


def refuse_if_unfinished(project: Path, stack: str) -> None:
    shown = f"jobs/{stack}/{UNFINISHED}"
    if (project / shown).exists():
        fix = f"if it is not running any more, move the folders in {shown}/old back to jobs/{stack}, and delete {shown}"
        raise Failure(f"another promotion to {stack} has not finished", fix)


def swap_in(project: Path, stack: str, folders: dict[str, Path]) -> None:
    jobs = project / "jobs" / stack
    work = jobs / UNFINISHED
    (work / "old").mkdir(parents=True)
    moved: list[tuple[Path, Path]] = []
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Copying is what can run out of room, so all of it comes before the first rename.
        for job, folder in folders.items():
            shutil.copytree(folder, work / "new" / job, symlinks=True)
        for job in folders:
            for origin, destination in ((jobs / job, work / "old" / job), (work / "new" / job, jobs / job)):
                if origin.exists():
                    moved.append((origin, destination))
                    origin.rename(destination)
    except BaseException:
        for origin, destination in reversed(moved):
            if not origin.exists():
                destination.rename(origin)
        shutil.rmtree(work)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual)
    shutil.rmtree(work)
