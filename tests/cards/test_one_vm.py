"""NVIDIA's rule for several vGPUs in one VM."""

import pytest
from msgspec.structs import replace

from earmark import NoFit
from earmark.core.rules import take
from tests.support.fleets import card, host


def wanting(*profiles):
    return {"devices": [{"profile": profile} for profile in profiles]}


@pytest.fixture
def mixed_host(fleet):
    models = ("A40", "A40", "A30", "A16")
    others = [card("A100-40GB", 0x81, mode="mig"), card("CX6", 0x82, vfs=2, mode="vf")]
    fleet.put_host("h1", host(cards=[*(card(model, 0x41 + n) for n, model in enumerate(models)), *others]))
    return fleet


@pytest.mark.parametrize("profiles", [("A40-48C", "A40-16C"), ("3g.20gb", "1g.5gb"), ("A16-8Q", "CX6-VF")])
def test_sizes_and_cards_may_differ(mixed_host, profiles):
    assert len(mixed_host.claim("vm", wanting(*profiles)).devices) == 2


@pytest.mark.parametrize(
    ("profiles", "why"),
    [
        (("A30-8C", "A16-8C"), "from both A.. and A.. cards"),
        (("A40-8C", "A40-8Q"), "their series differ"),
        (("3g.20gb", "A30-8C"), "from both"),
    ],
)
def test_board_and_series_may_not(mixed_host, profiles, why):
    with pytest.raises(NoFit, match=why) as refusal:
        mixed_host.claim("vm", wanting(*profiles))
    assert [reason.cause for reason in refusal.value.reasons] == ["vgpu_mix"]
    assert refusal.value.hint in [f"Leave out the {profile}, and it fits on h1." for profile in profiles]
    assert mixed_host.capacity({"shape": wanting(*profiles)}).count == 0


def test_the_search_finds_the_one_model_that_can_give_all_of_a_mig_profile(fleet):
    models = ("A100-80GB", "H100-80GB", "H100-80GB")
    fleet.put_host("h1", host(cards=[card(model, 0x41 + n, mode="mig") for n, model in enumerate(models)]))
    pair = {"devices": [{"profile": "7g.80gb", "count": 2}]}
    assert {device.card for device in fleet.claim("vm", pair).devices} == {"0000:42:00.0", "0000:43:00.0"}
    fleet.release("vm")
    with pytest.raises(NoFit):
        fleet.claim("vm", {"devices": [{"profile": "7g.80gb", "count": 3}]})


def test_take_refuses_a_mix_whoever_proposes_it(memory, mixed_host):
    first, second = (mixed_host.claim(name, wanting(name)).uuid for name in ("A30-8C", "A16-8C"))
    claims = memory.fleet.claims
    both = replace(
        claims[first].holding, devices=claims[first].holding.devices + claims[second].holding.devices
    )
    mixed_host.release(second)
    assert take(memory.fleet, [replace(claims[first], holding=both)]).cause == "vgpu_mix"
