"""TrainingStack: a whole environment and its runs."""

from collections.abc import Iterable
from typing import Any

import pulumi
import pulumi_kubernetes

from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.plan.stack import Plan, plan_stack
from trainstack.problems import Refused, errors
from trainstack.recipes import KINDS
from trainstack.runs.decide import Decision
from trainstack.runs.observe import context_of
from trainstack.runs.record import Record, record_of
from trainstack.runs.review import review
from trainstack.runs.state import Seen
from trainstack.spec.stack import Stack

from .device_plugins import COMPONENT_OF_PLUGIN
from .jobs.kinds import COMPONENT_OF_KIND, run_outputs
from .namespace import declare_namespace, declare_quota, declare_secret, declare_service_account
from .node_pool import NodePool
from .operators import Operator, to_install
from .priority import TrainingPriority
from .program import View, as_run_error, look
from .queue import Queue, QueuePools
from .records import Records
from .storage import Volume


class TrainingStack(pulumi.ComponentResource):
    """Checks the stack, looks at its runs, and only then declares anything. `jobs` is ready to export."""

    def __init__(self, name: str, stack: Stack, opts: pulumi.ResourceOptions | None = None) -> None:
        with as_run_error():
            plan = plan_stack(stack)
            # A stack that does not load is refused for that, whether or not its cluster can be reached.
            view = View(plan.site) if errors(plan.problems) else look(plan)
            result = review(plan, view.observed)
            if errors(result.problems):
                raise Refused(result.problems)
            for warning in result.problems:
                pulumi.log.warn(str(warning))
            view.settle(result.decision)

            super().__init__("trainstack:stack:TrainingStack", name, None, opts)
            self._site = site = plan.site
            self._cluster = _provider(site, self)
            cluster = _Group("Namespace", site.namespace, self._options())
            self._records = Records(name, site, declare_namespace(site, cluster), self._options())
            # By "section/name", as a run's record lists what it relies on.
            self._parts: dict[str, pulumi.Resource] = {}
            self._declare_operators(plan, view)
            self._declare_platform(plan, view)
            known = {run: seen.record for run, seen in view.observed.runs.items()} if view.observed else {}
            records = {run.name: known.get(run.name) or record_of(run, site) for run in plan.runs}
            self._declare_runs(result.decision, known, records)
        self.jobs = _job_outputs(plan, records)
        self.register_outputs({"jobs": self.jobs})

    def _options(self, needs: Iterable[str] | None = None) -> pulumi.ResourceOptions:
        """For a child. With `needs`, it waits for the ledger and for those of the parts that are declared."""
        if needs is None:
            return pulumi.ResourceOptions(parent=self, providers=[self._cluster])
        parts = [self._parts[key] for key in needs if key in self._parts]
        return pulumi.ResourceOptions(parent=self, providers=[self._cluster], depends_on=[self._records.ledger, *parts])

    def _declare_operators(self, plan: Plan, view: View) -> None:
        for name, spec in to_install(plan, view.kube).items():
            options = self._options(list(self._parts) if name == "kueue" else ())
            self._parts[f"operators/{name}"] = Operator(name, spec, plan.site, plan.stack.directory, options)

    def _declare_platform(self, plan: Plan, view: View) -> None:
        site, parts, declared = self._site, self._parts, plan.stack.environment
        occupied = view.observed.occupied_nodes if view.observed else frozenset()
        for name, pool in site.pools.items():
            parts[f"pools/{name}"] = NodePool(name, pool.spec, site, occupied, self._options(()))
            for plugin in pool.plugins:
                COMPONENT_OF_PLUGIN[plugin](name, pool.spec, site, self._options([f"pools/{name}"]))
        for name, volume in declared.volumes.items():
            parts[f"volumes/{name}"] = Volume(name, volume, site, self._options(()))
        for name, priority in declared.priorities.items():
            parts[f"priorities/{name}"] = TrainingPriority(name, priority, site, self._options(()))

        access = _Group("Access", site.namespace, self._options(()))
        declare_quota(site, access)
        for name, account in declared.service_accounts.items():
            if not account.existing:
                parts[f"serviceAccounts/{name}"] = declare_service_account(name, account, site, access)
        for name, secret in declared.secrets.items():
            if not secret.existing:
                parts[f"secrets/{name}"] = declare_secret(name, secret, site, access)

        if any(not queue.existing for queue in declared.queues.values()):
            parts["flavors"] = QueuePools("pools", site, self._options(["operators/kueue"]))
        for name, queue in declared.queues.items():
            parts[f"queues/{name}"] = Queue(name, queue, site, plan.runs, self._options(["flavors"]))

    def _declare_runs(self, decision: Decision, known: dict[str, Record], records: dict[str, Record]) -> None:
        receipts: dict[str, tuple[Record, pulumi.CustomResource | None]] = {
            name: (record, None) for name, record in known.items()
        }
        runs: list[Seen | Run] = [*decision.staying, *decision.submit]
        # One line for known and new runs: Pulumi saves its whole state for each resource whose line has changed.
        for run in runs:
            record = run.record if isinstance(run, Seen) else records[run.name]
            # Kueue's webhook sees every job, queued or not.
            operators = filter(None, (KINDS[record.kind].becomes.operator, "kueue"))
            options = self._options([*record.uses, *(f"operators/{name}" for name in operators)])
            job = COMPONENT_OF_KIND[record.kind](record.job, run, self._site, opts=options)
            if isinstance(run, Run):
                receipts[run.name] = (job.record, job.job)
        for record, after in receipts.values():
            self._records.add_receipt(record, after)


class _Group(pulumi.ComponentResource):
    """Gives plain objects a place in the tree."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(f"trainstack:stack:{kind}", name, None, opts)
        self.register_outputs({})


def _provider(site: Site, parent: pulumi.Resource) -> pulumi_kubernetes.Provider:
    return pulumi_kubernetes.Provider(
        "cluster",
        context=context_of(site),
        # Left unset, this would store one laptop's $KUBECONFIG in the state. Empty, it follows the usual rules.
        kubeconfig="",
        # Replacing the provider replaces every object, and a new server address or certificate would do that.
        cluster_identifier=site.id,
        # Set in someone's environment, this would let an outage erase every run from the state.
        delete_unreachable=False,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        opts=pulumi.ResourceOptions(parent=parent),
    )


def _job_outputs(plan: Plan, records: dict[str, Record]) -> dict[str, Any]:
    """By job: its current run's name, directory and TensorBoard. A sweep has a list of those, with their values."""
    jobs: dict[str, Any] = {}
    for run in plan.runs:
        outputs = run_outputs(records[run.name], plan.site)
        if run.point:
            jobs.setdefault(run.job.name, []).append({**outputs, "matrix": run.point})
        else:
            jobs[run.job.name] = outputs
    return jobs
