"""The chart, by Helm and Kubernetes' schemas. No cluster runs, so its containers' commands are run bare."""

import pytest
import yaml

from suites.deploy.tools import DEPLOY, EARMARK, PROGRAMS, PYTHON_TOOLS, run, serving, status_of
from tests.openstack.test_transfer import old_database
from tests.support.databases import free_port

CHART = DEPLOY / "helm/earmark"
LEAST = ["database.secret=db", "adminToken.secret=admin"]
OPENSTACK = [*LEAST, "placementConf.secret=placement-etc", "import.enabled=true"]
MOST = [
    *OPENSTACK,
    "tls.secret=tls",
    "extraArgs={--log-format=json}",
    "nodeSelector.role=control",
    "replicas=1",
]
TOKEN = "a-token-of-some-length"


def helm(*words, values, status=0):
    return run(PROGRAMS / "helm", *words, *(f"--set={value}" for value in values), status=status)


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_gives_valid_objects(values, tmp_path):
    helm("lint", "--strict", CHART, values=values)
    (tmp_path / "objects.yaml").write_text(helm("template", "cloud", CHART, values=values))
    report = run(PYTHON_TOOLS / "bin/kubernetes-validate", "--strict", tmp_path / "objects.yaml")
    assert report.count("passed for resource") == 4


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["adminToken.secret=admin"], "Set database.secret"),
        (["database.secret=db"], "Set adminToken.secret"),
        ([*LEAST, "import.enabled=true"], "needs placementConf.secret"),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    assert words in helm("template", "cloud", CHART, values=values, status=1)


def test_its_job_imports_and_its_pods_serve_on_both_ports(tmp_path):
    objects = {
        each["kind"]: each for each in yaml.safe_load_all(helm("template", "cloud", CHART, values=OPENSTACK))
    }
    stock = old_database(tmp_path / "stock.db")
    secrets = {
        "placement-etc": ("placement.conf", f"[placement_database]\nconnection = sqlite:///{stock}\n"),
        "admin": ("token", TOKEN),
    }
    ports = {8778: free_port(), 8781: free_port()}

    def command_of(kind):
        """With the pod's Secrets mounted below tmp_path, and on loopback."""
        pod = objects[kind]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        mounts = {mount["name"]: tmp_path / mount["mountPath"][1:] for mount in container["volumeMounts"]}
        for volume in (volume for volume in pod["volumes"] if "secret" in volume):
            name, content = secrets[volume["secret"]["secretName"]]
            mounts[volume["name"]].mkdir(parents=True, exist_ok=True)
            (mounts[volume["name"]] / name).write_text(content)
        text = "\n".join(container["args"]).replace("=/etc/", f"={tmp_path}/etc/")
        for port, free in ports.items():
            text = text.replace(f"0.0.0.0:{port}", f"127.0.0.1:{free}")
        assert [variable["name"] for variable in container["env"]] == ["EARMARK_DB"]
        return [EARMARK, *text.splitlines()]

    where = {"cwd": tmp_path, "EARMARK_DB": str(tmp_path / "own.db")}
    assert "import-placement" in run(*command_of("Deployment"), status=4, **where)
    assert "verified 2 providers" in run(*command_of("Job"), **where)
    with serving(*command_of("Deployment"), port=ports[8778], **where):
        assert status_of(ports[8778], "/resource_providers", TOKEN) == 200
        assert [status_of(port, "/v1/hosts", TOKEN) for port in ports.values()] == [404, 200]
