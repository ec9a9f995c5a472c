"""Answers that are not the API server's usual ones, from a server of the test's own."""

import http.server
import json
import threading

import pytest

from trainstack.cluster.client import Kube, Rejected, Unreachable


def forbidden(user):
    return json.dumps({"message": f'pods is forbidden: User "{user}" cannot list resource "pods"'})


@pytest.mark.parametrize(
    ("status", "body", "failure", "words"),
    [
        (200, "<html>Sign in</html>", Unreachable, "does not answer as Kubernetes does"),
        (200, '{"signIn": true}', Unreachable, "does not answer as Kubernetes does"),
        (502, "{cut off", Rejected, "cut off"),
        (401, "", Unreachable, "does not accept the kubeconfig's credentials"),
        (403, forbidden("system:anonymous"), Unreachable, "logging in gave no credentials"),
        (403, forbidden("ada"), Rejected, '^pods is forbidden: User "ada"'),
    ],
)
def test_an_odd_answer_is_a_failure_that_names_its_cause(status, body, failure, words, tmp_path, monkeypatch):
    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        # As a cloud's log-in plugin does once its session has expired.
        expired = {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}}
        config = {
            "clusters": [{"name": "lab", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "lab", "user": expired}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        with pytest.raises(failure, match=words):
            Kube("lab", tmp_path / "kubeconfig").items("/api/v1/pods")
