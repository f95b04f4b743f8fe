"""`earmark replay`, on small traces in each format."""

import json
import random
from pathlib import Path

import pytest

from earmark.cli.app import run
from tests.replay import checker

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,16000,65536,2,T4\nn1,8000,32768,1,V100\nn2,4000,8192,0,\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n"
NUMA_HOSTS = "CPU1,RAM1,CPU2,RAM2\n" + "4,8,4,8\n" * 4
RACKS = "host_id,rack_id\na,0\nb,0\nc,1\nd,1\nspare,2\n"
VMS = "flavor_vcpus,flavor_ram,numa,strategy,group,domain\n"


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    """Write the files, and give the JSON that the command printed. An error is a problem document."""
    monkeypatch.chdir(tmp_path)

    def replay(hosts, requests, *flags, racks=None, status=0):
        for name, text in (("hosts", hosts), ("requests", requests), ("racks", racks or "")):
            Path(f"{name}.csv").write_text(text, newline="")
        flags = (*flags, "--racks", "racks.csv") if racks else flags
        with pytest.raises(SystemExit) as ended:
            run(["replay", "hosts.csv", "requests.csv", "--json", "--out", "out.csv", *map(str, flags)])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return json.loads(printed.out)

    return replay


def written():
    return Path("out.csv").read_text().splitlines()


def test_shares_whole_gpus_and_models(replay):
    pods = "two,1,1,2,1000,\nhalf,1,1,1,500,A10|V100\nbig,1,1,1,600,\nt4,1,1,1,100,T4\ncpu,4000,1,0,0,\n"
    summary = replay(NODES, PODS + pods)
    assert (summary["requests"], summary["granted"], summary["refused"]) == (5, 3, 2)
    assert summary["gpu_allocated_percent"] == pytest.approx(250 / 3, abs=0.001)
    assert written() == ["request,host,gpus", "two,n0,0|1", "half,n1,0", "cpu,n2,"]


def test_shares_of_two_gpus_are_on_two_gpus(replay):
    replay(NODES, PODS + "pair,1,1,2,300\n")
    assert written()[1:] == ["pair,n0,0|1"]


def random_pods(count):
    draws = random.Random(1)
    gpus = ["0,0,", "1,250,", "1,470,T4", "1,810,", "1,1000,V100|T4", "2,1000,"]
    return PODS + "".join(f"p{n},{draws.randint(1, 6)}000,4096,{draws.choice(gpus)}\n" for n in range(count))


@pytest.mark.parametrize("policy", ["pack", "best-fit", "spread"])
@pytest.mark.parametrize("pods", [20, 300], ids=["drawing more", "dropping some"])
def test_inflation_reaches_its_demand_and_overfills_nothing(replay, policy, pods):
    nodes = NODES + "".join(f"m{n},24000,65536,4,T4\n" for n in range(10))
    summary = replay(nodes, random_pods(pods), "--inflate", 1.3, "--policy", policy)
    assert 130 - 200 / 43 < summary["demand_percent"] <= 130
    assert summary["granted"] == len(written()) - 1 < summary["requests"]
    files = ("hosts.csv", "requests.csv", "out.csv")
    assert list(checker.faults_with_gpus(*files)) == []
    assert summary["gpu_allocated_percent"] == pytest.approx(checker.gpu_percent(*files), abs=0.001)


def test_a_seed_replays_exactly(replay):
    def placements(seed):
        replay(NODES, random_pods(30), "--inflate", 2, "--churn", 3, "--seed", seed)
        return written()

    assert placements(1) == placements(1) != placements(2)


def test_departures_follow_the_times_and_leave_before_an_arrival_at_that_moment(replay):
    pods = "late,1,1,2,1000,,10,\nfirst,1,1,2,1000,,0,10\nearly,1,1,2,1000,,9,11\nblink,1,1,1,1000,,5,5\n"
    summary = replay(NODES, PODS + pods, "--departures")
    assert written() == [
        "request,host,gpus,arrived,left",
        "first,n0,0|1,0,4",
        "blink,n1,0,1,2",
        "late,n0,0|1,5,",
    ]
    assert summary["mean_gpu_allocated_percent"] == summary["gpu_allocated_percent"] == 66.667


def test_churn_keeps_the_load_and_frees_what_leaves(replay):
    summary = replay(NODES, PODS + "one,1,1,1,1000\n", "--inflate", 1, "--churn", 100)
    assert (summary["requests"], summary["granted"], summary["mean_gpu_allocated_percent"]) == (303, 303, 100)


def test_the_three_kinds_of_group(replay):
    def granted(vms):
        replay(NUMA_HOSTS, VMS + vms, racks=RACKS)
        return [line.split(",")[1] for line in written()[1:]]

    assert granted("8,16,2,affinity,0,\n" * 3) == ["a", "b"]
    assert granted("1,1,1,anti-affinity,0,\n" * 5) == ["a", "b", "c", "d"]
    assert granted("".join(f"1,1,1,fault_domain,0,{domain}\n" for domain in (0, 1, 2, "0.0"))) == [
        "a",
        "c",
        "a",
    ]
    assert granted("1,1,1,anti-affinity,0,\n1,1,1,affinity,0,\n") == ["a", "a"]


@pytest.fixture
def crowded(replay):
    draws = random.Random(2)
    hosts = "".join(f"{draws.randint(4, 24)},48,{draws.choice([0, 8, 16])},32\n" for _ in range(24))
    racks = "host_id,rack_id\n" + "".join(f"h{n},{n // 4}\n" for n in range(24))
    rules = [",,", "affinity,{},", "anti-affinity,{},", "fault_domain,{},{}"]
    vms = "".join(
        draws.choice(["2,4,1,", "4,16,1,", "8,16,2,", "16,32,2,"])
        + draws.choice(rules).format(draws.randrange(3), draws.randrange(3))
        + "\n"
        for _ in range(200)
    )
    return lambda *flags: replay("CPU1,RAM1,CPU2,RAM2\n" + hosts, VMS + vms, *flags, racks=racks)


def group_faults():
    return list(checker.faults_with_groups("hosts.csv", "requests.csv", "racks.csv", "out.csv"))


@pytest.mark.parametrize("policy", ["pack", "best-fit", "spread"])
def test_no_rule_is_broken_and_nothing_that_fits_is_refused(crowded, policy):
    summary = crowded("--policy", policy)
    assert min(summary["granted"], summary["refused"]) > 40
    assert group_faults() == []


@pytest.mark.parametrize(
    ("vms", "placed", "fault"),
    [
        ("4,8,1,,,\n" * 2, "0,a,,0\n", "request 1 was refused, and fitted a"),
        ("4,8,1,,,\n" * 2, "0,a,,0\n1,a,,0\n", "request 1 does not fit nodes [0] of a"),
        ("4,8,2,,,\n", "0,a,,0\n", "request 0 does not fit nodes [0] of a"),
        ("1,1,1,affinity,0,\n" * 2, "0,a,,0\n1,c,,0\n", "request 1 breaks affinity on c"),
        ("1,1,1,anti-affinity,0,\n" * 2, "0,a,,0\n1,a,,1\n", "request 1 breaks anti-affinity on a"),
        (
            "1,1,1,fault_domain,0,0\n1,1,1,fault_domain,0,1\n",
            "0,a,,0\n1,b,,0\n",
            "request 1 breaks fault_domain on b",
        ),
    ],
)
def test_the_check_finds_each_kind_of_fault(replay, vms, placed, fault):
    replay(NUMA_HOSTS, VMS + vms, racks=RACKS)
    Path("out.csv").write_text("request,host,gpus,numa\n" + placed)
    assert group_faults() == [fault]


def test_the_check_finds_an_overfilled_gpu(replay):
    replay(NODES, PODS + "p,1,1,1,600\n")
    Path("out.csv").write_text("request,host,gpus\np,n0,1\np,n0,1\n")
    assert list(checker.faults_with_gpus("hosts.csv", "requests.csv", "out.csv")) == ["p overfills 1 of n0"]


def test_the_files_of_apply(replay):
    hosts = "name,vcpu,memory,gpu,gpu_count,gpu_mode\ncpu1,32,128G,A100-40GB,2,mig\n"
    summary = replay(hosts, "name,vcpu,gpu\nwhole,4,7g.40gb\nhalf,4,3g.20gb\nlate,4,7g.40gb\n")
    assert (summary["granted"], summary["gpu_allocated_percent"], summary["cpu_allocated_percent"]) == (
        2,
        75,
        25,
    )
    assert written()[1:] == ["whole,cpu1,0", "half,cpu1,1"]


def test_a_trace_that_a_spreadsheet_saved(replay):
    def saved(text):
        header, rest = text.split("\n", 1)
        return f"\ufeffExport of March\n\n{header.upper()}\n{rest}\n".replace(",", ";").replace("\n", "\r\n")

    replay(NODES, random_pods(9))
    clean = written()
    replay(saved(NODES), saved(random_pods(9)))
    assert written() == clean


def test_a_name_is_no_formula(replay):
    replay(NODES, PODS + '"=SUM(1,2)",1,1,2,1000\n')
    assert written()[1] == '"\'=SUM(1,2)",n0,0|1'


@pytest.mark.parametrize(
    ("hosts", "requests", "flags", "complaint"),
    [
        (NODES, PODS + "p,many,1,0,0\n", [], "requests.csv, line 2, column cpu_milli"),
        (NODES, PODS + "p,1,1,1,1001\n", [], "column gpu_milli: Expected at most 1000"),
        (NODES, PODS + "p,1,1,0,500\n", [], "makes no sense with 0 in num_gpu"),
        (NODES, PODS + "p,0,0,0,0\n", [], "requests.csv, line 2: A claim must ask"),
        ("", PODS, ["--departures"], "hosts.csv: The file is empty"),
        (NODES, PODS, [], "There are no requests"),
        (NODES, "name,cpu_milli\np,1\n", [], "'memory_mib' is missing"),
        (
            NODES + "n0,1,1,1,T4\n",
            PODS + "p,1,1,0,0\n",
            [],
            "line 5, column sn: The host 'n0' is given twice",
        ),
        (NODES, PODS + "p,1,1,0,0,,5,4\n", ["--departures"], "before creation_time"),
        (NODES, PODS + "p,1,1,0,0\n", ["--inflate", 1.3], "cannot scale"),
        (NODES, PODS + "p,1,1,1,1\n", ["--inflate", "nan"], "above 0"),
        (NODES, PODS + "p,1,1,1,1\n", ["--inflate", 1e9], "a replay takes"),
        (NODES, PODS + "p,1,1,1,1\n", ["--churn", 1, "--departures"], "follows the trace's times"),
        (NODES, PODS + "p,1,1,1,1\n", ["--out", "hosts.csv"], "uses that file"),
        (NODES, PODS + "p,1,1,1,1\n", ["--plot", "plot.gif"], "ends in .png"),
        (NUMA_HOSTS, VMS + "2,2,1,affinity,0,\n", [], "--racks FILE"),
        (NUMA_HOSTS, VMS + "2,2,1,afinity,0,\n", [], "Did you mean 'affinity'"),
        (NUMA_HOSTS, VMS + "3,2,2,,,\n", [], "cannot be split evenly"),
        (
            "name,vcpu\nh1,8\n",
            "name,vcpu,group\nvm,1,db\n",
            [],
            "requests.csv, line 2: There is no group 'db'",
        ),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(replay, hosts, requests, flags, complaint):
    assert complaint in replay(hosts, requests, *flags, status=2)["detail"]
    assert not Path("out.csv").exists()
    assert Path("hosts.csv").read_text() == hosts


def test_a_plot_has_every_policy(replay):
    summary = replay(NODES, random_pods(9), "--plot", "plot.svg", "--policy", "spread")
    picture = Path("plot.svg").read_text()
    assert f"spread: {summary['gpu_allocated_percent']:.2f}%" in picture
    assert "pack: " in picture
    assert "best-fit: " in picture
