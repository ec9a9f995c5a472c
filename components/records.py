"""What a stack keeps in the cluster about itself: its ledger, and a receipt for each run that it ever submitted."""

import json
import os
from collections.abc import Sequence
from typing import Any

import grpc  # type: ignore[import-untyped]
import pulumi
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import get_monitor

from trainstack import names
from trainstack.objects.manifest import manifest
from trainstack.plan.site import Site
from trainstack.problems import Failure
from trainstack.runs.deployed import Deployed
from trainstack.runs.ledger import ledger_name
from trainstack.runs.record import OBJECT_KINDS, Record, disposable_objects, owned_objects, receipt

from .objects import declare

_TYPE = "trainstack:runs:Records"
_TRUE = ("1", "true")


class Records(pulumi.ComponentResource):
    """Everything else in the stack depends on `ledger`, so that it is the first to come and the last to go."""

    def __init__(
        self, name: str, site: Site, namespace: Sequence[pulumi.Resource], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(_TYPE, name, None, opts)
        self._site = site
        notes = {names.OWNS: owned_objects(site), names.DISPOSABLE: disposable_objects(site)}
        obj = manifest(
            "v1",
            "ConfigMap",
            ledger_name(site),
            site.namespace,
            labels={names.STACK: site.id, names.ROLE: "ledger"},
            annotations={key: json.dumps(value, sort_keys=True) for key, value in notes.items()},
        )
        self.ledger = declare(obj, self, depends_on=namespace)
        uid = self.ledger.metadata.uid  # type: ignore[attr-defined]
        self.register_outputs({"id": site.id, "namespace": site.namespace, "ledger": uid})

    def add_receipt(self, record: Record, job: pulumi.CustomResource | None) -> None:
        """It follows its new `job`, so that there is never a receipt for a run that was not submitted."""

        def write() -> None:
            declare(receipt(record, self._site), self, depends_on=[self.ledger], ignore_changes=["metadata", "data"])

        async def write_once_created(created: pulumi.CustomResource) -> None:
            # It has no id if --target skipped it.
            if await created.id.future() or pulumi.runtime.is_dry_run():
                write()

        if job is None:
            write()
        else:
            # Not depends_on: a receipt outlives its job, and with that dependency `up --target` corrupts the state.
            pulumi.Output.from_input(write_once_created(job))  # type: ignore[arg-type]


def read_state() -> Deployed:
    """Asks the engine for the stack's last state, before any resource is declared that could change it."""
    organization, project, stack = pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()
    monitor: Any = get_monitor()

    def read(what: str, **arguments: str) -> Any:
        # Not through pulumi.runtime.invoke, which would turn every field of every object into Python values.
        request = ResourceInvokeRequest(tok=f"pulumi:pulumi:{what}")
        request.args.update(arguments)
        return getattr(monitor.Invoke(request), "return")["outputs"]

    # Asked for the resources of a stack that was never saved, the engine crashes. An update saves before it answers,
    # unless it has been told to save only at its end.
    saved = not pulumi.runtime.is_dry_run() and os.environ.get("PULUMI_SKIP_CHECKPOINTS", "").lower() not in _TRUE
    # A backend with the layout of before Pulumi 3.61 takes only the bare name.
    for name in (f"{organization}/{project}/{stack}", stack):
        try:
            if not saved and not read("readStackOutputs", name=name):
                return Deployed()
            return _deployed(read("readStackResourceOutputs", stackName=name))
        except grpc.RpcError as error:
            cause = error.details()
    raise Failure(f"cannot read the stack's state: {cause}", "check that `pulumi stack export` works")


def _deployed(resources: Any) -> Deployed:
    jobs = {f"kubernetes:{version}:{kind}" for version, kind in OBJECT_KINDS}
    outputs, ledger, runs = {}, None, set()
    for urn, resource in resources.items():
        kind, name = resource["type"], urn.rpartition("::")[2]
        if kind == _TYPE:
            outputs = dict(resource["outputs"].items())
        elif f"{_TYPE}$" in urn and name.endswith("-ledger"):
            ledger = resource["outputs"]["metadata"]["uid"]
        elif kind in jobs and "$trainstack:jobs:" in urn:
            runs.add(name)
    return Deployed(outputs.get("id"), outputs.get("namespace"), outputs.get("ledger"), ledger, frozenset(runs))
