"""The Kubernetes manifests and the Databricks job against their makers' schemas. None of them is run."""

import json
import re

import pytest
import yaml
from databricks.bundles.jobs import Job
from kubernetes_validate.utils import ValidationError, latest_version, validate

from kglib.deploy.submit import split_arguments
from kglib.spark.cluster_mode import DRIVER_IN_IMAGE
from kglib.spark.options import SubmitOptions, profile, read_properties
from tests.deploy.harness import ROOT


@pytest.fixture
def manifests():
    return {part["kind"]: part for part in yaml.safe_load_all((ROOT / "deploy/nightly-cronjob.yaml").read_text())}


@pytest.fixture
def job():
    return json.loads((ROOT / "deploy/databricks-job.json").read_text())


def test_manifests_fit_the_kubernetes_schema(manifests):
    assert list(manifests) == ["ServiceAccount", "Role", "RoleBinding", "CronJob"]
    for manifest in manifests.values():
        validate(manifest, latest_version(), strict=True)
    manifests["CronJob"]["spec"]["shedule"] = "@daily"
    with pytest.raises(ValidationError, match="shedule"):
        validate(manifests["CronJob"], latest_version(), strict=True)


def test_the_cronjob_agrees_with_the_launcher_and_the_image(manifests):
    pod = manifests["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    (driver,) = pod["containers"]
    spark_arguments, job = split_arguments(driver["args"])
    options = SubmitOptions.parse(spark_arguments)
    assert (options.manager, options.others, job[0]) == ("k8s", [], "nightly")
    assert set(re.findall(r"\$\((\w+)\)", " ".join(driver["args"]))) == {entry["name"] for entry in driver["env"]}
    account = profile("kubernetes")["spark.kubernetes.authenticate.driver.serviceAccountName"]
    assert account == pod["serviceAccountName"] == manifests["RoleBinding"]["subjects"][0]["name"]
    assert DRIVER_IN_IMAGE.removeprefix("local://") in (ROOT / "deploy/Dockerfile").read_text()


def test_the_job_fits_the_databricks_schema(job):
    assert Job.from_dict(job).as_dict() == job
    job["job_clusters"][0]["new_cluster"]["data_security_mode"] = "SINGLE"
    with pytest.raises(ValueError, match="SINGLE"):
        Job.from_dict(job)


def test_the_job_agrees_with_its_notebook_and_the_profiles(job):
    notebook = job["tasks"][0]["notebook_task"]["notebook_path"].partition("/kglib/")[2]
    widgets = re.findall(r'widgets\.text\("(\w+)"', (ROOT / f"{notebook}.py").read_text())
    assert {parameter["name"] for parameter in job["parameters"]} <= set(widgets)
    conf = job["job_clusters"][0]["new_cluster"]["spark_conf"]
    assert conf == read_properties(ROOT / "conf/databricks.conf")
    assert conf.items() <= profile("common").items()
