"""A rule in one file reaches refusals, hints, batches, violations, capacity and plans by itself."""

import pytest

from earmark import NoFit
from earmark.core.rules.contract import RULES, register, rules_for
from tests.engine.vm_limit import LABEL, VmLimit
from tests.plan.executing import place
from tests.support.fleets import host, vm


@pytest.fixture(autouse=True)
def limited(fleet):
    earlier = list(RULES)
    register(VmLimit)
    fleet.put_host("h1", host(labels={LABEL: "2"}))
    fleet.put_host("h2", host(labels={LABEL: "3"}))
    yield
    RULES[:] = earlier
    rules_for.cache_clear()


def batch(count):
    return [{"name": f"c{n}", **vm(1 + n % 2)} for n in range(count)]


def refusal_of(call, *arguments):
    with pytest.raises(NoFit) as refusal:
        call(*arguments)
    return refusal.value


def test_it_refuses_with_its_reason_and_its_hint(fleet):
    assert "do not fit together" in refusal_of(fleet.claim_all, batch(6)).detail
    assert sorted(claim.host for claim in fleet.claim_all(batch(5))) == ["h1"] * 2 + ["h2"] * 3
    refusal = refusal_of(fleet.claim, "more", vm())
    assert [(reason.cause, reason.detail) for reason in refusal.reasons] == [
        ("vm_limit", "Each of h1, h2 has all the VMs that it may.")
    ]
    assert refusal.hint == "Raise most-vms, and it fits on h1."


def test_it_limits_capacity(fleet):
    place(fleet, h1={"a": 1})
    answer = fleet.capacity({"shape": vm()})
    assert (answer.count, answer.exact, [limit.cause for limit in answer.limits]) == (4, True, ["vm_limit"])


def test_it_is_listed_when_broken_and_repaired(fleet):
    place(fleet, h2={"a": 1, "b": 1, "c": 1})
    fleet.update_host("h2", labels={LABEL: "1"})
    assert [(found.kind, found.hosts) for found in fleet.violations()] == [("vm_limit", ["h2"])]
    moves = fleet.plan({"goal": "repair"}).moves
    assert [(move.source, move.to) for move in moves] == [("h2", "h1")] * 2


def test_plans_keep_it(fleet):
    place(fleet, h2={"a": 1, "b": 1, "c": 1})
    drain = fleet.plan({"goal": "drain", "hosts": ["h2"]})
    assert len(drain.moves) == 2
    assert [[reason.cause for reason in entry.reasons] for entry in drain.stuck] == [["source", "vm_limit"]]
    assert [failure.domain for failure in fleet.resilience().failures] == ["h2"]
    room = fleet.plan({"goal": "make-room", "hosts": ["h2"], "claim": vm()})
    assert (len(room.moves), room.room_on) == (1, ["h2"])


def test_a_rule_that_only_judges_is_still_kept_and_explained(fleet, monkeypatch):
    monkeypatch.delattr(VmLimit, "conditions")
    answer = fleet.capacity({"shape": vm()})
    assert (answer.count, answer.exact) == (5, False)
    fleet.claim_all(batch(5))
    (reason,) = refusal_of(fleet.claim, "more", vm()).reasons
    assert (reason.cause, reason.hosts) == ("vm_limit", ("h1", "h2"))
