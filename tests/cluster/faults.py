"""Outages, killed updates, and commands that run while something else happens."""

import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml


def kubeconfig(project, path, contexts, current=None):
    """Points the project at a kubeconfig with each name of `contexts` leading to a cluster, or a port before one."""
    config = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, (cluster, *port) in contexts.items():
        own = yaml.safe_load(cluster.kubeconfig.read_text())
        server = own["clusters"][0]["cluster"] | ({"server": f"https://127.0.0.1:{port[0]}"} if port else {})
        config["clusters"].append({"name": name, "cluster": server})
        config["users"].append({"name": name, "user": own["users"][0]["user"]})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    path.write_text(json.dumps(config | {"current-context": current or next(iter(contexts))}))
    project.env["KUBECONFIG"] = str(path)


class Relay(socketserver.ThreadingTCPServer):
    """Stands before the shared API server, so that it can go away for one test alone."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), None)
        self.target = urlsplit(yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]).port
        self.down = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self):
        """Refuses new connections too: clients would retry a dropped one for ten seconds each time."""
        self.down = True
        self.shutdown()
        self.server_close()

    def finish_request(self, request, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            while not self.down:
                for side in select.select([request, server], [], [], 0.05)[0]:
                    if self.down or not (data := side.recv(65536)):
                        return
                    (server if side is request else request).sendall(data)


@contextmanager
def updating(project, *arguments):
    """A `pulumi up` that is killed, with its plugins, when the block ends."""
    project.select()
    command = ["pulumi", "--non-interactive", "up", "--yes", "--skip-preview", *arguments]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=project.directory, env=project.env, start_new_session=True, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()
            for entry in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if os.getsid(int(entry.name)) == process.pid:
                        os.kill(int(entry.name), signal.SIGKILL)


@contextmanager
def beside(project, *command):
    """A command that goes on during the block. What it has printed is in `process.output`."""
    project.select()
    output = project.directory.parent / f"output-{time.monotonic_ns()}"
    with output.open("w") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        with subprocess.Popen(command, cwd=project.directory, env=project.env, **streams) as process:
            process.output = output.read_text
            try:
                yield process
            finally:
                process.kill()
