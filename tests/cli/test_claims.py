from pathlib import Path

import pytest

from tests.support.fleets import vm


def names(fleet):
    return [claim.name for claim in fleet.claims()]


def test_a_claim_takes_what_the_flags_say_and_shows_its_exact_device(earmark, fleet):
    shown = earmark(
        "claim db-1 --vcpu 8 --memory 32G --disk 1.5T --gpu A100-20C --group db --label rack=r2"
    ).out
    claim = fleet.get_claim("db-1")
    assert (claim.host, claim.groups) == ("h2", ["db"])
    assert claim.resources == {"VCPU": 8, "MEMORY_MB": 32768, "DISK_GB": 1536}
    assert f"A100-20C on card 0000:41:00.0, from slot 0, as {claim.devices[0].uuid}" in shown


def test_json_is_the_apis_claim_with_nothing_else_on_standard_output(earmark, fleet, memory):
    printed = earmark("claim a --vcpu 1 --gpu 2xA100-10C --ttl 10m --project p --dry-run --json").json
    assert [device["profile"] for device in printed["devices"]] == ["A100-10C"] * 2
    assert (printed["expires_at"], printed["project"]) == (memory.now + 600, "p")
    assert names(fleet) == []


def test_several_names_are_placed_all_or_none(earmark, fleet):
    earmark("claim a b c --vcpu 1 --group db", code=1)
    assert names(fleet) == []
    placed = earmark("claim a b --vcpu 1 --group db --json").json["claims"]
    assert {claim["host"] for claim in placed} == {"h1", "h2"}


def test_a_refusal_gives_each_reason_once_and_the_hint(earmark):
    earmark("host cordon h2")
    ended = earmark("claim big --vcpu 65 --json", code=1)
    assert ended.json["code"] == "no_fit"
    assert len(ended.json["reasons"]) == 2
    assert all(ended.err.count(reason["detail"]) == 1 for reason in ended.json["reasons"])
    assert f"Hint: {ended.json['hint']}" in ended.err


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("claim a --memory lots", 2, "--memory: Expected a size such as 512M or 32G, and not 'lots'"),
        ("claim a --vcpu 1.5", 2, "--vcpu: Expected a whole number"),
        ("claim a --vcpu 1 --resource vcpu=2", 2, "VCPU is given twice"),
        ("claim a --vcpu 1 --label rack", 2, "--label: Expected KEY=VALUE"),
        ("claim a --vcpu 1 --ttl soon", 2, "--ttl: Expected a time"),
        ("claim a --vcpu 1 --override db", 2, "--override and --reason go together"),
        ("claim a", 2, "must ask for some resources"),
        ("claim a/b --vcpu 1", 2, "no '/'"),
        ("move held --confirm --to h2", 2, "take no other flag"),
        ("show nobody", 3, "There is no claim 'nobody'"),
        ("host show h11", 3, "Did you mean 'h1'?"),
        ("release held nobody", 3, "There is no claim 'nobody'"),
        ("claim held --vcpu 2", 4, "held"),
        ("move held --revert", 4, "is not being moved"),
        ("host remove h1", 4, "still has claims: held"),
    ],
)
def test_an_error_names_its_cause_has_its_exit_code_and_changes_nothing(earmark, fleet, line, code, cause):
    before = fleet.claim("held", vm(host="h1"))
    assert cause in earmark(line, code).err
    assert list(fleet.claims()) == [before]


def test_a_move_holds_both_ends_until_it_is_confirmed_or_reverted(earmark, fleet):
    fleet.claim("a", vm(host="h1"))
    assert ["Moving", "to", "h2"] in earmark("move a").rows
    assert earmark("move a --revert --json").json["host"] == "h1"
    earmark("move a --to h2 --dry-run")
    assert fleet.get_claim("a").move is None
    earmark("move a --to h2")
    assert earmark("move a --confirm --json").json["host"] == "h2"


def test_a_resize_keeps_what_no_flag_names(earmark, fleet):
    fleet.claim("a", vm(2, 4096, "A100-20C"))
    move = earmark("move a --vcpu 4 --dry-run --json").json["move"]
    assert (move["resources"], len(move["devices"])) == ({"VCPU": 4, "MEMORY_MB": 4096}, 1)
    assert earmark("move a --no-gpu --json").json["move"]["devices"] == []


def test_a_spec_file_gives_parts_and_a_resize_does_not_count_them_twice(earmark, fleet):
    fleet.put_host("numa", {"resources": {"DISK_GB": 9}, "children": {"n0": {"resources": {"VCPU": 8}}}})
    Path("vm.yaml").write_text("parts: {cpu: {resources: {vcpu: 4}}}\n")
    claim = earmark("claim a --spec vm.yaml --disk 1 --host numa --json").json
    assert claim["allocations"] == {"numa": {"DISK_GB": 1}, "numa/n0": {"VCPU": 4}}
    assert "name every amount" in earmark("move a --disk 2", code=2).err


def test_an_override_is_recorded_and_shows_as_a_violation(earmark, fleet):
    fleet.claim("a", vm(groups=["db"], host="h1"))
    assert "No rule is broken" in earmark("violations").err
    earmark("claim b --vcpu 1 --group db --host h1 --override db --reason 'h2 is away'")
    assert fleet.get_claim("b").override.reason == "h2 is away"
    assert "has 2 members on h1" in earmark("violations", code=1).out


def test_the_lifecycle(earmark, fleet):
    earmark("claim a b c --vcpu 1")
    earmark("start a b")
    earmark("confirm a")
    assert [row[:2] for row in earmark("claims").rows[1:]] == [
        ["a", "active"],
        ["b", "starting"],
        ["c", "held"],
    ]
    assert [claim["name"] for claim in earmark("claims --state held --json").json["claims"]] == ["c"]
    assert "kept" in earmark("abort a").out
    earmark("abort b")
    earmark("release a --dry-run")
    assert names(fleet) == ["a", "c"]
    earmark("release a c a")
    assert names(fleet) == []


def test_names_are_printed_whole_and_as_they_are(earmark, fleet):
    marked, long = "[bold]:smile:", "x" * 200
    for name in (marked, long, "数据库"):
        fleet.claim(name, vm())
    lines = earmark("claims").out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == [marked, long, "数据库"]
    # Each of those three characters is two columns wide.
    assert lines[3].index("held") + 3 == lines[1].index("held")
