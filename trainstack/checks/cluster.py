"""What the declared platform, region and version of the cluster allow."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainstack.plan.site import Site

CLOUDS = {"eks": "aws", "gke": "gcp"}


def older_than(site: Site, minor: int) -> bool:
    declared = site.environment.cluster.minor
    return declared is not None and declared < minor


def upgrade_fix(minor: int) -> str:
    return f'upgrade the cluster and set trainstack:cluster.version: "1.{minor}"'


def outside_region(zone: str, site: Site) -> bool:
    region = site.environment.cluster.region
    return bool(region) and site.platform in CLOUDS and not re.fullmatch(rf"{re.escape(region or '')}\D.*", zone)
