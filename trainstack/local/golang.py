"""Building the Go programs."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainstack.cluster.polling import polls
from trainstack.local.files import say, tail
from trainstack.local.pins import GO, Build, Manifests
from trainstack.messages.problems import Failure

MODULES = Path(__file__).parent / "go"

# Leaving out inlining and debug information halves the time, and none of these programs is short of speed.
FLAGS = ("-trimpath", "-buildvcs=false", "-gcflags=all=-l -dwarf=false")

_REPORT_SECONDS = 30


def installed_go() -> Path | None:
    """The Go on PATH, if it is new enough."""
    if not (go := shutil.which("go")):
        return None
    answer = subprocess.run([go, "env", "GOVERSION"], capture_output=True, text=True, cwd="/").stdout
    found, needed = ([int(part) for part in re.findall(r"\d+", text.split("rc")[0])[:3]] for text in (answer, GO))
    return Path(go) if found >= needed else None


@dataclass(frozen=True)
class Go:
    program: Path
    scratch: Path
    own_caches: bool

    def env(self) -> dict[str, str]:
        env = {key: value for key, value in os.environ.items() if key not in ("GOOS", "GOARCH", "GOROOT")}
        # -modcacherw lets a plain `rm -r` delete the module cache.
        env |= {"CGO_ENABLED": "0", "GOGC": "400", "GOWORK": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "-modcacherw"}
        if self.own_caches:
            env |= {"GOPATH": str(self.scratch / "path"), "GOCACHE": str(self.scratch / "cache")}
        return env

    def build(self, builds: Sequence[Build], into: Path) -> None:
        """Leaves each program in `into` under its name. Go's caches keep whatever an interrupted call had done."""
        builds = sorted(builds, key=lambda build: -build.minutes)
        modules = {build.module: [same for same in builds if same.module == build.module] for build in builds}
        names = ", ".join(build.name for build in builds)
        minutes = sum(build.minutes for build in builds)
        say(f"Building {names} from source: about {minutes} min on two cores, once. An interrupted build resumes.")
        # All of them need the standard library, which compiles while the network is busy.
        downloads = [(module, ["list", "-deps", *(b.package for b in group)]) for module, group in modules.items()]
        self._run_together("downloading modules", [*downloads, (builds[0].module, ["build", *FLAGS, "std"])])
        self._run_together("compiling", [(module, _build(group, into)) for module, group in modules.items()])

    def source(self, manifests: Manifests) -> Path:
        self._run_together(
            "downloading modules", [(manifests.module, ["mod", "download", "-json", manifests.upstream])]
        )
        answer = self._log(0).read_text()
        return Path(json.JSONDecoder().raw_decode(answer, answer.index("{"))[0]["Dir"]) / manifests.path

    def _log(self, index: int) -> Path:
        return self.scratch / f"{index}.log"

    def _run_together(self, activity: str, commands: Sequence[tuple[str, list[str]]]) -> None:
        self.scratch.mkdir(exist_ok=True)
        running: list[subprocess.Popen[bytes]] = []
        reports = 0
        try:
            for index, (module, arguments) in enumerate(commands):
                with self._log(index).open("w") as log:
                    # The first takes longest. The others fill the time in which it cannot use every core.
                    command = [*(["nice"] if index else []), str(self.program), *arguments]
                    running.append(
                        subprocess.Popen(command, cwd=MODULES / module, env=self.env(), stdout=log, stderr=log)
                    )
            for elapsed in map(int, polls()):
                if (codes := [process.poll() for process in running]) == [0] * len(running):
                    return
                if failed := [self._log(index) for index, code in enumerate(codes) if code]:
                    raise Failure(
                        f"Go failed while {activity}:\n{tail(failed[0])}",
                        "it needs a Go module proxy (GOPROXY), 8 GB of disk and 6 GB of memory; rerun to resume",
                    )
                if elapsed // _REPORT_SECONDS > reports:
                    reports += 1
                    say(f"  {activity}, {elapsed // 60}:{elapsed % 60:02} so far")
        finally:
            for process in running:
                process.terminate()
                process.wait()


def _build(builds: Sequence[Build], into: Path) -> list[str]:
    link_flags = " ".join(["-s -w", *(build.link_flags for build in builds)])
    return ["build", *FLAGS, f"-ldflags={link_flags}", "-o", f"{into}/", *(build.package for build in builds)]
