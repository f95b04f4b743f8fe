"""Files that other tools wrote: more columns than Earmark knows, other headings and other encodings."""

import json
import subprocess
import sys

import pytest

from earmark.files.columns import ColumnChoices
from earmark.files.text import decode_text
from tests.support.fleets import host

VMS = (
    "VM,Powerstate,CPUs,Memory,Active Memory,Disks,Provisioned MiB,Network #1,Network #1,State,#,Host\n"
    'app,poweredOn,2,"4,096",512,1,"45,163",lan,wan,ok,1,h1\n'
)
APP = {"name": "app", "resources": {"VCPU": 2, "MEMORY_MB": 4096}, "host": "h1"}


def test_every_unknown_column_is_named_at_once_and_none_is_taken_for_a_size(refusal):
    detail = refusal("tabvInfo.csv", VMS)
    assert "no column 'Powerstate', 'Active Memory', 'Disks', 'Provisioned MiB', 'Network #1'," in detail
    assert "--ignore-unknown-columns" in detail
    assert "Did you mean" not in detail
    assert "label:" not in detail


@pytest.mark.parametrize("heading", ["vRAM", "vGPU", "Disks", "Memory usage", "memory_bytes", "pCPU", "Risk"])
def test_a_column_near_a_size_gets_no_advice_to_be_it(refusal, heading):
    assert "Did you mean" not in refusal("hosts.csv", f"name,vcpu,{heading}\nh,1,1\n", kind="hosts")


def test_columns_can_be_ignored(read):
    assert read("tabvInfo.csv", VMS, columns=ColumnChoices(ignore_unknown=True)) == {"claims": [APP]}


@pytest.mark.parametrize(("kind", "gib"), [("claims", 45), ("hosts", 44)])
def test_a_mapped_size_keeps_its_headings_unit_and_is_rounded_to_the_safe_side(read, kind, gib):
    choices = ColumnChoices({"provisioned mib": "disk", "Имя": "name", "RAM in GB": "memory"})
    text = 'A title\nИмя,Provisioned MiB,RAM in GB\na,"45,163",2\n'
    (entry,) = read("f.csv", text, kind=kind, columns=choices)[kind]
    assert entry == {"name": "a", "resources": {"DISK_GB": gib, "MEMORY_MB": 2048}}


def test_a_table_of_hosts_with_sockets_and_cores_is_not_read_until_one_is_chosen(read, refusal):
    text = "Host,Cluster,# CPU,# Cores,# Memory,# vCPUs\nesx1,Gold,2,32,524288,71\n"
    detail = refusal("tabvHost.csv", text, columns=ColumnChoices(ignore_unknown=True))
    assert "'# CPU' and '# vCPUs' mean the same" in detail
    meanings = {"# Cores": "vcpu", "# CPU": "notes", "# vCPUs": "notes", "Cluster": "label:cluster"}
    assert read("tabvHost.csv", text, columns=ColumnChoices(meanings))["hosts"] == [
        {"name": "esx1", "resources": {"VCPU": 32, "MEMORY_MB": 524288}, "labels": {"cluster": "Gold"}}
    ]


def test_a_choice_that_is_misspelt_is_an_error(refusal):
    text = "name,vcpu,Size\nh,1,2\n"
    assert "Did you mean 'memory'?" in refusal("hosts.csv", text, columns=ColumnChoices({"Size": "memroy"}))
    misspelt = ColumnChoices({"Sise": "memory"}, ignore_unknown=True)
    assert refusal("hosts.csv", text, columns=misspelt) == "No table has a column 'Sise'."


def test_the_faults_of_all_files_are_reported_together(refusal):
    hosts = "name,vcpu,memory,owner\na,x,y,me\nb,1,1,me,extra\nc,1,1,me\nc,1,1,me\n"
    groups = "groups:\n- {name: g, policy: near}\n- {name: h}\n"
    lines = refusal("hosts.csv", hosts, "empty.csv", "", "g.yaml", groups).splitlines()
    assert sorted(line.partition(": ")[0] for line in lines) == [
        "empty.csv",
        "g.yaml, line 2, policy",
        "g.yaml, line 3, policy",
        "hosts.csv, line 1",
        "hosts.csv, line 2, column memory",
        "hosts.csv, line 2, column vcpu",
        "hosts.csv, line 3",
        "hosts.csv, line 5, column name",
    ]


def test_a_flood_of_faults_is_counted(refusal):
    lines = refusal("hosts.csv", "name,vcpu\n" + "".join(f"h{n},x\n" for n in range(1200))).splitlines()
    assert (len(lines), lines[-1]) == (51, "There are 1,200 faults in all.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["a", "узел", "東京", "Ã©", "\U0001f600"])
def test_unicode_is_read_without_a_word(read, caplog, encoding, name):
    assert read("hosts.csv", f"name,vcpu\n{name},8\n".encode(encoding))["hosts"][0]["name"] == name
    assert caplog.messages == []


@pytest.mark.parametrize("name", ["año", "Bogotá", "nœud", "à"])
def test_a_code_page_is_never_taken_in_silence(read, caplog, name):
    filler = "# nothing but ASCII, for longer than a sample would be\n" * 5000
    assert read("hosts.csv", f"name,vcpu\n{filler}{name},8\n".encode("cp1252"))["hosts"][0]["name"] == name
    (warning,) = caplog.messages
    assert f"taken to be Windows-1252. If {name!r} is not what it says" in warning


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "узел"), ("sjis", "東京"), ("cp1250", "Łódź")])
def test_a_named_encoding_is_used(read, caplog, encoding, name):
    data = f"name,vcpu\n{name},8\n".encode(encoding)
    assert read("hosts.csv", data, encoding=encoding)["hosts"][0]["name"] == name
    assert caplog.messages == []


def test_a_wrong_or_unknown_encoding_is_an_error(refusal):
    data = "name,vcpu\n{},8\n".format("узел").encode("cp1251")
    assert "not text in the encoding utf-8" in refusal("hosts.csv", data, encoding="utf-8")
    assert "'rot13' is not known" in refusal("hosts.csv", data, encoding="rot13")
    assert "--encoding" in refusal("hosts.csv", "name,vcpu\n、,8\n".encode("sjis"))


@pytest.mark.parametrize(("declared", "saved"), [("windows-1251", "cp1251"), ("UTF-8", "utf-16")])
def test_xml_is_read_by_its_mark_or_else_by_its_declaration(declared, saved):
    xml = f"<?xml version='1.0' encoding='{declared}'?><name>узел</name>"
    assert decode_text(xml.encode(saved), "XML", among=None) == xml


def test_the_flags_of_apply(tmp_path, embedded):
    embedded.put_host("h1", host() | {"resources": {"VCPU": 8, "MEMORY_MB": 8192, "DISK_GB": 100}})
    (tmp_path / "vms.csv").write_bytes(VMS.replace("app", "узел").encode("cp1251"))
    command = [sys.executable, "-m", "earmark", "apply", "vms.csv", "--json", "--encoding", "cp1251"]
    command += ["--column", "Provisioned MiB=disk", "--ignore-column", "CPUs", "--ignore-unknown-columns"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    (claim,) = json.loads(done.stdout)["claims"]
    assert (claim["name"], claim["resources"]) == ("узел", {"MEMORY_MB": 4096, "DISK_GB": 45})
