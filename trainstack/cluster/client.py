"""A connection to one named context, speaking plain dicts. The official client does the logging in."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import urllib3
from kubernetes import client, config

from trainstack.cluster.names import LOCAL_CONTEXT
from trainstack.messages.problems import Failure
from trainstack.objects.manifest import Manifest

T = TypeVar("T")
R = TypeVar("R")

_TIMEOUT = (5, 60)
_PAGE_SIZE = 500
_PARALLEL_REQUESTS = 8
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_NOT_KUBERNETES = "its address does not answer as Kubernetes does; a proxy may be in the way"


class Unreachable(Failure):
    """No answer from the cluster, or no way to log in to it."""


class Rejected(Failure):
    """The API server's refusal of one request."""

    def __init__(self, status: int, message: str, subject: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.subject = subject  # the object that the answer names, if it names one


def collection(api_version: str, kind: str, namespace: str | None = None) -> str:
    """The URL path that lists a kind."""
    name = kind.lower()
    plural = f"{name}es" if name.endswith("s") else f"{name[:-1]}ies" if name.endswith("y") else f"{name}s"
    root = "/apis" if "/" in api_version else "/api"
    return f"{root}/{api_version}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"


def path_of(obj: Manifest) -> str:
    metadata = obj["metadata"]
    return f"{collection(obj['apiVersion'], obj['kind'], metadata.get('namespace'))}/{metadata['name']}"


def _object(data: bytes) -> Manifest | None:
    try:
        found = json.loads(data)
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


class Kube:
    def __init__(self, context: str, kubeconfig: Path | None = None) -> None:
        self.context = context
        settings = client.Configuration()
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        try:
            config.load_kube_config(  # type: ignore[no-untyped-call]
                str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG") or "~/.kube/config",
                context,
                settings,
                # Otherwise a refreshed token is written back into the user's file.
                persist_config=False,
            )
        except config.ConfigException as error:
            raise self._unreachable("the kubeconfig has no usable context of that name") from error
        except Exception as error:
            # Its text may quote the file, which holds credentials.
            raise self._unreachable(f"the kubeconfig cannot be read ({type(error).__name__})") from error
        settings.retries, settings.connection_pool_maxsize = 1, _PARALLEL_REQUESTS
        self._api = client.ApiClient(settings)

    def get(self, path: str, **query: str) -> Manifest | None:
        """One object, or None if there is none."""
        try:
            return self.request("GET", path, **query)
        except Rejected as error:
            if error.status == 404:
                return None
            raise

    def find(self, path: str) -> Manifest | None:
        """As `get`, but None only if the API server says so of this very object. A proxy's 404 is no proof."""
        try:
            return self.request("GET", path)
        except Rejected as error:
            if error.status == 404 and error.subject:
                return None
            raise

    def items(self, path: str, *, metadata_only: bool = False, required: bool = False, **query: str) -> list[Manifest]:
        """A collection's objects. A kind that the cluster does not know has none, unless it is `required`."""
        accept = _METADATA_ONLY if metadata_only else "application/json"
        items: list[Manifest] = []
        query["limit"] = str(_PAGE_SIZE)
        while True:
            try:
                page = self._parsed(self._send("GET", path, query, accept=accept))
            except Rejected as error:
                if error.status == 404 and not required:
                    return []
                raise
            if "items" not in page:
                raise self._unreachable(_NOT_KUBERNETES)
            items += page["items"] or ()
            if not (token := page.get("metadata", {}).get("continue")):
                return items
            query["continue"] = token

    def each(self, request: Callable[[T], R], subjects: Iterable[T]) -> list[R]:
        """One request for each subject, several at a time."""
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            return list(pool.map(request, subjects))

    def serves(self, api_version: str, plural: str) -> bool:
        """Whether the cluster knows a kind of an API group. Any user may ask."""
        return any(each["name"] == plural for each in (self.get(f"/apis/{api_version}") or {}).get("resources", ()))

    def apply(self, obj: Manifest, **query: str) -> Manifest:
        """Server-side apply, taking over any field that someone else has set."""
        query = {"fieldManager": "trainstack", "force": "true", **query}
        return self.request("PATCH", path_of(obj), obj, "application/apply-patch+yaml", **query)

    def create(self, obj: Manifest) -> Manifest:
        return self.request("POST", path_of(obj).rpartition("/")[0], obj)

    def patch(self, path: str, changes: Manifest) -> Manifest:
        return self.request("PATCH", path, changes, "application/merge-patch+json")

    def delete(self, path: str, **preconditions: str) -> bool:
        """Deletes an object and, in the background, what it owns. False if it was gone already.

        A `uid` or `resourceVersion` that is not the object's is rejected as a conflict.
        """
        options = {"propagationPolicy": "Background"} | ({"preconditions": preconditions} if preconditions else {})
        try:
            self.request("DELETE", path, options)
        except Rejected as error:
            if error.status != 404:
                raise
            return False
        return True

    def lines(self, path: str, **query: str) -> Iterator[str]:
        """A text response as it arrives, such as a followed log."""
        response = self._send("GET", path, query, accept="*/*", stream=True)
        try:
            # Iterating the response itself would wait for 64 KiB.
            pending = b""
            for chunk in response.stream(4096):
                *whole, pending = (pending + chunk).split(b"\n")
                yield from (line.decode(errors="replace") for line in whole)
            if pending:
                yield pending.decode(errors="replace")
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable("the connection broke") from error

    def request(
        self, method: str, path: str, body: Manifest | None = None, content: str = "application/json", /, **query: str
    ) -> Manifest:
        return self._parsed(self._send(method, path, query, body, content))

    def _parsed(self, response: urllib3.BaseHTTPResponse) -> Manifest:
        if (found := _object(response.data)) is None:
            raise self._unreachable(_NOT_KUBERNETES)
        return found

    def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: Manifest | None = None,
        content: str = "application/json",
        accept: str = "application/json",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        settings = self._api.configuration
        headers = {"Accept": accept, "Content-Type": content, "User-Agent": "trainstack"}
        # Asked for on each request, so that an expired EKS or GKE token is renewed.
        headers |= {entry["key"]: entry["value"] for entry in settings.auth_settings().values()}
        try:
            response: urllib3.BaseHTTPResponse = self._api.rest_client.pool_manager.request(
                method,
                f"{settings.host.rstrip('/')}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=_TIMEOUT[0], read=None if stream else _TIMEOUT[1]),
                preload_content=not stream,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            tls = isinstance(getattr(error, "reason", error), urllib3.exceptions.SSLError)
            cause = "has a certificate that the kubeconfig does not trust" if tls else "does not answer"
            raise self._unreachable(f"{settings.host} {cause}") from error
        if response.status == 401:
            raise self._unreachable("it does not accept the kubeconfig's credentials")
        if response.status >= 400:
            status = _object(response.data) or {}
            message = status.get("message") or response.data.decode(errors="replace")
            # When a log-in plugin fails, as it does once a session has expired, the client goes on without a token.
            if response.status == 403 and 'User "system:anonymous"' in message:
                raise self._unreachable("logging in gave no credentials")
            raise Rejected(response.status, message, status.get("details", {}).get("name"))
        return response

    def _unreachable(self, cause: str) -> Unreachable:
        fix = f"make `kubectl --context {self.context} get pods` work, or name your own context in TRAINSTACK_CONTEXT"
        if self.context == LOCAL_CONTEXT:
            fix = 'run `trainstack local up`, then `eval "$(trainstack local env)"`'
        return Unreachable(f"cannot reach the cluster of context {self.context}: {cause}", fix)
