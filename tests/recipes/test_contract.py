"""What holds for every recipe."""

import pytest

from components.jobs.kinds import COMPONENT_OF_KIND
from tests.recipes.samples import plan_sample
from trainstack.recipes import KINDS
from trainstack.workloads import WORKLOADS

pytestmark = pytest.mark.parametrize("kind", KINDS)


def test_it_passes_preflight_and_becomes_a_known_workload(files, kind):
    run, _ = plan_sample(files, kind)
    assert not files.problems()
    assert type(run.workload) is KINDS[kind].becomes and type(run.workload) in WORKLOADS
    assert COMPONENT_OF_KIND[kind].__name__ == f"{KINDS[kind].__name__}Job"


def test_each_auxiliary_role_has_a_key_of_its_name(files, kind):
    run, _ = plan_sample(files, kind)
    assert (run.primary.name, run.primary.count) == ("worker", 2)
    assert [role.name for role in run.auxiliary] == list(run.spec.role_keys())
    assert run.spec.role_keys().keys() <= KINDS[kind].model_fields.keys()


def test_every_role_gets_the_jobs_variables_and_asks_for_resources(files, kind):
    run, _ = plan_sample(files, kind, env={"OWN": "1"})
    for role in run.roles:
        assert role.main.env["OWN"] == "1" and role.main.env["TRAINSTACK_RUN"] == run.name
        assert role.requests["cpu"] > 0 and role.requests["memory"] > 0


def test_arguments_reach_the_command_intact(files, kind):
    run, _ = plan_sample(files, kind, args=["two words"])
    assert "two words" in run.spec.command_container(run).args


def test_what_the_author_writes_wins_over_its_defaults(files, kind):
    run, _ = plan_sample(files, kind, nodes=3, accelerators=2, retries=7, onePerNode=False, tensorboard=False)
    assert (run.primary.count, run.primary.devices, run.retries) == (3, 2, 7)
    assert not run.primary.one_per_node and not run.has_tensorboard
