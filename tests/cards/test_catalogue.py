"""The built-in models, and how they are found. The figures are NVIDIA's, written here afresh."""

import pytest
from msgspec.structs import replace

from earmark import Conflict, InvalidInput, NoFit, NotFound
from earmark.core.catalogue import built_in_models
from tests.support.fleets import card, host, vm


def offered(fleet, model, mode="equal"):
    return fleet.put_host("h1", host(cards=[card(model, mode=mode)])).available


@pytest.mark.parametrize(
    ("model", "pattern", "counts"),
    [
        ("H200", "H200-{}C", "4:32 7:20 8:16 14:10 17:8 28:5 35:4 70:2 141:1"),
        ("H200", "H200X-{}C", "4:32 7:20 8:16 14:10 17:8 28:5 35:4 70:2 141:1"),
        ("H100-NVL", "H100L-{}C", "4:23 6:15 11:8 15:6 23:4 47:2 94:1"),
        ("H100-SXM-94GB", "H100XL-{}C", "4:23 47:2"),
        ("H100-SXM", "H100XM-{}C", "4:20 5:16 8:10 10:8 16:5 20:4 40:2 80:1"),
        ("B200", "B200X-{}C", "180:1"),
        ("A100-SXM-40GB", "A100X-{}C", "4:10 40:1"),
        ("A100-SXM-80GB", "A100DX-{}C", "4:20 80:1"),
        ("L40", "L40-{}Q", "1:32 2:24 48:1"),
        ("L40S", "L40S-{}B", "1:32 2:24 3:16"),
        ("RTX6000-Ada", "RTX6000-Ada-{}Q", "1:32 16:3"),
        ("A2", "A2-{}Q", "1:16 16:1"),
        ("RTX-PRO-6000", "DC-{}Q", "3:32 4:24 6:16 8:12 12:8 16:6 24:4 32:3 48:2 96:1"),
        ("RTX-PRO-6000", "DC-{}C", "8:12 96:1"),
    ],
)
def test_time_sliced_types(fleet, model, pattern, counts):
    wanted = {pattern.format(gib): int(most) for gib, most in (each.split(":") for each in counts.split())}
    assert wanted.items() <= offered(fleet, model).items()


@pytest.mark.parametrize(
    ("model", "profiles"),
    [
        ("H200", "1g.18gb 1g.18gb+me 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb"),
        ("H100-NVL", "1g.12gb 1g.12gb+me 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb"),
        ("B200", "1g.23gb 1g.23gb+me 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb"),
    ],
)
def test_mig_profiles(fleet, model, profiles):
    assert offered(fleet, model, "mig") == dict(zip(profiles.split(), (7, 1, 4, 3, 2, 1, 1), strict=True))


@pytest.mark.parametrize(
    ("model", "profile", "starts"),
    [
        ("H200", "H200-70C", [0, 71]),
        ("H200", "H200-28C", [0, 42, 70, 113]),
        ("H200", "H200X-17C", [0, 18, 35, 53, 70, 88, 105, 124]),
        ("H100-NVL", "H100L-15C", [0, 32, 47, 79]),
        ("H100-NVL", "H100L-11C", [0, 12, 23, 36, 47, 59, 70, 83]),
        ("H100-SXM", "H100XM-8C", [0, 12, 20, 32, 40, 52, 60, 72]),
        ("RTX-PRO-6000", "DC-32Q", [0, 32, 64]),
        ("RTX-PRO-6000", "DC-16Q", [0, 16, 32, 48, 64, 80]),
    ],
)
def test_mixed_size_starts(fleet, model, profile, starts):
    assert fleet.get_model(model).modes["mixed"].profiles[profile].starts == starts


@pytest.mark.parametrize(
    ("spelt", "model"),
    [
        ("NVIDIA L40S", "L40S"),
        ("l40", "L40"),
        ("Tesla T4", "T4"),
        ("T4 16 GB", "T4"),
        ("Tesla V100-PCIE-32GB", "V100D"),
        ("Tesla V100-SXM2-16GB", "V100-SXM-16GB"),
        ("NVIDIA A100 80GB PCIe", "A100-80GB"),
        ("NVIDIA A100-PCIE-40GB", "A100-40GB"),
        ("NVIDIA A100-SXM4-80GB", "A100-SXM-80GB"),
        ("a100_40gb", "A100-40GB"),
        ("NVIDIA H100 PCIe", "H100-80GB"),
        ("NVIDIA H100 80GB HBM3", "H100-SXM"),
        ("H100 SXM5", "H100-SXM"),
        ("NVIDIA H100 NVL", "H100-NVL"),
        ("NVIDIA H200 NVL", "H200"),
        ("NVIDIA B200", "B200"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX6000-Ada"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000"),
    ],
)
def test_a_model_is_found_as_it_is_commonly_spelt(fleet, spelt, model):
    assert fleet.get_model(spelt).name == model
    assert fleet.put_host("h1", host(cards=[card(spelt)])).cards[0].model == model


def test_a_whole_card_keeps_the_name_that_its_claims_ask_for(fleet):
    assert offered(fleet, "NVIDIA L40S", "passthrough") == {"NVIDIA L40S": 1}


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("H100", "Did you mean 'H100-80GB', 'H100-NVL', 'H100-SXM' or 'H100-SXM-94GB'?"),
        ("A100", "Did you mean 'A100-40GB', 'A100-80GB', 'A100-SXM-40GB' or 'A100-SXM-80GB'?"),
        ("A100-80G", "Did you mean 'A100-80GB'?"),
        *[
            (other, "")
            for other in ("P100", "H800", "A10G", "V100S", "L20", "T40", "Quadro RTX 6000", "RTX 6000")
        ],
    ],
)
def test_a_suggestion_never_names_another_product(fleet, word, advice):
    with pytest.raises(NotFound) as error:
        fleet.get_model(word)
    assert error.value.detail == f"There is no card model {word!r}. {advice}".rstrip()


def test_nor_does_the_suggestion_for_a_profile(fleet):
    offered(fleet, "A100-40GB")
    with pytest.raises(NoFit) as other:
        fleet.claim("vm", vm(gpu="H100-20C"))
    with pytest.raises(NoFit) as same:
        fleet.claim("vm", vm(gpu="A100D-20C"))
    assert other.value.hint == "An A100-20C is free on h1. Ask for that, and it fits."
    assert "'A100-20C'" in same.value.hint + same.value.detail
    with pytest.raises(InvalidInput, match=r"mode equal\.$"):
        fleet.put_host("h1", host(cards=[card("L4", caps={"L40-4Q": 1})]))


@pytest.mark.parametrize(("written", "asked"), [("NVIDIA L40S", "L40S"), ("L40S", "NVIDIA L40S")])
def test_a_claim_for_a_whole_card_is_told_the_spelling_that_is_on_offer(fleet, written, asked):
    fleet.put_host("h1", host(cards=[card("L40S"), card(written, 0x42, mode="passthrough")]))
    with pytest.raises(NoFit) as refusal:
        fleet.claim("vm", vm(gpu=asked))
    assert f"Did you mean {written!r}?" in refusal.value.hint + refusal.value.detail


def test_a_stored_model_keeps_its_geometry_until_it_is_removed(memory, fleet):
    today = built_in_models()["L40S"]
    equal = today.layouts["equal"]
    fewer = replace(equal, profiles=tuple(p for p in equal.profiles if p.name != "L40S-3B"))
    memory.run(lambda turn: turn.fleet.put(replace(today, layouts={"equal": fewer})))
    assert "L40S-3B" not in offered(fleet, "NVIDIA L40S")
    # As an agent reports it, which knows only today's model.
    reported = host(cards=[card("L40S", profiles=["L40S-3B", "L40S-4Q"])])
    assert fleet.put_host("h1", reported).available == {"L40S-4Q": 12}
    fleet.delete_model("L40S")
    assert fleet.get_host("h1").available == {"L40S-3B": 16, "L40S-4Q": 12}
    with pytest.raises(Conflict, match="built in"):
        fleet.delete_model("L40S")
