"""Options and set-up that the jobs share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from kglib.spark.engine import LazySession, Session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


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


@contextmanager
def job_session() -> Iterator[SparkSession]:
    """The running session if there is one, else a new one that ends with the job."""
    from pyspark.sql import SparkSession

    from kglib.spark import class_archive
    from kglib.spark.session import start_session

    if running := SparkSession.getActiveSession():
        yield running
        return
    spark = start_session(click.get_current_context().info_name or "")
    try:
        yield spark
        class_archive.build_in_background(spark)
    finally:
        spark.stop()


@contextmanager
def lazy_session(*paths: str | None) -> Iterator[Session]:
    """Like `job_session`, but local Spark is started only when `kglib.spark.engine` asks for it.

    It is started at once if the user gave Spark options, or if one of the job's paths needs Hadoop.
    """
    configured = os.environ.get("PYSPARK_GATEWAY_PORT") or os.environ.get("PYSPARK_SUBMIT_ARGS")
    remote = any(re.match(r"(?!file:)[A-Za-z][\w+.-]*:/", path) for path in paths if path)
    with ExitStack() as stack:
        start = cache(lambda: stack.enter_context(job_session()))
        yield start() if configured or remote else LazySession(start)


run_option = click.option("--run", required=True, metavar="RUN", help="The run folder that `train` or `run` wrote.")


def output_options(job: Callable[..., None]) -> Callable[..., Any]:
    """Adds `--out` and `--format`."""
    out = click.option("--out", required=True, metavar="DIR", help="A new or empty folder, or an earlier result.")
    formats = click.Choice(["parquet", "tsv", "csv"], case_sensitive=False)
    return out(click.option("--format", type=formats, default="parquet", show_default=True)(job))
