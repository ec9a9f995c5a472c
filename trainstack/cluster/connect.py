"""The connection to a stack's cluster."""

import os

from trainstack.cluster import names
from trainstack.cluster.client import Kube, Ref, Rejected
from trainstack.messages.problems import Failure
from trainstack.plan.site import Site


def context_of(site: Site) -> str:
    """The kubeconfig's current context is never used."""
    named = site.environment.cluster.context
    return (os.environ.get("TRAINSTACK_CONTEXT") or named) if named else names.LOCAL_CONTEXT


def connect(site: Site) -> Kube:
    """Connects to the stack's cluster and, if the stack pins a cluster id, verifies it."""
    kube = Kube(context_of(site))
    if pinned := site.environment.cluster.id:
        try:
            found = (kube.get(Ref("v1", "Namespace", name="kube-system")) or {}).get("metadata", {}).get("uid")
        except Rejected as error:
            fix = "get the right to read that namespace, or remove id from trainstack:cluster"
            raise Failure(f"cannot tell which cluster this is: {error.message}", fix) from error
        if found != pinned:
            message = f"context {kube.context} leads to cluster {found}, but stack {site.stack} is pinned to {pinned}"
            raise Failure(message, "point the context at the right cluster, or name another in TRAINSTACK_CONTEXT")
    return kube
