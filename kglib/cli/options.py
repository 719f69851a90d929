"""Options and set-up that the jobs share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from kglib.io.locations import is_remote, locate
from kglib.spark.engine import LazySession, Session, running

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kglib.workflows.job import Job

# With any of these, only Spark knows where the job runs and on which file system a plain path lies.
SPARK_VARIABLES = ("PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR")


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in values)}


def settings_options(job: Callable[..., None]) -> Callable[..., Any]:
    """Adds `--conf` and `--set`, which reach the job as `conf` and `overrides`."""
    conf = click.option("--conf", metavar="PRESET_OR_FILE", help="A preset (default, hiri) or a TOML file of settings.")
    overrides = click.option(
        "--set", "overrides", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="Change one setting."
    )
    return conf(overrides(job))


def job_session(small_input: bool = False) -> AbstractContextManager[SparkSession]:
    """The running session if there is one, else a new one that ends with the job."""
    from kglib.spark.session import session_for_job

    return session_for_job(click.get_current_context().info_name or "", small_input)


@contextmanager
def lazy_session(*paths: str | None) -> Iterator[Session]:
    """Like `job_session`, but local Spark is started only when `kglib.spark.engine` asks for it.

    It is started at once if the user gave Spark options, or if one of the job's paths needs Hadoop.
    """
    configured = any(map(os.environ.get, SPARK_VARIABLES))
    remote = any(is_remote(path) for path in paths if path)
    with ExitStack() as stack:
        start = cache(lambda: stack.enter_context(job_session()))
        yield start() if configured or remote else LazySession(start)


@contextmanager
def open_job(run: str, conf: str | None, overrides: dict[str, str], *paths: str | None) -> Iterator[Job]:
    """A trained run, for a job that also reads or writes these paths."""
    from kglib.workflows.job import Job
    from kglib.workflows.run import Run

    with lazy_session(run, *paths) as session:
        opened = Run.open(locate(run, running(session)))
        yield Job(session, opened, opened.settings(conf, overrides))


run_option = click.option("--run", required=True, metavar="RUN", help="The run folder that `train` or `run` wrote.")


def output_options(statements: bool = True) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Adds `--out` and `--format`. A result whose rows are facts can be written as `statements` too."""
    out = click.option(
        "--out", required=True, metavar="DIR", help="A new or empty folder, an earlier result, or table:NAME."
    )
    formats = click.Choice(["parquet", "tsv", "csv", *(["nt", "sparql"] if statements else [])], case_sensitive=False)
    meaning = "nt has the accepted facts; sparql inserts them and deletes what people rejected." if statements else None
    format = click.option("--format", type=formats, default="parquet", show_default=True, help=meaning)
    return lambda job: out(format(job))
