"""Answers that are not the API server's usual ones, from a server of the test's own."""

import http.server
import json
import socket
import tempfile
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from trainstack.cluster.client import Kube, Ref, Rejected, Unreachable

PODS = Ref("v1", "Pod", "lab")
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "lab"}}
OXEN = Ref("farm.example/v1", "Ox")


def discovery(plural, kind, namespaced=True):
    entry = {"name": plural, "kind": kind, "namespaced": namespaced}
    return 200, {"resources": [entry, entry | {"name": f"{plural}/status"}]}


def connect(port, directory):
    # As a cloud's credential plugin does once its login has expired.
    expired = {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}}
    config = {
        "clusters": [{"name": "lab", "cluster": {"server": f"http://127.0.0.1:{port}/"}}],
        "users": [{"name": "lab", "user": expired}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return Kube("lab", directory / "kubeconfig")


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((url.path, parse_qs(url.query)))
        answers = self.server.answers.get(url.path, [(404, "404 page not found")])
        status, body = answers.pop(0) if len(answers) > 1 else answers[0]
        if status:
            self.send_response(status)
            self.send_header("Location", "/sign-in")
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = answer


@pytest.fixture
def server(tmp_path, monkeypatch):
    """`answers` has each path's answers in turn, of which the last repeats. Status 0 drops the connection."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.answers, server.requests = {"/api/v1": [discovery("pods", "Pod")]}, []
        server.kube = connect(server.server_port, tmp_path)
        yield server
        server.shutdown()


def forbidden(user):
    return {"message": f'pods is forbidden: User "{user}" cannot list resource "pods"'}


@pytest.mark.parametrize("path", ["/api/v1", "/api/v1/namespaces/lab/pods"])
@pytest.mark.parametrize(
    ("status", "body", "failure", "words"),
    [
        (200, "<html>Sign in</html>", Unreachable, "does not answer as Kubernetes does"),
        (200, '{"signIn": true}', Unreachable, "does not answer as Kubernetes does"),
        (302, "", Unreachable, "does not answer as Kubernetes does"),
        (502, "{cut off", Rejected, "cut off"),
        (401, "", Unreachable, "does not accept the kubeconfig's credentials"),
        (403, forbidden("system:anonymous"), Unreachable, "logging in gave no credentials"),
        (403, forbidden("ada"), Rejected, '^pods is forbidden: User "ada"'),
    ],
)
def test_an_odd_answer_is_a_failure_that_names_its_cause(server, path, status, body, failure, words):
    server.answers[path] = [(status, body)]
    with pytest.raises(failure, match=words):
        server.kube.items(PODS)


def test_a_closed_port_is_unreachable(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="does not answer"):
            connect(closed.getsockname()[1], tmp_path).items(PODS)


@pytest.mark.parametrize("status", [0, 429, 500, 503])
def test_a_read_is_retried(server, status):
    server.answers["/api/v1/namespaces/lab/pods/a"] = [(status, ""), (200, POD)]
    assert server.kube.find(Ref.of(POD)) == POD


@pytest.mark.parametrize("status", [0, 429, 500, 503])
@pytest.mark.parametrize("method", ["POST", "PATCH", "DELETE"])
def test_a_write_is_retried_only_if_it_was_throttled(server, method, status):
    server.answers["/api/v1/namespaces/lab/pods/a"] = answers = [(status, ""), (200, POD), (410, "")]
    if status == 429:
        assert server.kube.request(method, Ref.of(POD), POD) == POD
    else:
        with pytest.raises(Rejected if status else Unreachable):
            server.kube.request(method, Ref.of(POD), POD)
        assert len(answers) == 2


def test_only_a_not_found_that_names_the_object_proves_it_gone(server):
    server.answers["/api/v1/namespaces/lab/pods/a"] = [(404, {"details": {"name": "a"}})]
    assert server.kube.find(PODS.named("a")) is None
    for unproven in (PODS.named("behind-a-proxy"), OXEN.named("a")):
        assert server.kube.get(unproven) is None
        with pytest.raises(Rejected):
            server.kube.find(unproven)


def test_a_kind_is_listed_by_its_discovered_plural_once_it_is_served(server):
    assert server.kube.items(OXEN) == []
    with pytest.raises(Rejected, match="does not serve Ox"):
        server.kube.items(OXEN, required=True)
    server.answers["/apis/farm.example/v1"] = [discovery("oxen", "Ox", namespaced=False)]
    pages = [(200, {"items": [1], "metadata": {"continue": "a+b="}}), (200, {"items": [2]})]
    server.answers["/apis/farm.example/v1/oxen"] = pages
    assert server.kube.items(OXEN, labelSelector="a in (b,c)") == [1, 2]
    assert server.requests[-1][1] == {"labelSelector": ["a in (b,c)"], "limit": ["500"], "continue": ["a+b="]}


def test_discovery_costs_one_request_and_writes_no_file(server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kube = connect(server.server_port, tmp_path)
    kube.each(kube.get, [PODS.named(str(index)) for index in range(20)])
    assert [path for path, _ in server.requests if "/pods/" not in path] == ["/api/v1"]
    assert [path.name for path in tmp_path.iterdir()] == ["kubeconfig"]
