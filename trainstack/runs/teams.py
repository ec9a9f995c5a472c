"""A platform and its teams have separate states, so each looks in the cluster for what the other has deployed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainstack.cluster import names
from trainstack.cluster.client import Kube, Ref, Rejected
from trainstack.messages.problems import Failure, Problem, Refused
from trainstack.objects.manifest import Manifest
from trainstack.objects.teams import OFFER, offer_name
from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.plan.stack import Plan
from trainstack.plan.teams import offer, team_namespaces, team_site
from trainstack.runs.decide import Decision
from trainstack.runs.deployed import Deployed
from trainstack.runs.guards import overdrawn, taken_from_team
from trainstack.runs.observe import observe
from trainstack.runs.observed import ObservedRun
from trainstack.runs.record import Record, record_of
from trainstack.spec.environment import Environment
from trainstack.spec.stack import Stack


def between_stacks(kube: Kube, plan: Plan, decision: Decision, deployed: Deployed) -> list[Problem]:
    """What keeps a team from using its platform, or a platform from being changed under its teams."""
    site = plan.site
    if site.environment.uses:
        return list(ahead_of_platform(kube, plan, decision.submit))
    # With its last team taken out of the files, only the state says that it is a platform.
    if team_namespaces(site.environment) or ("ConfigMap", offer_name(site.id)) in deployed.objects:
        return list(_harm_to_teams(kube, plan, decision))
    return []


def ahead_of_platform(kube: Kube, plan: Plan, new: Sequence[Run | Record]) -> Iterator[Problem]:
    """Whether the platform has deployed what the team's `new` runs were checked against."""
    site, platform = plan.site, plan.site.environment.uses
    if platform is None:
        return
    up = f"ask the platform's owner to run `pulumi up -s {platform.stack}`"
    found = kube.get(Ref("v1", "ConfigMap", site.namespace, offer_name(site.owner_id)))
    if found is None:
        message = f"stack {platform.stack} has not deployed a queue for namespace {site.namespace} in this cluster"
        yield plan.stack.problem("error", "platform-differs", ("uses",), message, up)
        return
    deployed, needed = _offered(found), dict[str, str]()
    for record in (run if isinstance(run, Record) else record_of(run, site) for run in new):
        keys = ("cluster", "policy", f"operators/{record.workload_type.operator}", *record.uses)
        needed |= dict.fromkeys(keys, record.job)
    for key, written in offer(site).items():
        if key in needed and deployed.get(key) != written:
            state = "has deployed it with different settings" if key in deployed else "has not deployed it"
            message = f"job {needed[key]} relies on this entry, but stack {platform.stack} {state}"
            fix = f"{up}; or, if your copy of its file is older than what is deployed, update it"
            yield plan.stack.problem("error", "platform-differs", tuple(key.split("/")), message, fix)


def require_platform(kube: Kube, plan: Plan, records: Sequence[Record]) -> None:
    """For runs that a command submits."""
    if problems := list(ahead_of_platform(kube, plan, records)):
        raise Refused(problems)


def team_plans(kube: Kube, platform: Site, namespaces: Sequence[str] | None = None) -> list[Plan]:
    """One for each stack that is deployed in a team's namespace. It has no files, and so is only good for observing."""
    plans = []
    for namespace in team_namespaces(platform.environment) if namespaces is None else namespaces:
        selector = f"{names.ROLE}=ledger,{names.STACK}"
        for ledger in kube.items(Ref("v1", "ConfigMap", namespace), metadata_only=True, labelSelector=selector):
            site = team_site(platform, namespace, ledger["metadata"]["labels"][names.STACK])
            site = replace(site, environment=Environment(cluster=site.environment.cluster))
            plans.append(Plan(Stack(site.project, site.stack, site.environment), site, (), ()))
    return plans


def _harm_to_teams(kube: Kube, plan: Plan, decision: Decision) -> Iterator[Problem]:
    site, selector = plan.site, f"{names.STACK}={plan.site.id},{names.ROLE}={OFFER}"
    changed: dict[str, set[str]] = {}
    try:
        for deployed in kube.items(Ref("v1", "ConfigMap"), required=True, labelSelector=selector):
            now = offer(team_site(site, namespace := deployed["metadata"]["namespace"]))
            changed[namespace] = {key for key, was in _offered(deployed).items() if now.get(key) != was}
        # An exclusion is no part of the offer, and yet can leave a team's run too few nodes.
        excludes = any(pool.spec.exclude for pool in site.pools.values())
        teams = team_plans(kube, site, sorted(namespace for namespace, keys in changed.items() if keys or excludes))
    except Rejected as error:
        fix = "deploying a platform stack needs permission to list configmaps in every namespace"
        raise Failure(f"cannot see the teams' runs: {error.message}", fix) from error
    active: list[tuple[ObservedRun, str | None]] = []
    for team in teams:
        namespace = team.site.namespace
        after = team_site(site, namespace)
        for run in (run for run in observe(kube, team).runs.values() if run.active):
            yield from taken_from_team(run, after, changed[namespace], plan)
            active.append((run, namespace))
    active += ((run, None) for run in decision.staying if run.active)
    yield from overdrawn(active, plan, of_teams=True)


def _offered(config_map: Manifest) -> dict[str, str]:
    """Nothing, if someone has damaged it. The platform's `pulumi up --refresh` writes it again."""
    try:
        return dict(json.loads(config_map["data"][OFFER]))
    except (KeyError, TypeError, ValueError):
        return {}
