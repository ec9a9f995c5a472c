"""Where a manifest's pods may run."""

from trainstack.accelerators import accelerator_named
from trainstack.hardware.labels import HOSTNAME
from trainstack.importer.draft import Draft, Wants
from trainstack.importer.objects import PREFERRED, REQUIRED, at
from trainstack.importer.stand_ins import is_valid
from trainstack.objects.manifest import Manifest
from trainstack.spec.containers import MatchExpression
from trainstack.spec.fields import Labels


def take_nodes(pod: Manifest, wants: Wants) -> Manifest:
    """Fills in what describes the pool. Returns the labels that are placeholders, which must not get into the stack."""
    selector = pod.pop("nodeSelector", {}) | ({HOSTNAME: pod.pop("nodeName")} if "nodeName" in pod else {})
    wants.selector = {key: value for key, value in selector.items() if is_valid(Labels, {key: value})}
    wants.runtime_class = pod.pop("runtimeClassName", None)
    return {key: value for key, value in selector.items() if key not in wants.selector}


def take_hosts(pod: Manifest) -> list[str]:
    """The nodes that it names, in any of the three ways."""
    named = [pod.pop("nodeName", None), pod.get("nodeSelector", {}).pop(HOSTNAME, None)]
    listed = []
    for term in at(pod, ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")):
        for each in [it for it in term.get("matchExpressions", ()) if (it["key"], it["operator"]) == (HOSTNAME, "In")]:
            term["matchExpressions"].remove(each)
            listed += each.get("values", ())
    return list(filter(None, named))[:1] or listed


def place_as_workers(master: Manifest, worker: Manifest) -> None:
    """All pods will have one placement. The Master's could leave the Workers no room, so it is theirs.

    Nodes that a role names have room for that role alone. They are joined if both roles name some, and else dropped.
    """
    hosts = take_hosts(master), take_hosts(worker)
    for key in ("nodeSelector", "topologySpreadConstraints"):
        master.pop(key, None)
    for rules in master.get("affinity", {}).values():
        rules.pop(REQUIRED, None)
    if not all(hosts):
        return
    names = list(dict.fromkeys((*hosts[0], *hosts[1])))
    if len(names) == 1:
        worker.setdefault("nodeSelector", {})[HOSTNAME] = names[0]
        return
    required = worker.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    for term in required["nodeSelectorTerms"]:
        term.setdefault("matchExpressions", []).append({"key": HOSTNAME, "operator": "In", "values": names})


def take_placement(draft: Draft, pod: Manifest, labels: dict[str, str]) -> None:
    """`labels` are the pods' own, by which rules between pods are known to be about this job."""
    keys, affinity = draft.keys, pod.get("affinity", {})
    keys["require"] = take_nodes(pod, draft.wants)
    _take_required(keys, affinity.get("nodeAffinity", {}))
    _take_preferred(keys, affinity.get("nodeAffinity", {}))

    def take_own(rules: list[Manifest], on_host: bool) -> str | None:
        own = (rule for rule in rules if selects(rule, labels) and (rule["topologyKey"] == HOSTNAME) == on_host)
        if rule := next(own, None):
            rules.remove(rule)
        return rule["topologyKey"] if rule else None

    keys["together"] = take_own(at(affinity, ("podAffinity", REQUIRED)) or [], on_host=False)
    spread = pod.get("topologySpreadConstraints", [])
    strict = [rule for rule in spread if rule["whenUnsatisfiable"] == "DoNotSchedule" and rule["maxSkew"] == 1]
    soft = [rule for rule in spread if rule not in strict]
    apart = [take_own(rules, on_host=True) for rules in (at(affinity, ("podAntiAffinity", REQUIRED)) or [], strict)]
    pod["topologySpreadConstraints"] = strict + soft
    keys["onePerNode"] = any(apart) or None

    derived = draft.wants.accelerator and accelerator_named(draft.wants.accelerator).resource
    keys["tolerations"] = [
        {key: value for key, value in toleration.items() if value != "" and not _implied(key, toleration)}
        for toleration in pod.pop("tolerations", ())
        if not (derived and toleration.get("key") == derived and toleration.get("effect") == "NoSchedule")
    ]


def selects(rule: Manifest, labels: dict[str, str]) -> bool:
    selector = rule.get("labelSelector", {})
    expressions = selector.get("matchExpressions", ())
    return (
        bool(selector)
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(is_valid(MatchExpression, it) and MatchExpression(**it).holds(labels) for it in expressions)
    )


def _implied(key: str, toleration: Manifest) -> bool:
    return (
        key == "operator"
        and "key" in toleration
        and toleration[key] == ("Equal" if toleration.get("value") else "Exists")
    )


def required_expressions(terms: list[Manifest]) -> list[Manifest]:
    """Terms are alternatives. Those that differ in one label's values are joined; of others, the first is taken."""
    options = [term.get("matchExpressions", []) for term in terms]
    first = options[0] if options else []
    for index, expression in enumerate(first):
        without = [[*it[:index], it[index] | {"values": []}, *it[index + 1 :]] for it in options if len(it) > index]
        if expression["operator"] == "In" and without == without[:1] * len(options):
            values = dict.fromkeys(value for it in options for value in it[index].get("values", ()))
            return [*first[:index], expression | {"values": list(values)}, *first[index + 1 :]]
    return list(first)


def _take_required(keys: Manifest, affinity: Manifest) -> None:
    for expression in required_expressions(affinity.pop(REQUIRED, {}).get("nodeSelectorTerms", [])):
        if expression["operator"] == "In" and expression["key"] not in keys["require"]:
            keys["require"][expression["key"]] = _one_or_all(expression.get("values", []))
        else:
            keys.setdefault("matchExpressions", []).append(expression)


def _take_preferred(keys: Manifest, affinity: Manifest) -> None:
    rules = affinity.get(PREFERRED, [])
    found = [at(rule, ("preference", "matchExpressions")) for rule in rules]
    simple = all(len(it) == 1 and it[0]["operator"] == "In" for it in found)
    # A patch would replace the list, so it is all or none.
    if simple and len({it[0]["key"] for it in found}) == len(rules):
        for rule, (expression,) in zip(affinity.pop(PREFERRED, ()), found, strict=True):
            values = _one_or_all(expression.get("values", []))
            keys.setdefault("prefer", {})[expression["key"]] = {"values": values, "weight": rule["weight"]}


def _one_or_all(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values
