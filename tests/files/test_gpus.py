"""GPUs by need, and fabrics, in files."""

import pytest

ANY_OF = {"any_of": ["H100-80GB", {"profile": "L40S", "count": 2}]}


def test_a_document_has_short_and_long_ways_to_ask(read):
    text = """
hosts:
  - name: h1
    resources: {vcpu: 8}
    fabric: {strict: yes, sets: {0: [0000:41:00.0, 0000:42:00.0], 1: 0000:41:00.0}}
claims:
  - name: a
    devices:
      - H100-80GB or 2xL40S
      - any_of: [H100-80GB, 2xL40S]
      - 4x24G+ linked
      - {min_memory_mb: 24G, count: 4, linked: true}
      - {min_memory_mb: 100M, series: mig, models: A100}
"""
    body = read("fleet.yaml", text)
    linked = {"min_memory_mb": 24576, "count": 4, "linked": True}
    narrowed = {"min_memory_mb": 100, "series": ["MIG"], "models": ["A100"]}
    assert body["claims"][0]["devices"] == [ANY_OF, ANY_OF, linked, linked, narrowed]
    assert body["hosts"][0]["fabric"]["sets"] == {
        "0": ["0000:41:00.0", "0000:42:00.0"],
        "1": ["0000:41:00.0"],
    }


def test_a_table_asks_by_alternatives_and_by_memory(read):
    text = (
        "name,gpu,GPU memory,gpu count,gpu series,linked\n"
        "a,H100-80GB or 2xL40S,,,,\nb,,24 GiB,4,C;whole,yes\nc,L4 or T4,,2,,no\n"
    )
    assert [claim["devices"] for claim in read("claims.csv", text)["claims"]] == [
        [ANY_OF],
        [{"min_memory_mb": 24576, "count": 4, "series": ["C", "whole"], "linked": True}],
        [{"any_of": ["L4", "T4"], "count": 2}],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,gpu,gpu_memory\na,T4,8G\n", "and not both"),
        ("name,gpu_memory\na,much\n", "column gpu_memory: Expected a size"),
        ("name,vcpu,linked\na,1,yes\n", "asks for none"),
        ("name,gpu\na,3Z+\n", "column gpu: Expected a size"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(refusal, text, words):
    assert words in refusal("claims.csv", text)
