"""A Kubernetes Job becomes a batch job."""

import re

from trainstack.importer.addresses import END, LEAD, RUN, START, Rules, first_pod_labels, is_only_a_host
from trainstack.importer.draft import Draft
from trainstack.importer.objects import at
from trainstack.importer.pods import take_pod
from trainstack.importer.sources import Source
from trainstack.importer.workloads.base import Importer, take_retries
from trainstack.workloads.job import POD, KubernetesJob


class JobImporter(Importer):
    workload = KubernetesJob

    def container_name(self, role: str) -> str:
        return "main"

    def take(self, draft: Draft) -> None:
        keys, spec = draft.keys, draft.rest["spec"]
        nodes, completions = spec.pop("parallelism", 1), spec.pop("completions", None)
        if isinstance(nodes, int) and isinstance(completions, int):
            nodes = min(nodes, completions)
        keys |= {"kind": "batch", "nodes": nodes, "completions": None if completions == nodes else completions}
        indexed = spec.pop("completionMode", None) == "Indexed"
        keys["indexed"] = (indexed and nodes == 1 and not keys["completions"]) or None
        if indexed or nodes != 1 or keys["completions"]:
            # Its pods get names of their own.
            for key in ("hostname", "subdomain"):
                spec["template"]["spec"].pop(key, None)
        take_retries(keys, spec)
        take_pod(draft, spec["template"], "main", first_pod_labels(draft.source.body, POD))

    def host_rules(self, job: Source) -> Rules | None:
        spec, name = job.body["spec"], re.escape(job.name)
        if spec.get("completionMode") != "Indexed" and spec.get("parallelism", 1) == 1:
            return None
        subdomain = at(spec, ("template", "spec", "subdomain"))
        domain = rf"\.{re.escape(subdomain or job.name)}"
        rules = [
            (rf"{START}{name}-0(?:{domain})?{END}", LEAD),
            (rf"{START}{name}-(?=[\w${{}}()]+{domain}{END})", f"{RUN}-"),
            (rf"(?<=[\d}})]){domain}{END}", f".{RUN}"),
        ]
        if subdomain and is_only_a_host(subdomain, job):
            rules.append((rf"^{re.escape(subdomain)}$", RUN))
        return rules
