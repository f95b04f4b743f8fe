"""Multi-creates: candidates that a sibling has spoilt, and where an affinity group starts."""

import pytest

from earmark import limits


def gpu_candidates(nova, host, gpus):
    return [{nova.uuid(host): {"VCPU": 1}, nova.uuid(f"{host}_gpu{n}"): {"VGPU": 1}} for n in range(gpus)]


def steered(nova, instance, policy, siblings, vcpu=8):
    hosts = {nova.uuid(host): [{nova.uuid(host): {"VCPU": vcpu}}] for host in nova.hosts}
    return nova.filter(instance, nova.group(policy, "a", "b"), siblings=siblings, hosts=hosts)


def test_a_candidate_that_a_sibling_took_is_struck_out_c27(nova):
    nova.add_host("g", gpus=2)
    candidates = gpu_candidates(nova, "g", 2)
    question = {"group": None, "siblings": 3, "hosts": {nova.uuid("g"): candidates}}
    assert nova.ask("a", **question).hosts == {nova.uuid("g"): [0, 1]}
    nova.write(a=candidates[0])
    assert nova.ask("b", **question).hosts == {nova.uuid("g"): [1]}
    nova.write(b=candidates[1])
    advice = nova.ask("c", **question)
    assert (advice.hosts, [reason.cause for reason in advice.reasons]) == ({}, ["capacity"])


def test_requests_in_the_scheduler_together_are_sent_to_different_vfs(nova):
    nova.add_host("g", gpus=4)
    candidates = gpu_candidates(nova, "g", 4)

    def first_choice(instance):
        return nova.ask(instance, group=None, hosts={nova.uuid("g"): candidates}).hosts[nova.uuid("g")][0]

    assert [first_choice(instance) for instance in "aabc"] == [0, 0, 1, 2]
    assert nova.write(b=candidates[1]) is None
    assert [first_choice(instance) for instance in "def"] == [3, 0, 2]  # Advice refuses nobody.
    nova.memory.wait(limits.NOVA_SUGGESTION_SECONDS + 1)
    assert first_choice("late") == 0
    assert nova.write(late=candidates[0]) is None
    assert not nova.fleet.suggestions


def test_the_first_affine_server_goes_where_all_fit_and_nothing_is_taken_f3(nova):
    nova.add_host("large", vcpu=16)
    assert steered(nova, "a", "affinity", siblings=2) == ["large"]
    assert not nova.fleet.used


def test_steering_counts_gpus_and_the_cpus_that_they_share(nova):
    shapes = {"few_gpus": (8, 2), "few_cpus": (2, 4), "enough": (3, 3)}
    for name, (vcpu, gpus) in shapes.items():
        nova.add_host(name, vcpu, gpus)
    hosts = {nova.uuid(name): gpu_candidates(nova, name, gpus) for name, (_, gpus) in shapes.items()}
    assert nova.filter("a", nova.group("affinity", "a"), siblings=3, hosts=hosts) == ["enough"]


@pytest.mark.parametrize(("policy", "siblings"), [("affinity", 1), ("affinity", 3), ("soft-affinity", 2)])
def test_no_steering_for_one_server_a_soft_group_or_too_many(nova, policy, siblings):
    nova.add_host("large", vcpu=16)
    assert steered(nova, "a", policy, siblings) == nova.hosts


def test_no_steering_away_from_a_group_that_has_a_home(nova):
    nova.add_host("large", vcpu=16)
    nova.boot("a", nova.group("affinity", "a"), "h1")
    assert steered(nova, "b", "affinity", siblings=2, vcpu=7) == ["h1"]


def test_candidates_beyond_the_limit_are_left_to_the_claim(nova, monkeypatch):
    monkeypatch.setattr(limits, "NOVA_CANDIDATES", 2)
    assert steered(nova, "a", "affinity", siblings=2, vcpu=9) == ["h3"]
