"""Reads a job's facts or queries: in this process if they are small and local, else with Spark."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from kglib.io.locations import LocalLocation, Location, locate
from kglib.io.readers.local import is_small_local, read_local_queries, read_local_triples
from kglib.io.readers.settings import InputSettings
from kglib.spark.engine import Session, running, started
from kglib.spark.table import LocalTable, SparkTable, Table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kglib.io.readers.sources import Source


def read_facts(
    session: Session, source: Source, settings: InputSettings, scratch: Location, *, keep_false: bool = False
) -> Table:
    """The `facts` of `read_triples`. On Spark they lie in `scratch`."""
    if (spark := reader_of(session, source, settings)) is None:
        return LocalTable(read_local_triples(source, settings, keep_false=keep_false).facts)
    from kglib.io.readers import sources

    return SparkTable(sources.read_triples(spark, source, settings, scratch, keep_false=keep_false).facts)


def read_queries(session: Session, source: Source, settings: InputSettings, scratch: Location) -> Table:
    """head, relation and tail, with null for the part asked for, and each query's `place` in the source."""
    if (spark := reader_of(session, source, settings)) is None:
        return LocalTable(read_local_queries(source, settings))
    from kglib.io.readers import sources

    return SparkTable(sources.read_queries(spark, source, settings, scratch))


def reader_of(session: Session, source: Source, settings: InputSettings) -> SparkSession | None:
    """The session that has to read the source, or None if this process can."""
    # A plain path lies on the session's default file system.
    if isinstance(source, str | os.PathLike) and not isinstance(locate(source, running(session)), LocalLocation):
        return started(session)
    return None if is_small_local(source, settings) else started(session)
