"""Asking for GPUs by need on the command line."""

import pytest

from tests.need.boards import H100, board


@pytest.mark.parametrize(
    ("flags", "asked"),
    [
        ("--gpu L4-24Q,A100-20C", {"any_of": ["L4-24Q", "A100-20C"]}),
        ("--gpu 'H200 or 2xA100-20C'", {"any_of": ["H200", {"profile": "A100-20C", "count": 2}]}),
        ("--gpu L4,A100-8C --gpu-count 2", {"any_of": ["L4", "A100-8C"], "count": 2}),
        ("--gpu-memory 24G", {"min_memory_mb": 24576}),
        ("--gpu 2x10G+", {"min_memory_mb": 10240, "count": 2}),
        (
            "--gpu-memory 8G --gpu-model A100,L4 --gpu-series c --gpu-series mig",
            {"min_memory_mb": 8192, "models": ["A100", "L4"], "series": ["C", "MIG"]},
        ),
    ],
)
def test_the_flags_say_what_the_api_does(earmark, flags, asked):
    assert earmark(f"claim a {flags} --json").json["asked"] == {"devices": [asked]}


def test_a_claim_and_its_host_show_the_set(earmark, fleet):
    fleet.put_host("hgx", board())
    shown = earmark("claim a --gpu-memory 4x80G --linked").rows
    assert ["Asked", "for", "4x80G", "or", "more,", "linked"] in shown
    assert ["Fabric", "set", fleet.get_claim("a").fabric_set] in shown
    assert ["set", "3", "0000:86:00.0", "0000:87:00.0"] in earmark("host show hgx").rows
    assert earmark("capacity --gpu-memory 80G --gpu-count 2 --json").json["count"] == 2
    assert earmark(f"move a --gpu 8x{H100} --linked --json").json["move"]["fabric_set"] == "0"


def test_a_claim_shows_where_its_parts_are(earmark, fleet):
    fleet.put_host("numa", {"children": {"n0": {"resources": {"CUSTOM_X": 8}}}})
    fleet.claim("a", {"parts": {"left": {"resources": {"CUSTOM_X": 4}}}})
    assert ["Part", "left", "CUSTOM_X", "4", "on", "numa/n0"] in earmark("show a").rows


def test_a_group_asks_for_the_tightest_domain(earmark):
    assert "host, else rack" in earmark("group add job affinity --scope rack --tightest host").out
    claims = earmark("claim a b --vcpu 8 --group job --policy spread --json").json["claims"]
    assert claims[0]["host"] == claims[1]["host"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpu L4 --gpu-memory 8G", "add --gpu-model"),
        ("--vcpu 1 --linked", "Say which GPUs"),
        ("--gpu L4,", "on each side of a comma"),
        ("--gpu-memory lots", "--gpu-memory: Expected a size"),
        ("--gpu-memory 24", "Did you mean 24G?"),
        ("--gpu 2xL4 --gpu-count 3", "and not both"),
    ],
)
def test_flags_that_make_no_sense_are_refused(earmark, flags, words):
    assert words in " ".join(earmark(f"claim a {flags}", 2).err.split())
