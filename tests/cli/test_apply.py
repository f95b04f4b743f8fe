import io
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_examples_are_placed_with_one_explained_refusal_and_can_be_applied_again(shell):
    files = f"{EXAMPLES}/vms.yaml {EXAMPLES}/fleet.yaml"
    first = shell(f"apply {files} --db f.db --json", code=1).json
    assert (len(first["claims"]), first["hosts"]) == (15, 11)
    assert [(r["name"], r["code"]) for r in first["refused"]] == [("etcd-4", "no_fit")]
    again = shell(f"apply {files} --db f.db", code=1).out
    assert "No host or group changed. 15 claims placed, 1 refused." in again
    assert f"Hint: {first['refused'][0]['hint']}" in again
    kept = shell("claims --db f.db --json").json["claims"]
    assert kept == sorted(first["claims"], key=lambda claim: claim["name"])
    assert "4 claims placed, 0 refused" in shell(f"apply {EXAMPLES}/claims.csv {EXAMPLES}/hosts.csv").out


def test_what_only_the_ledger_can_check_is_located_too_and_no_file_is_applied(earmark, fleet):
    Path("hosts.csv").write_text("name,vcpu,gpu\nnew-1,8,T4\n\nnew-2,8,A100-40G\n")
    Path("more.yaml").write_text("claims:\n  - name: a\n    resources: {VCPU: 1}\n    groups: [bd]\n")
    error = earmark("apply hosts.csv more.yaml", code=2).err
    assert (
        "hosts.csv, line 4, column gpu: There is no card model 'A100-40G'. Did you mean 'A100-40GB'?" in error
    )
    Path("hosts.csv").write_text("name,vcpu\nnew-1,8\n")
    assert "more.yaml, line 4, groups" in earmark("apply hosts.csv more.yaml", code=2).err
    assert [host.name for host in fleet.hosts()] == ["h1", "h2"]


def test_standard_input_and_a_dry_run(earmark, fleet, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"name,vcpu\na,2\n")))
    assert earmark("apply - --kind claims --dry-run --json").json["claims"][0]["resources"] == {"VCPU": 2}
    assert list(fleet.claims()) == []


def test_a_bad_file_makes_no_database(shell):
    assert "absent.yaml: Cannot be read" in shell("apply absent.yaml", code=2).err
    assert list(Path().iterdir()) == []


def test_a_name_prints_in_any_locale(earmark, fleet, monkeypatch):
    fleet.claim("zoë", {"resources": {"VCPU": 1}})
    for flag, name in (("", b"zo\\xeb"), ("--json", "zoë".encode())):
        terminal = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
        monkeypatch.setattr(sys, "stdout", terminal)
        earmark(f"claims {flag}")
        assert name in terminal.buffer.getvalue()
