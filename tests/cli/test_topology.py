"""NICs, cores and huge pages on the command line and in files."""

import re
from pathlib import Path

import pytest

from tests.topology.boards import GPU, board, gpu, nic

PAGE = Path(__file__).parents[2] / "docs/topology.md"
FLAGS = f"--vcpu 4 --memory 2G --gpu {GPU} --near-nic switch --pinned --huge-pages 1gb"


@pytest.fixture
def earmark(earmark, fleet):
    fleet.put_host("hgx", board())
    return earmark


def test_a_claim_and_its_host_show_where_everything_is(earmark):
    assert "4 more" in earmark("capacity --vcpu 4 --memory 2G --pinned").out
    shown = " ".join(earmark(f"claim a {FLAGS}").out.split())
    assert f"{nic(0)} and {gpu(0)} are below one PCIe switch" in shown
    assert "NUMA cell 0 4 vCPUs on CPUs 2-3,52-53, 2G in pages of 1G, on node 0" in shown
    row = ["0", "2-5,52-55", "4-5,54-55", "1,51", "0,50", "6/8", "of", "1G", f"{gpu(0)},{nic(0)}"]
    assert row in [[word for word in words if word != "-"] for words in earmark("host show hgx").rows]


def test_a_resize_keeps_what_no_flag_names(earmark):
    earmark(f"claim a {FLAGS}")
    assert earmark("move a --vcpu 6 --json").json["move"]["resources"] == {"PCPU": 6, "HUGE_PAGES_1G": 2}
    earmark("move a --confirm")
    move = earmark("move a --no-pinned --near-nic none --json").json["move"]
    assert (move["resources"], move["nics"]) == ({"VCPU": 6, "HUGE_PAGES_1G": 2}, [])


def test_into_prints_a_domain_that_matches_the_claim(earmark):
    Path("a.xml").write_text("<domain><name>a</name><vcpu>1</vcpu><memory>1024</memory></domain>")
    xml = earmark(f"claim a {FLAGS} --into a.xml").out
    assert ('<vcpupin vcpu="3" cpuset="53"/>' in xml, ">2048</memory>" in xml) == (True, True)


def test_the_host_in_the_docs_and_a_sheet_of_claims_can_be_applied(earmark, fleet):
    Path("hosts.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    Path("claims.csv").write_text(
        "Name,vCPU,Memory,GPU,Near NIC,Pinned,Huge pages\na,4,8G,L40S,Switch,yes,1 GiB\nb,1,1G,,,no,\n"
    )
    earmark("apply hosts.yaml claims.csv")
    claim = fleet.get_claim("a")
    assert (claim.host, claim.nics[0].nic, claim.guest.cells[0].cpus) == (
        "gpu-1",
        "0000:14:00.1",
        (2, 10, 3, 11),
    )
    assert fleet.get_claim("b").resources == {"VCPU": 1, "MEMORY_MB": 1024}
