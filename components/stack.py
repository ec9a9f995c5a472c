"""TrainingStack: a whole environment and its runs."""

from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar, cast

import pulumi

from trainstack.cluster import names
from trainstack.engine.runtime import resolved
from trainstack.engine.state import PART_TYPE
from trainstack.messages.problems import Failure, Refused, errors
from trainstack.messages.wording import some
from trainstack.objects.fabrics import fabric_objects
from trainstack.objects.holding import held_queue_manifest
from trainstack.objects.platform import needs_held_queue
from trainstack.plan.quota import AuxiliaryPods
from trainstack.plan.run import Run
from trainstack.plan.stack import Plan, plan_stack
from trainstack.plan.teams import team_namespaces
from trainstack.runs.declarations import RunObjects, by_component, new_run
from trainstack.runs.observed import Observed
from trainstack.runs.review import review
from trainstack.runs.update import Update
from trainstack.spec.stack import Stack

from .connection import Connection, KubeconfigInput, refuse_provider
from .device_plugins import COMPONENT_OF_PLUGIN
from .fabrics import Fabrics
from .inputs import Inputs, bind_stack
from .jobs.kinds import COMPONENT_OF_KIND, run_outputs
from .jobs.order import CreationOrder
from .keeper import Keeper
from .namespace import declare_namespace, declare_quota, declare_secret, declare_service_account
from .node_pool import NodePool
from .nodes import DcgmExporter, exclude_nodes
from .objects import declare
from .operators import Operator, to_install
from .priority import TrainingPriority
from .program import as_run_error, find_place, look
from .queue import Queue, QueuePools
from .records import Records, metadata_of
from .storage import Volume
from .team import Team

T = TypeVar("T")


class TrainingStack(pulumi.ComponentResource):
    """Checks the stack, looks at its runs, and only then declares anything. `jobs` is ready to export.

    `inputs` has the value of each `{input: NAME}`. `kubeconfig`, a path, text or mapping, replaces the user's own.
    """

    def __init__(
        self,
        name: str,
        stack: Stack,
        opts: pulumi.ResourceOptions | None = None,
        *,
        inputs: Inputs | None = None,
        kubeconfig: KubeconfigInput | None = None,
    ) -> None:
        self._objects: list[pulumi.CustomResource] = []
        collecting = pulumi.ResourceOptions(transformations=[self._collect])
        super().__init__("trainstack:stack:TrainingStack", name, None, pulumi.ResourceOptions.merge(opts, collecting))
        with as_run_error():
            refuse_provider(self, opts.parent if opts else None, kubeconfig is not None)
            bound = bind_stack(stack, inputs or {})
            plan = plan_stack(bound.spec)
            # A stack that does not load is refused for that, whether or not its cluster can be reached.
            if errors(plan.problems):
                raise Refused(review(plan, None).problems)
            self._site = site = plan.site
            part, deployed = find_place(name, site)
            # It has a URN once all that it depends on exists, which may be the cluster.
            resolved(self.urn)
            self._kubeconfig, connection = kubeconfig, Connection(site, kubeconfig)
            update = look(plan, deployed, connection)
            forecast = update.review if update else review(plan, None)
            if errors(forecast.problems):
                raise Refused(forecast.problems)
            for warning in forecast.problems:
                pulumi.log.warn(str(warning))

            self._root: pulumi.Resource = _Part(part, name, self) if part else self
            self._cluster = connection.provider(self._root)
            group = _Group("Namespace", site.namespace, self._options())
            namespace = [] if update and update.foreign_namespace else declare_namespace(site, group)
            removal = update.removal_token if update else None
            records = Records(name, site, removal, [*namespace, *bound.sources], self._options())

            writer = update if update and update.writes and not pulumi.runtime.is_dry_run() else None
            if writer:
                index = _created(records.index)
                writer.clear_the_way(index["uid"], (index.get("annotations") or {}).get(names.REMOVAL))
                for warning in (each for each in writer.review.problems if each not in forecast.problems):
                    pulumi.log.warn(str(warning))
            self._ledger = records.declare_ledger(bound.public)
            if writer:
                writer.claim(_created(self._ledger)["uid"])

            # By "section/name", as a run's record lists what it relies on.
            self._parts: dict[str, pulumi.Resource] = {}
            self._declare_operators(plan, update)
            self._declare_platform(plan, update)
            records.declare_anchor(stack.environment, self._queued(plan, update), self._existing())
            self._declare_runs(update.run_objects() if update else [new_run(run, site) for run in plan.runs], writer)
            self._declare_protection(name)
        self.jobs = _job_outputs(plan, update.observed if update else Observed())
        self.register_outputs({"jobs": self.jobs})

    @property
    def namespace_output(self) -> pulumi.Output[str]:
        """The namespace's name, for what must wait until it exists."""
        return self._ledger.urn.apply(lambda _: self._site.namespace)

    @property
    def pools(self) -> dict[str, NodePool]:
        return self._parts_of(NodePool)

    @property
    def volumes(self) -> dict[str, Volume]:
        return self._parts_of(Volume)

    @property
    def priorities(self) -> dict[str, TrainingPriority]:
        return self._parts_of(TrainingPriority)

    def _parts_of(self, kind: type[T]) -> dict[str, T]:
        return {key.partition("/")[2]: part for key, part in self._parts.items() if isinstance(part, kind)}

    def _collect(self, args: pulumi.ResourceTransformationArgs) -> None:
        if isinstance(args.resource, pulumi.CustomResource):
            self._objects.append(args.resource)

    def _options(self, needs: Iterable[str] | None = None) -> pulumi.ResourceOptions:
        """For a child. With `needs`, it waits for the ledger and for those of the parts that are declared."""
        if needs is None:
            return pulumi.ResourceOptions(parent=self._root, providers=[self._cluster])
        parts = [self._parts[key] for key in needs if key in self._parts]
        return pulumi.ResourceOptions(parent=self._root, providers=[self._cluster], depends_on=[self._ledger, *parts])

    def _declare_operators(self, plan: Plan, update: Update | None) -> None:
        for name, spec in to_install(plan, update.kube if update else None).items():
            options = self._options(list(self._parts) if name == "kueue" else ())
            self._parts[f"operators/{name}"] = Operator(
                name, spec, plan.site, plan.stack.directory, options, kubeconfig=self._kubeconfig
            )

    def _declare_platform(self, plan: Plan, update: Update | None) -> None:
        site, parts, declared = self._site, self._parts, plan.stack.environment
        occupied = update.observed.occupied_nodes if update else frozenset()
        # A team's pools and priorities are its platform's to declare.
        for name, pool in () if declared.uses else site.pools.items():
            parts[f"pools/{name}"] = NodePool(name, pool.spec, site, occupied, self._options(()))
            for plugin in pool.plugins:
                COMPONENT_OF_PLUGIN[plugin](name, pool.spec, site, self._options([f"pools/{name}"]))
        if declared.dcgm and not declared.uses:
            DcgmExporter("dcgm", site, self._options(f"pools/{name}" for name in site.pools))
        for name, volume in declared.volumes.items():
            parts[f"volumes/{name}"] = Volume(name, volume, site, self._options(()))
        for name, priority in () if declared.uses else declared.priorities.items():
            parts[f"priorities/{name}"] = TrainingPriority(name, priority, site, self._options(()))

        access = _Group("Access", site.namespace, self._options(()))
        declare_quota(site, access)
        exclude_nodes(site, update, access, [self._ledger, *self.pools.values()])
        if declared.keeper:
            Keeper("keeper", site, update.kube if update else None, self._options(()))
        for name, account in declared.service_accounts.items():
            if not account.existing:
                parts[f"serviceAccounts/{name}"] = declare_service_account(name, account, site, access)
        for name, secret in declared.secrets.items():
            if not secret.existing:
                parts[f"secrets/{name}"] = declare_secret(name, secret, site, access)

        if any(not queue.existing for queue in declared.queues.values()):
            parts["flavors"] = QueuePools("pools", site, self._options(["operators/kueue"]))
        runs = self._queued(plan, update)
        for name, queue in declared.queues.items():
            parts[f"queues/{name}"] = Queue(name, queue, site, runs, self._options(["flavors"]))
        teams = [Team(namespace, site, self._options(parts)) for namespace in team_namespaces(declared)]
        if fabric_objects(site):
            after_teams = pulumi.ResourceOptions.merge(self._options(()), pulumi.ResourceOptions(depends_on=teams))
            parts["fabrics"] = Fabrics("pools", site, after_teams)
        if needs_held_queue(plan, update is not None and update.review.decision.has_held_jobs):
            holder = _Group("HeldQueue", site.namespace, self._options(["operators/kueue"]))
            parts["held"] = declare(held_queue_manifest(site), holder)

    @staticmethod
    def _queued(plan: Plan, update: Update | None) -> list[Run | AuxiliaryPods]:
        return [*plan.runs, *(update.review.decision.unplanned_pods(plan) if update else ())]

    def _declare_runs(self, runs: list[RunObjects], writer: Update | None) -> None:
        created, order = [], CreationOrder() if writer else None
        for (kind, name), group in by_component(runs).items():
            uses = dict.fromkeys(key for run in group for key in run.record.uses)
            # Kueue's webhook sees every job, queued or not.
            operators = filter(None, dict.fromkeys((*(run.record.workload_type.operator for run in group), "kueue")))
            options = self._options([*uses, "held", "fabrics", *(f"operators/{operator}" for operator in operators)])
            component = COMPONENT_OF_KIND[kind](name, group, self._site, opts=options, order=order)
            for run, job in component.jobs.items():
                if writer and writer.has_claimed(run):
                    created.append(metadata_of(job).apply(partial(_confirm, writer, run)))
        if writer:
            pulumi.Output.all(*created).apply(lambda _: _release(writer))

    def _existing(self) -> Any:
        """To depend on every object so far. A dependency on one that --target skipped would corrupt the state."""
        objects = list(self._objects)

        async def existing() -> list[pulumi.Resource]:
            return [each for each in objects if pulumi.runtime.is_dry_run() or await each.id.future()]

        return pulumi.Output.from_input(cast(Any, existing()))

    def _declare_protection(self, name: str) -> None:
        """`pulumi destroy` deletes dependents first, so a protected resource stops it only for what that depends on."""
        protect = self._site.environment.policy.protect
        needs = self._existing() if protect else None
        _Group("Protection", name, pulumi.ResourceOptions(parent=self._root, protect=protect or None, depends_on=needs))


def _created(resource: pulumi.CustomResource) -> dict[str, Any]:
    """Its metadata, once Pulumi has created or updated it."""
    metadata: dict[str, Any] | None = resolved(metadata_of(resource))
    if not metadata or not metadata.get("uid"):
        fix = "fix the error above, if there is one, or run `pulumi up` once without --target"
        raise Failure("the ConfigMaps that own the runs' records were not created", fix)
    return metadata


def _confirm(writer: Update, run: str, metadata: dict[str, Any] | None) -> None:
    # It has none if --target skipped it.
    if metadata and metadata.get("uid"):
        with as_run_error():
            writer.confirm(run, metadata["uid"])


def _release(writer: Update) -> None:
    with as_run_error():
        if released := writer.release():
            pulumi.log.info(f"released {some(released)}")


class _Group(pulumi.ComponentResource):
    """Gives plain objects a place in the tree."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(f"trainstack:stack:{kind}", name, None, opts)
        self.register_outputs({})


class _Part(pulumi.ComponentResource):
    """Keeps a further stack's URNs apart from those of the program's other stacks."""

    def __init__(self, part: str, name: str, parent: pulumi.Resource) -> None:
        super().__init__(PART_TYPE + part, name, None, pulumi.ResourceOptions(parent=parent))
        self.register_outputs({})


def _job_outputs(plan: Plan, observed: Observed) -> dict[str, Any]:
    """By job: its current run's name, directory and TensorBoard. A sweep has a list of those, with their values."""
    jobs: dict[str, Any] = {}
    for run in plan.runs:
        record = observed.runs[run.name].record if observed.was_submitted(run.name) else run
        tensorboard = record.has_tensorboard if isinstance(record, Run) else record.tensorboard
        outputs = run_outputs(run.name, record.directory, tensorboard, plan.site)
        if run.point:
            jobs.setdefault(run.job.name, []).append({**outputs, "matrix": run.point})
        else:
            jobs[run.job.name] = outputs
    return jobs
