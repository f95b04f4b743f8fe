import json

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark import InvalidInput, limits
from earmark.files.nodes import parse_json

HOST = "hosts:\n  - name: h\n    resources: {VCPU: 1}\n"


def test_yaml_never_guesses_a_type(read):
    text = (
        "hosts:\n- name: 007\n  resources: {vcpu: 010, memory: 32 GiB, DISK_GB: {total: 2T, reserved: 100}}\n"
        "  labels: {zone: no, rack: 1.10, since: 2024-01-02}\n  cards: [{address: 0000:41:00.0, model: T4}]\n"
    )
    assert read("f.yaml", text)["hosts"] == [
        {
            "name": "007",
            "resources": {"VCPU": 10, "MEMORY_MB": 32768, "DISK_GB": {"total": 2048, "reserved": 100}},
            "labels": {"zone": "no", "rack": "1.10", "since": "2024-01-02"},
            "cards": [{"address": "0000:41:00.0", "model": "T4"}],
        }
    ]


def test_short_forms_anchors_letter_case_and_several_documents(read):
    text = (
        "x-base: &base {resources: {VCPU: 1}, ttl: 2m}\n"
        "Claims:\n- {<<: *base, Name: a, ttl: 1h, groups: db, devices: [2xT4-4Q], traits: }\n"
        "---\ngroups:\n- {name: db, policy: Anti_Affinity, hard: No, Max-Per-Domain: '2'}\n---\n"
    )
    assert read("f.yml", text) == {
        "groups": [{"name": "db", "policy": "anti-affinity", "hard": False, "max_per_domain": 2}],
        "claims": [
            {"name": "a", "resources": {"VCPU": 1}, "ttl": 3600, "groups": ["db"],
             "devices": [{"profile": "T4-4Q", "count": 2}]},
        ],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("hosts: [{name: h, resources: {}, topology: {nodes: [{id: 0, cores: ['2,130']}]}}]", "its threads"),
        ("claims: [{name: a, devices: [{min_memory_mb: 40}]}]", "Did you mean 40G"),
    ],
)
def test_a_number_that_would_be_misread_is_refused(read, text, fault):
    with pytest.raises(InvalidInput, match=fault):
        read("f.yml", text)


def test_each_time_of_a_claim_can_have_a_unit(read):
    (claim,) = read("f.yml", "claims: [{name: a, resources: {vcpu: 1}, duration: 2h, grace: 5m}]")["claims"]
    assert (claim["duration"], claim["grace"]) == (7200, 300)


@pytest.mark.parametrize("name", ["f.json", "f.txt"])
def test_json_with_comments_tabs_trailing_commas_and_escapes(read, name):
    text = '{\n\t"hosts": [ // one\n{"name": "\\ud83d\\ude00", /* x */ "resources": {"MEMORY_MB": "1G"},},]}'
    assert read(name, text) == {"hosts": [{"name": "\U0001f600", "resources": {"MEMORY_MB": 1024}}]}


def test_json_may_hold_several_documents_and_its_numbers_stay_as_written(read):
    text = '{"groups": [{"name": 1.10, "policy": "affinity", "hard": false}]}\n{"claims": [{"name": "a"}]}\n'
    assert read("f.json", text) == {
        "groups": [{"name": "1.10", "policy": "affinity", "hard": False}],
        "claims": [{"name": "a"}],
    }


def test_the_hosts_that_the_api_gives_can_be_applied(read, fleet):
    spec = {
        "resources": {"VCPU": {"total": 8, "allocation_ratio": 1.5}},
        "cards": [{"address": "a", "model": "T4"}],
    }
    shown = msgspec.to_builtins({"hosts": [fleet.put_host("h", spec)]})
    for name, text in (("f.json", json.dumps(shown)), ("f.yaml", yaml.safe_dump(shown))):
        assert fleet.apply(read(name, text)).hosts == 0


_VALUES = st.recursive(
    st.none() | st.text() | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(_VALUES, st.booleans())
def test_json_is_read_as_the_standard_library_wrote_it(value, escaped):
    def agree(node, value):
        if isinstance(value, dict):
            return list(node.value) == list(value) and all(map(agree, node.value.values(), value.values()))
        if isinstance(value, list):
            return len(node.value) == len(value) and all(map(agree, node.value, value))
        return node.value == (json.dumps(value) if isinstance(value, int) else value)

    (node,) = parse_json(json.dumps(value, ensure_ascii=escaped, indent=1), "f")
    assert agree(node, value)


@pytest.mark.parametrize(
    ("name", "text", "detail"),
    [
        ("f.yaml", "host: []", "f.yaml, line 1: Unknown key 'host'. Did you mean 'hosts'?"),
        ("f.yaml", HOST + "    lables: {}", "f.yaml, line 4: Unknown key 'lables'. Did you mean 'labels'?"),
        ("f.yaml", HOST + "    memory: 1G", "line 4: Unknown key 'memory'. It belongs under 'resources'"),
        ("f.yaml", HOST + "    name: g", "line 4: The key 'name' is given twice. The first is on line 2"),
        ("f.yaml", HOST + "    Name: g", "line 4, name: This key is given twice"),
        ("f.yaml", HOST + "hosts: []", "line 4: The key 'hosts' is given twice"),
        ("f.yaml", HOST + "    cards:\n    - model: T4", "line 5, cards[0].address: This key is required"),
        ("f.yaml", HOST + "    cards: 2", "line 4, cards[0]: Expected object"),
        ("f.yaml", HOST + "    labels:\n      a: b\n      c/d: e", "line 6, labels.c/d: Expected a name"),
        ("f.yaml", HOST + "    labels:\n      a: b\n      c: [d]", "line 6, labels.c: Expected str"),
        ("f.yaml", HOST.replace("1}", "1, cpu: 2}"), "line 3, resources.VCPU: This key is given twice"),
        ("f.yaml", HOST.replace("1}", "1G}"), "line 3, resources.VCPU: Expected a number, and not '1G'"),
        ("f.yaml", "hosts:\n\t- name: h", "line 2: This is not valid YAML"),
        ("f.yaml", "hosts:\n  h: {}", "line 1, hosts: Expected a list"),
        ("f.yaml", "- name: h", "Expected the keys hosts, groups or claims at the top"),
        ("f.yaml", "hosts: &a [*a]", "There is no finished anchor &a"),
        ("f.yaml", "hosts: " + "[" * 50, "nested too deeply"),
        ("f.json", "[" * 5000, "nested too deeply"),
        ("f.json", '{"hosts": [],\n"hosts": []}', "f.json: The key 'hosts' is given twice"),
        ("f.json", '{"hosts": []} {"hosts": [{"name": "h", "state": 1}]}', "f.json, hosts[0], state: '1' is"),
        ("f.json", '{"hosts": [\n{"name": "h",\n"resources" {}}]}', "line 3: This is not valid JSON"),
        ("f.json", '{"hosts": [', "line 1: This is not valid JSON: Unterminated object"),
        ("f.json", '{"hosts": [{"name": "\\ud83d"}]}', "half of a surrogate pair"),
        ("f.json", b"\x89PNG\r\n\x1a\n\0", "This is not text"),
        ("f.json", b"{}\0\0\0", "not a text file"),
    ],
    ids=lambda value: str(value)[-40:],
)  # fmt: skip
def test_an_error_says_where_and_why(refusal, name, text, detail):
    assert detail in refusal(name, text)


def test_a_name_is_given_once_across_files(refusal):
    detail = refusal("a.yaml", HOST, "hosts.csv", "name,vcpu\nh,2\n")
    assert (
        detail
        == "hosts.csv, line 2, column name: The name 'h' is given twice. The first is at a.yaml, line 2."
    )


def test_aliases_cannot_expand_without_end(refusal, monkeypatch):
    monkeypatch.setattr(limits, "FILE_VALUES", 1000)
    levels = [f"x-{n}: &n{n} {{children: {{a: *n{n - 1}, b: *n{n - 1}}}}}" for n in range(1, 30)]
    text = "\n".join(["x-0: &n0 {}", *levels, "hosts: [{name: h, <<: *n29}]"])
    assert "stands for over 1000 values" in refusal("f.yaml", text)


def test_a_host_needs_no_resources_of_its_own_if_its_children_have_them(read, refusal, fleet):
    text = "hosts:\n- name: h\n  children: {n0: {resources: {vcpu: 4}}, n1: {resources: {vcpu: 4}}}\n"
    fleet.apply(read("f.yaml", text))
    assert fleet.get_host("h").capacity == {"VCPU": 8}
    assert fleet.put_host("h", {"children": {"n0": {"resources": {"VCPU": 2}}}}).capacity == {"VCPU": 2}
    assert "line 2: A host needs resources" in refusal("f.yaml", "hosts:\n- {name: h, labels: {a: b}}")
    with pytest.raises(InvalidInput, match="A host needs resources"):
        fleet.put_host("h", {"labels": {"a": "b"}})
    assert fleet.put_host("bare", {"resources": {}}).capacity == {}


def test_a_fault_within_two_mappings_is_named_by_both_keys_and_its_own_line(refusal):
    text = """\
claims:
- name: a
  parts:
    near: {resources: {VCPU: 1}}
    far:
      resources:
        VCPU: 1
        DISK_GB: 99999999999
"""
    assert refusal("f.yaml", text).startswith("f.yaml, line 8, parts.far.resources.DISK_GB: Expected int")
