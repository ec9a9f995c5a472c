"""A stack's one way to its cluster, which its provider, its observer and its CRD installer share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pulumi
import pulumi_kubernetes

from trainstack.cluster.client import Kube, Unreachable
from trainstack.cluster.connect import Kubeconfig, connect, context_of
from trainstack.engine.runtime import is_offline, settle
from trainstack.messages.problems import Failure
from trainstack.plan.site import Site

# A path, the text, or the mapping that pulumi-eks gives.
KubeconfigInput = pulumi.Input[str] | pulumi.Input[Mapping[str, Any]]

_ANY_OBJECT = "kubernetes:core/v1:ConfigMap"


class Connection:
    """Through `kubeconfig`, or without one through the user's own."""

    def __init__(self, site: Site, kubeconfig: KubeconfigInput | None = None) -> None:
        self._site = site
        self._output: pulumi.Output[Any] | None = None if kubeconfig is None else pulumi.Output.from_input(kubeconfig)

    def kube(self) -> Kube:
        if self._output is not None and self._given is None:
            fix = "none is needed if this update makes the cluster: `pulumi up` waits for it, and then looks"
            raise Unreachable("the kubeconfig is not known until the update", fix)
        return connect(self._site, self._given)

    def provider(self, parent: pulumi.Resource) -> pulumi_kubernetes.Provider:
        context: pulumi.Input[str] = context_of(self._site)
        # Left unset, this would store one laptop's $KUBECONFIG in the state. Empty, it follows the usual rules.
        kubeconfig: pulumi.Input[str] = ""
        if self._output is not None:
            given = self._given
            context = given.context if given else context
            # Through the Output, so that the cluster is destroyed after what is in it.
            kubeconfig = self._output.apply(lambda _: given.for_provider if given else "")
            kubeconfig = kubeconfig if given and given.is_file else pulumi.Output.secret(kubeconfig)
        # Retained data and the repair of an interrupted update rely on adopting objects, which from 4.29 is an option.
        has_option = hasattr(pulumi_kubernetes.ProviderArgs, "upsert_existing_objects")
        adopting: dict[str, Any] = {"upsert_existing_objects": True} if has_option else {}
        return pulumi_kubernetes.Provider(
            "cluster",
            context=context,
            kubeconfig=kubeconfig,
            # Replacing the provider replaces every object, and a new server address or certificate would do that.
            cluster_identifier=self._site.id,
            # Set in someone's environment, this would let an outage erase every run from the state.
            delete_unreachable=False,
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=pulumi.ResourceOptions(parent=parent),
            **adopting,
        )

    @cached_property
    def _given(self) -> Kubeconfig | None:
        """Waits for it. None if there is none, under mocks, and while a preview does not know it."""
        if self._output is None or is_offline():
            return None
        settled = settle(self._output)
        if not settled.known and pulumi.runtime.is_dry_run():
            return None
        if not settled.value:
            fix = "fix the error above, if there is one, or include what it comes from in --target"
            raise Failure("the kubeconfig has no value, so nothing was changed", fix)
        return Kubeconfig.read(settled.value, self._site)


def refuse_provider(stack: pulumi.Resource, parent: pulumi.Resource | None, has_kubeconfig: bool) -> None:
    """Someone else's provider lacks the settings that keep runs safe, and the observer cannot look through it.

    A kubeconfig overrides a provider that is only inherited, as a provider of its own would.
    """
    given, inherited = stack.get_provider(_ANY_OBJECT), parent.get_provider(_ANY_OBJECT) if parent else None
    if given and given is not inherited:
        fix = "take the provider out of opts, and pass its kubeconfig as kubeconfig="
        raise Failure("TrainingStack cannot use the Kubernetes provider in its opts: it makes its own", fix)
    if given and not has_kubeconfig:
        fix = "pass that provider's kubeconfig, or the path of your own, as kubeconfig="
        raise Failure("TrainingStack cannot use its parent's Kubernetes provider: it makes its own", fix)
