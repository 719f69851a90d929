"""Submits a job in cluster mode, and ends with the remote driver's exit code."""

import logging
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kglib.errors import KglibError, SetupError
from kglib.spark.defaults import add_defaults
from kglib.spark.java import check_java, spark_home
from kglib.spark.jvm import QUIET_LOG
from kglib.spark.options import SubmitOptions
from kglib.spark.shipping import code_archive

log = logging.getLogger("kglib")
DRIVER = Path(__file__).parents[1] / "deploy" / "driver.py"
DRIVER_IN_IMAGE = "local:///opt/kglib/driver.py"
CODE_FOLDER = "kglib-code"

# spark-submit itself exits with 1 for any failure on YARN, and with 0 on Kubernetes; only its log tells more.
APPLICATION = re.compile(r"(?:Submitted application|pod name:) (\S+)")
EXIT_CODE = re.compile(r"(?:User application exited with(?: status)?|^\s*exit code:) (\d+)")
FAILURE = re.compile(r"(?:Exception in thread \"main\"|Error:|Application diagnostics message:) (.*)")
POD_PHASE = re.compile(r"^\s*phase: (\w+)")


@dataclass
class Outcome:
    """What spark-submit's log says of the application."""

    application: str = ""
    exit_code: int = 0
    failure: str = ""
    pod_phase: str = ""


class RemoteError(KglibError):
    """The driver failed on the cluster."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def submit_command(options: SubmitOptions, job: Sequence[str]) -> list[str]:
    """The spark-submit command line for a job and its options."""
    add_defaults(options, job[0])
    if options.manager == "yarn":
        # Unpacked, since a driver reads presets and templates as files; first, since a packed kglib may be older.
        options.extend("spark.archives", [f"{code_archive().as_uri()}#{CODE_FOLDER}"])
        key = "spark.yarn.appMasterEnv.PYTHONPATH"
        options.conf[key] = ":".join(filter(None, ["{{PWD}}/" + CODE_FOLDER, options.get(key)]))
        options.conf.setdefault("spark.pyspark.driver.python", options.get("spark.pyspark.python"))
    driver = str(DRIVER) if options.manager == "yarn" else DRIVER_IN_IMAGE
    return [str(spark_home() / "bin" / "spark-submit"), *options.arguments(), driver, *job]


def submit(options: SubmitOptions, job: Sequence[str]) -> None:
    """Wait for the job; if it failed, raise an error that has its exit code and says where its output is."""
    check_java()
    command = submit_command(options, job)
    # The outcome is read from this log, so the site's own log settings must not apply.
    java_options = f"{os.environ.get('SPARK_SUBMIT_OPTS', '')} {QUIET_LOG} -Dkglib.log=info"
    environment = os.environ | {"SPARK_SUBMIT_OPTS": java_options}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        assert process.stdout is not None
        outcome = read_outcome(process.stdout)
    report_outcome(outcome, process.returncode, options)


def read_outcome(lines: Iterable[str]) -> Outcome:
    """Follow spark-submit's log to its end."""
    outcome = Outcome()
    for line in lines:
        if os.environ.get("KGLIB_LOG"):
            log.info("%s", line.rstrip())
        if not outcome.application and (found := APPLICATION.search(line)):
            outcome.application = found[1]
            log.info("Submitted %s. It goes on if this command is interrupted.", outcome.application)
        if found := EXIT_CODE.search(line):
            outcome.exit_code = outcome.exit_code or int(found[1])
        if found := FAILURE.search(line):
            outcome.failure = outcome.failure or found[1].strip().rstrip(".")
        if found := POD_PHASE.search(line):
            outcome.pod_phase = found[1]
    return outcome


def report_outcome(outcome: Outcome, submit_code: int, options: SubmitOptions) -> None:
    """Say where the driver's output is, in an error if the job failed."""
    if submit_code and not outcome.application:
        cause = outcome.failure or f"spark-submit ended with {submit_code}"
        raise SetupError(f"The job was not submitted: {cause} (KGLIB_LOG=info shows more).")
    if options.manager == "yarn":
        logs = f"yarn logs -applicationId {outcome.application} -log_files stdout"
        waited = options.get("spark.yarn.submit.waitAppCompletion") != "false"
    else:
        logs = f"kubectl logs -n {options.get('spark.kubernetes.namespace', 'default')} {outcome.application}"
        waited = options.get("spark.kubernetes.submission.waitAppCompletion") != "false"
    pod_unfinished = waited and options.manager == "k8s" and outcome.pod_phase != "Succeeded"
    if submit_code or pod_unfinished:
        cause = f" ({outcome.failure[:300]})" if outcome.failure else ""
        raise RemoteError(f"The job failed on the cluster{cause}; `{logs}` says why.", outcome.exit_code or 1)
    log.info("%s `%s` shows its output.", "The job succeeded;" if waited else "The job is under way;", logs)
