import pytest

CLEAN = "name,vcpu,memory,gpu,gpu_address,rack\nnœud-1,64,256G,T4,0000:41:00.0,010\nb,8,4096,,,r2\n"
HOSTS = [
    {
        "name": "nœud-1", "resources": {"VCPU": 64, "MEMORY_MB": 262144}, "labels": {"rack": "010"},
        "cards": [{"address": "0000:41:00.0", "model": "T4"}],
    },
    {"name": "b", "resources": {"VCPU": 8, "MEMORY_MB": 4096}, "labels": {"rack": "r2"}},
]  # fmt: skip
SAVED = {
    "clean": CLEAN,
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Ctrl-Z at the end": CLEAN + "\x1a",
    "colours in a comment": "# \x1b[1mmine\x1b[0m\n" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "a sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "a title": 'Hosts, by rack\n"Exported today",,\n\n' + CLEAN,
    "empty columns": "\n".join(f",{line},," for line in CLEAN.splitlines()),
    "other headings": CLEAN.replace(
        "name,vcpu,memory,gpu,gpu_address", "Host Name,vCPUs,RAM (MB),GPU,PCI-Address"
    ),
    "comments": "# a note, with a comma\n" + CLEAN + "# and another\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a repeated header": CLEAN.replace("\nb,", f"\n{CLEAN.splitlines()[0]}\nb,"),
    "text kept from being a number": CLEAN.replace("010", '="010"'),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    assert read("fleet.csv", SAVED[way]) == {"hosts": HOSTS}


def test_claims(read):
    text = (
        "VM,vCPU,Memory (GB),GPU,GPU count,Groups,Traits,Label:Zone,TTL,CUSTOM_LICENCE,Notes\n"
        'a,2,1.5,T4-4Q,2,"db, web",A|B !C,west,5m,1,ask first\n'
    )
    assert read("x.csv", text)["claims"] == [
        {
            "name": "a", "resources": {"VCPU": 2, "MEMORY_MB": 1536, "CUSTOM_LICENCE": 1}, "ttl": 300,
            "devices": [{"profile": "T4-4Q", "count": 2}], "groups": ["db", "web"], "traits": ["A|B", "!C"],
            "labels": {"Zone": "west"},
        }
    ]  # fmt: skip


def test_cards_with_no_address_get_stand_ins_and_labels_are_left_alone(read):
    (host,) = read("hosts.csv", "name,vcpu,gpu,mode\nh,1,2xA30;T4,MIG\n")["hosts"]
    assert [(c["address"], c["model"], c["mode"]) for c in host["cards"]] == [
        ("gpu0", "A30", "mig"), ("gpu1", "A30", "mig"), ("gpu2", "T4", "mig"),
    ]  # fmt: skip
    assert "labels" not in host


def test_the_kind_comes_from_the_columns_then_the_name_and_is_never_guessed(read, refusal):
    text = "name,vcpu\na,1\n"
    assert list(read("My VMs.csv", text)) == ["claims"]
    assert list(read("vm-racks.csv", "name,vcpu,rack\na,1,r\n")) == ["hosts"]
    assert list(read("hosts.csv", text, kind="claims")) == ["claims"]
    assert "--kind" in refusal("export.csv", text)
    assert "--kind" in refusal("vm-hosts.csv", text)


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("", "hosts.csv: The file is empty"),
        ("a,b\n1,2\n", "No header row was found"),
        ("vcpu,rack\n1,r\n", "line 1: The column 'name' is missing"),
        ("Title\nname,vcpu,memroy\n", "no column 'memroy'. Did you mean 'memory'?"),
        ("name,vcpu,VCPU\n", "line 1: The columns 'vcpu' and 'VCPU' mean the same"),
        ("name,ram,memory_gb\n", "The columns 'ram' and 'memory_gb' mean the same"),
        ('name,vcpu,notes\na,1,"two\nlines"\n\nb,many,\n', "line 5, column vcpu: Expected a number"),
        ("name,vcpu\na,-4\n", "line 2, column vcpu: Expected a number, and not '-4', which is below zero"),
        ("name,vcpu\na,9999999999\n", "line 2, column vcpu: Expected int <= 2147483647"),
        ("name,vcpu\n,4\n", "line 2, column name: This key is required"),
        ("name,vcpu\na,1,024\n", "line 2: '024' is under no heading"),
        ('name,vcpu,notes\na,1,"open\nb,2,\n', "line 2: A quote that opens here is never closed"),
        ("name,vcpu\na,1\nb,2\nTotal,3\n", "line 4: This looks like a row of totals"),
        ("name,vcpu\na,1\na,1\n", "line 3, column name: The name 'a' is given twice."),
        ("name,vcpu,state\na,1,off\n", "line 2, column state: 'off' is not one of"),
        ("name,vcpu,gpu,pci\na,1,2xT4,41:00.0\n", "column pci: Expected one address for each of 2 cards"),
        ("name,vcpu,gpu\na,1,999999999xT4\n", "column gpu: A host has at most 256 cards"),
        ("name,vcpu,gpu,gpu_count\na,1,,2\n", "column gpu_count: There is a count, and no GPU is named"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)  # fmt: skip
def test_an_error_says_where_and_why(refusal, text, detail):
    assert detail in refusal("hosts.csv", text)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,vcpu\na,4\n\nname,vcpu,memory\nb,4,8G\n", "line 4: A table has begun on line 1"),
        ("name,vcpu\na,4\n#b,4\n", "line 3, column name: This may be a name or a comment"),
        ("name,vcpu\na,4\nNew racks\nb,4\n", "line 3: This row gives a host no vcpu"),
        ("name,rack\na,r1\n", "line 2: This row gives a host no vcpu"),
    ],
)
def test_no_row_is_dropped_or_made_a_host_in_silence(refusal, text, complaint):
    assert complaint in refusal("hosts.csv", text)
