"""Decides whether work runs on Spark or in the calling process."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from kglib.errors import SettingsError
from kglib.spark.shipping import on_one_machine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kglib.spark.table import Folder

SMALL_QUERIES = 10_000  # one core answers about this many in the time that local Spark needs to start and warm up
ENGINES = ("auto", "process", "spark")


@dataclass(frozen=True)
class LazySession:
    """Local Spark that has not been started. `start` returns the same session on every call."""

    start: Callable[[], SparkSession]


Session: TypeAlias = "SparkSession | LazySession | None"


def spark_for(session: Session, queries: float, *folders: Folder) -> SparkSession | None:
    """The session for work that costs about this many queries and reads these folders, or None for this process.

    Small work on local folders stays here, unless the session is a cluster's or the user named a `--master`.
    `KGLIB_ENGINE=process` makes all work count as small, and `KGLIB_ENGINE=spark` none.
    """
    engine = os.environ.get("KGLIB_ENGINE") or "auto"
    if engine not in ENGINES:
        raise SettingsError(f"KGLIB_ENGINE is {engine!r}; set it to one of {', '.join(ENGINES)}.")
    master_named = "--master" in os.environ.get("PYSPARK_SUBMIT_ARGS", "")
    small = queries <= SMALL_QUERIES and not master_named if engine == "auto" else engine == "process"
    if small and is_local(session) and all(folder.uri.startswith("file:") for folder in folders):
        return None
    return started(session)


def started(session: Session) -> SparkSession | None:
    """The session, started if need be; None if the caller has no Spark at all."""
    return session.start() if isinstance(session, LazySession) else session


def running(session: Session) -> SparkSession | None:
    """The session if the caller brought one. This never starts a JVM."""
    return None if isinstance(session, LazySession) else session


def is_local(session: Session) -> bool:
    """Whether all work happens on this machine."""
    spark = running(session)
    return spark is None or on_one_machine(spark)
