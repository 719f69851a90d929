"""Finds the GraphFrames jars, and fetches jars from a Maven repository."""

import hashlib
import os
import time
import urllib.request
from http.client import HTTPException
from importlib.metadata import version
from pathlib import Path

from kglib.cache import cache_folder
from kglib.errors import SetupError
from kglib.spark.java import SPARK_RELEASE

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
FLAVOUR = "spark3_2.12" if SPARK_RELEASE < (4, 0) else "spark4_2.13"
LAST_FOR_SPARK_3 = "0.11.0"  # its motifs serve the later Python package too
PAUSES = (0, 1, 3)  # seconds before each try of a download


def _graphframes_release() -> str:
    return LAST_FOR_SPARK_3 if SPARK_RELEASE < (4, 0) else version("graphframes-py")


def graphframes_coordinates() -> str:
    """What `spark.jars.packages` calls the GraphFrames for this Spark."""
    return f"io.graphframes:graphframes-{FLAVOUR}:{_graphframes_release()}"


def graphframes_jars() -> list[str]:
    """The jars named by `KGLIB_JARS`, else those for this Spark, fetched once from `KGLIB_MAVEN_REPOSITORY`."""
    if own := os.environ.get("KGLIB_JARS"):
        jars = own.split(",")
        if missing := [jar for jar in jars if ":/" not in jar and not Path(jar).is_file()]:
            raise SetupError(f"KGLIB_JARS names {missing[0]!r}, which is not a file; list the jars with commas.")
        return jars
    cure = "name a mirror in KGLIB_MAVEN_REPOSITORY, or your own jar files in KGLIB_JARS"
    return [
        fetch_jar("io.graphframes", f"{name}-{FLAVOUR}", _graphframes_release(), cure).as_posix()
        for name in ("graphframes", "graphframes-graphx")
    ]


def fetch_jar(group: str, artifact: str, release: str, cure: str) -> Path:
    """One jar from the Maven repository, checked and cached; `cure` ends the message if it cannot be had."""
    jar = cache_folder() / "jars" / f"{artifact}-{release}.jar"
    if jar.exists():
        return jar
    repository = os.environ.get("KGLIB_MAVEN_REPOSITORY", MAVEN_CENTRAL).rstrip("/")
    url = f"{repository}/{group.replace('.', '/')}/{artifact}/{release}/{jar.name}"
    for pause in PAUSES:
        time.sleep(pause)
        try:
            content = _checked_download(url)
            break
        except (OSError, ValueError, HTTPException) as error:
            failure = error
    else:
        raise SetupError(f"Cannot download {jar.name} ({failure}); {cure}.") from failure
    jar.parent.mkdir(exist_ok=True)
    partial = jar.with_suffix(f".{os.getpid()}")
    partial.write_bytes(content)
    return partial.replace(jar)


def _checked_download(url: str) -> bytes:
    content, checksum = _download(url), _download(f"{url}.sha1")
    if not checksum.startswith(hashlib.sha1(content).hexdigest().encode()):
        raise ValueError("it does not match its checksum")
    return content


def _download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()
