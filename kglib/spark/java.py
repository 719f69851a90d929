"""Finds the Java and the Spark that will run, and checks that they suit the installed PySpark."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pyspark
from pyspark.find_spark_home import _find_spark_home

from kglib.errors import SetupError

SPARK_RELEASE = tuple(int(number) for number in pyspark.__version__.split(".")[:2])


def java_releases(spark_release: tuple[int, ...]) -> range:
    """The releases of Java on which this Spark runs."""
    if spark_release < (4, 0):
        return range(8, 18)
    if spark_release < (4, 2):
        return range(17, 23)  # its Hadoop calls Subject.getSubject, which fails from Java 23
    return range(17, 26)


def spark_home() -> Path:
    """The Spark that will run: that of `SPARK_HOME`, which must match the installed PySpark, else PySpark's own."""
    home = Path(_find_spark_home())
    release = ".".join(map(str, SPARK_RELEASE))
    if not any(home.glob(f"jars/spark-core_*-{release}.*.jar")):
        cure = "unset SPARK_HOME, or install the pyspark of that Spark's version"
        raise SetupError(f"SPARK_HOME ({home}) holds no Spark {release}, which the installed PySpark needs; {cure}.")
    return home


def find_java() -> Path:
    """The program that Spark will start."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    if java is None:
        raise _unsuitable_java(f"there is none in JAVA_HOME ({home})" if home else "there is none on the PATH")
    return Path(java)


def check_java() -> int:
    """The release of the Java that Spark will start; a `SetupError` if Spark cannot run on it."""
    return _release_of(find_java())


@cache
def _release_of(java: Path) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', banner)
    if found is None:
        raise _unsuitable_java(f"{java} does not run")
    if int(found[1]) not in java_releases(SPARK_RELEASE):
        raise _unsuitable_java(f"{java} is Java {found[1]}")
    return int(found[1])


def _unsuitable_java(finding: str) -> SetupError:
    releases = java_releases(SPARK_RELEASE)
    need = f"Spark {pyspark.__version__} needs Java {releases[0]} to {releases[-1]}"
    return SetupError(f"{need}, but {finding}; install Java 17 and point JAVA_HOME at it.")
