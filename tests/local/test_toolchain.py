"""Installing the toolchain, with scripts in place of Go and Pulumi, and keeping track of background processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.harness import wait_for
from trainstack.local import toolchain as toolchain_module
from trainstack.local.daemons import Daemon, Daemons
from trainstack.local.golang import installed_go
from trainstack.local.toolchain import Toolchain, download_provider, provider_plugin
from trainstack.messages.problems import Failure

# Builds whatever it is asked for, and notes that in ./built. It waits while ./hold exists, and fails if ./broken does.
GO = """
[ "$1" = env ] && exec echo go1.99.0
here=$(dirname "$0")
while [ "$1" != -o ]; do [ $# = 0 ] && exit; shift; done
into=$2; shift 2
echo "$@" >> "$here/built"
while [ -e "$here/hold" ]; do sleep 0.05; done
[ -e "$here/broken" ] && echo "no space left on device" && exit 1
for package; do [ "$package" = . ] && package=$PWD; echo program > "$into/$(basename "$package")"; done
"""
INSTALL_KWOK = [sys.executable, "-c", "from trainstack.local.toolchain import Toolchain; Toolchain().path('kwok')"]
PLUGIN = f'"$PULUMI_HOME/{provider_plugin()}"'
SAVE_PLUGIN = f"mkdir -p $(dirname {PLUGIN}); echo release > {PLUGIN}"


def script(path: Path, text: str) -> Path:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def toolchain(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Toolchain:
    script(tmp_path / "go", GO)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TRAINSTACK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CI", "true")
    return Toolchain()


def test_only_what_is_asked_for_is_built_and_only_once(toolchain: Toolchain, tmp_path: Path) -> None:
    for _ in range(2):
        toolchain.install(["provider", "controllers"])
    assert toolchain.path("provider").read_text() == toolchain.path("controllers").read_text() == "program\n"
    assert (tmp_path / "built").read_text() == ".\n.\n"


def test_a_failed_build_says_why_and_is_tried_again(toolchain: Toolchain, tmp_path: Path) -> None:
    (tmp_path / "broken").touch()
    with pytest.raises(Failure, match="no space left on device"):
        toolchain.path("kwok")
    (tmp_path / "broken").unlink()
    assert toolchain.path("kwok").read_text() == "program\n"


@pytest.mark.parametrize(("interrupt", "builds"), [(False, 1), (True, 2)])
def test_a_second_install_waits_for_the_first_and_takes_over_if_that_is_interrupted(
    toolchain: Toolchain, tmp_path: Path, interrupt: bool, builds: int
) -> None:
    (tmp_path / "hold").touch()
    with subprocess.Popen(INSTALL_KWOK, stderr=subprocess.DEVNULL) as first:
        wait_for((tmp_path / "built").exists)
        with subprocess.Popen(INSTALL_KWOK, stderr=subprocess.PIPE, text=True) as second:
            assert second.stderr
            notice = second.stderr.readline()
            if interrupt:
                first.kill()
            (tmp_path / "hold").unlink()
            second.communicate()
    assert "Waiting for another trainstack" in notice
    assert second.returncode == 0
    assert toolchain.path("kwok").read_text() == "program\n"
    assert len((tmp_path / "built").read_text().splitlines()) == builds


def test_a_cache_that_cannot_be_written_is_a_failure_with_a_fix(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match="set TRAINSTACK_CACHE"):
        Toolchain(tmp_path / "file" / "cache").path("kwok")


@pytest.mark.parametrize(
    ("version", "usable"),
    [("go1.25.9", False), ("go1.26rc3", False), ("go1.26.2", False), ("go1.26.3", True), ("go1.30", True), ("", False)],
)
def test_go_on_path_is_used_only_if_new_enough(
    toolchain: Toolchain, tmp_path: Path, version: str, usable: bool
) -> None:
    go = script(tmp_path / "go", f"echo {version}")
    assert installed_go() == (go if usable else None)


@pytest.mark.parametrize(
    ("pulumi", "downloaded"),
    [
        pytest.param(SAVE_PLUGIN, True, id="works"),
        pytest.param(f'echo bytes > "$TMPDIR/part"; sleep 1.5; {SAVE_PLUGIN}', True, id="slow"),
        pytest.param("exit 255", False, id="refused"),
        pytest.param("exec sleep 600", False, id="silent"),
    ],
)
def test_the_provider_is_downloaded_if_that_gets_going(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, pulumi: str, downloaded: bool
) -> None:
    monkeypatch.setattr(toolchain_module, "_FIRST_BYTE_SECONDS", 30 if pulumi == SAVE_PLUGIN else 1)
    program = download_provider(script(tmp_path / "pulumi", pulumi), tmp_path)
    assert (program and program.read_text()) == ("release\n" if downloaded else None)


@pytest.mark.skipif(sys.platform != "linux", reason="processes are found through /proc")
class TestDaemons:
    def test_another_command_finds_and_stops_them(self, tmp_path: Path) -> None:
        starter = Daemons(tmp_path)
        starter.start(Daemon("sleeper", ["/bin/sleep", "600"]))
        assert list(Daemons(tmp_path).pids()) == ["sleeper"]
        Daemons(tmp_path).stop("sleeper")
        with pytest.raises(Failure, match="sleeper stopped"):
            starter.wait("sleeper", lambda: False)

    def test_a_record_from_before_a_reboot_never_kills_the_process_that_has_its_id_now(self, tmp_path: Path) -> None:
        daemons = Daemons(tmp_path)
        daemons.start(Daemon("bystander", ["/bin/sleep", "600"]))
        pid, started, _ = (tmp_path / "run/bystander.pid").read_text().split()
        (tmp_path / "run/etcd.pid").write_text(f"{pid} {started} another-boot")
        daemons.stop("etcd")
        assert daemons.pids() == {"bystander": int(pid)}
        os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: not daemons.pids())

    def test_one_that_ends_at_its_start_is_reported_with_its_log(self, tmp_path: Path) -> None:
        daemons = Daemons(tmp_path)
        daemons.start(Daemon("etcd", ["/bin/sh", "-c", "echo data is corrupt"]))
        with pytest.raises(Failure, match=r"etcd stopped.*\n +data is corrupt"):
            daemons.wait("kube-apiserver", lambda: False)

    @pytest.mark.parametrize("cause", ["panic: nil map", "fatal error: concurrent map writes"])
    def test_the_cause_of_a_crash_is_shown_however_long_the_stacks_after_it(self, tmp_path: Path, cause: str) -> None:
        daemons = Daemons(tmp_path)
        daemons.start(Daemon("controllers", ["/bin/sh", "-c", f"echo started; echo {cause}; /usr/bin/seq 500"]))
        with pytest.raises(Failure, match=rf"ends:\n +{cause}\n +\.\.\.\n +493\n"):
            daemons.wait("controllers", lambda: False)
