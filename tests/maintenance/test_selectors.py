import pytest

from earmark import InvalidInput, NotFound
from tests.maintenance.racks import add_racks, run_vm, states
from tests.support.fleets import cards, host, vm

LABELS = {
    "a": {"rack": "r1", "site": "New York"},
    "b": {"rack": "r2", "retired": ""},
    "c": {"rack": "r1,r2", "in": 'a "b"'},
    "d": {},
}


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ("rack=r1", "a"),
        (" rack == r1 ", "a"),
        ("rack!=r1", "bcd"),
        ("rack", "abc"),
        ("!rack", "d"),
        ("rack,!retired", "ac"),
        ("rack in (r1, r2)", "ab"),
        ("rack notin(r1,r2),rack", "c"),
        ('rack="r1,r2"', "c"),
        ('site in ("New York",Paris)', "a"),
        ('retired=""', "b"),
        (r'in in ("a \"b\"")', "c"),
        ("rack=R1", ""),
    ],
)
def test_a_selector_chooses_hosts(fleet, selector, chosen):
    for name, labels in LABELS.items():
        fleet.put_host(name, host(labels=labels))
    assert "".join(each.name for each in fleet.hosts(selector=selector)) == chosen


@pytest.mark.parametrize(
    "selector", ["", " ", "rack=", "rack!=", "rack=r1,", "=r1", "site=New York", "rack in ()", 'a="b', "!a=b"]
)
def test_a_bad_selector_is_refused_and_never_means_every_host(fleet, selector):
    with pytest.raises(InvalidInput, match="KEY=VALUE"):
        list(fleet.hosts(selector=selector))


def test_a_selector_is_too_short_to_hold_other_calls_up(fleet):
    with pytest.raises(InvalidInput, match="at most 20 tests"):
        list(fleet.hosts(selector=",".join(["!a"] * 21)))


def test_plans_and_what_ifs_take_a_selector(fleet):
    add_racks(fleet)
    run_vm(fleet, "a", "h1")
    (move,) = fleet.plan({"goal": "drain", "selector": "rack=r1"}).moves
    assert move.to in ("h2", "h4", "h6")
    replaced = {"shape": vm(16), "remove_selector": "rack=r1", "add_like": {"h1": 1}}
    assert fleet.capacity(replaced).count == 3
    with pytest.raises(NotFound):
        fleet.plan({"goal": "balance", "selector": "rack=r9"})
    with pytest.raises(InvalidInput):
        fleet.plan({"goal": "drain", "hosts": ["h1"], "selector": "rack=r1"})


def test_each_command_that_names_hosts_takes_a_selector(earmark, fleet):
    add_racks(fleet)
    fleet.put_host("h1", host(16, cards=cards(1)))
    fleet.put_host("h2", host(16, cards=cards(1)))
    run_vm(fleet, "a", "h1")
    run_vm(fleet, "b", "h2")

    def names(line, kind="hosts", key="name"):
        return [each[key] for each in earmark(f"{line} --json").json[kind]]

    assert names("host label -l rack=r1 row=a old=yes") == ["h1", "h3", "h5"]
    assert names("host list -l row=a,old") == ["h1", "h3", "h5"]
    assert names("claims -l rack=r2", "claims") == ["b"]
    assert names("card list -l rack=r2", "cards", "host") == ["h2"]
    assert names("plan drain -l row=a", "moves", "claim") == ["a"]
    assert names("plan consolidate -l row=a", "moves") == []
    assert earmark("capacity --vcpu 4 --remove-selector row=a --json").json["count"] == 10
    fleet.put_project("p", {})
    assert names("project dedicate p -l row=a --dry-run") == ["h1", "h3", "h5"]
    earmark("host cordon -l rack=r2")
    earmark("host down -l rack=r2 --dry-run")
    assert states(fleet) == dict.fromkeys(["h2", "h4", "h6"], "cordoned")
    earmark("host up -l rack")
    earmark("drain -l old --exec true")
    earmark("host remove -l old --dry-run")
    assert states(fleet) == dict.fromkeys(["h1", "h3", "h5"], "cordoned")
    earmark("host remove -l old")
    assert names("host list") == ["h2", "h4", "h6"]


@pytest.mark.parametrize("command", ["host cordon", "host remove", "plan drain", "drain --exec true"])
def test_a_command_changes_nothing_unless_it_is_told_which_hosts(earmark, fleet, command):
    add_racks(fleet)
    earmark(command, 2)
    earmark(f"{command} -l ''", 2)
    earmark(f"{command} h1 -l rack=r1", 2)
    earmark(f"{command} -l rack=r9", 3)
    assert (states(fleet), len(list(fleet.hosts()))) == ({}, 6)
