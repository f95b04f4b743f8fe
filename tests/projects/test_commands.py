"""Projects on the command line, in files and in the metrics."""

from pathlib import Path

from tests.cli.conftest import earmark, shell  # noqa: F401
from tests.support.faces import Faces
from tests.support.fleets import host, vm

FILE = """
projects:
  - {name: vision, parent: research, limit: {gpus: 0.5, memory: 64G}}
  - {name: research, guarantee: {A100-40GB: 1}, weight: 2, max_priority: -5}
"""


def test_a_file_flags_and_the_listing_agree(earmark, fleet):  # noqa: F811
    Path("projects.yaml").write_text(FILE)
    assert "2 projects" in earmark("apply projects.yaml").out
    earmark("project set vision --limit vcpu=8 --limit memory=none --max-priority 5")
    assert fleet.get_project("research").max_priority == -5
    vision = fleet.get_project("vision")
    assert (vision.parent, vision.limit, vision.max_priority) == ("research", {"GPU": 0.5, "VCPU": 8}, 5)

    earmark("claim a --vcpu 2 --gpu A100-20C --project vision")
    assert "limit of 0.5" in earmark("claim b --gpu A100-5C --project vision", 1).err
    assert earmark("claim b --gpu A100-5C --project vision --json", 1).json["quota"]["key"] == "GPU"
    assert earmark("capacity --vcpu 2 --project vision --json").json["count"] == 3
    assert ["vision", "GPU", "0.5", "-", "0.5"] in earmark("project list").rows

    Path("again.json").write_text(earmark("project list --json").out)
    assert earmark("apply again.json --json").json["projects"] == 0
    earmark("project dedicate research h2")
    assert "research" in earmark("host show h2").out
    assert earmark("project dedicate research h2 --undo --json").json["hosts"][0]["projects"] == []
    Path("hosts.csv").write_text("name,vcpu,kept_for\nh3,4,vision;research\n")
    earmark("apply hosts.csv")
    assert fleet.get_host("h3").projects == ["research", "vision"]
    earmark("project remove vision", 4)


def test_a_fault_in_a_file_is_given_its_line(earmark):  # noqa: F811
    Path("projects.yaml").write_text("projects:\n  - name: a\n    limit:\n      A100-20C: 1\n")
    said = earmark("apply projects.yaml", 2).err
    assert "4" in said.partition("Unknown key")[0] and "name its model, 'A100-40GB'" in said


def test_the_metrics_give_use_against_quota(tmp_path):
    with Faces(tmp_path / "earmark.db") as faces:
        client = faces.client
        client.put_host("h1", host())
        client.claim("vm", vm(3, project='a"b', preemptible=True))
        client.put_project('a"b', {"limit": {"VCPU": 2}, "guarantee": {"VCPU": 1}})
        lines = faces.get("/metrics").text.splitlines()
    for gauge, value in {"used": 3, "borrowed": 3, "limit": 2, "guarantee": 1}.items():
        assert f'earmark_project_{gauge}{{key="VCPU",project="a\\"b"}} {value}.0' in lines
    assert 'earmark_violations{kind="limit",rule="hard"} 1.0' in lines
