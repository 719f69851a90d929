"""Reads spark-submit options, and lays kglib's profiles under them."""

import argparse
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kglib.errors import SettingsError

PROFILES = Path(__file__).with_name("profiles")
PROPERTY = re.compile(r"^[ \t]*([^#!\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", re.MULTILINE)

# The flags that kglib reads or extends, with the property that each one sets.
FLAGS = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--jars": "spark.jars",
    "--archives": "spark.archives",
    "--driver-java-options": "spark.driver.extraJavaOptions",
}


def read_properties(path: Path) -> dict[str, str]:
    """The keys and values of a file such as spark-defaults.conf."""
    return dict(PROPERTY.findall(path.read_text(encoding="utf-8")))


def profile(name: str) -> dict[str, str]:
    """The properties of one of kglib's profiles, which conf/ shows."""
    return read_properties(PROFILES / f"{name}.conf")


@dataclass
class SubmitOptions:
    """One spark-submit command line, without its application."""

    conf: dict[str, str]
    """Properties to pass on the command line."""
    defaults: dict[str, str]
    """Properties that Spark will read from a file by itself."""
    others: list[str]
    """Arguments to pass unchanged."""

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "SubmitOptions":
        """Read a command line, and the properties file that Spark will read with it."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--conf", "-c", action="append", default=[])
        parser.add_argument("--properties-file", type=Path)
        for flag, key in FLAGS.items():
            parser.add_argument(flag, dest=key)
        # argparse would take a value such as -Dkey=value for an option.
        words = iter(arguments)
        joined = [f"{word}={next(words, '')}" if word == "--driver-java-options" else word for word in words]
        try:
            known, others = parser.parse_known_args(joined)
        except argparse.ArgumentError as error:
            raise SettingsError(f"The spark-submit {error}.") from None
        if malformed := [pair for pair in known.conf if "=" not in pair]:
            raise SettingsError(f"Spark's --conf takes KEY=VALUE, not {malformed[0]!r}; a preset goes after the job.")
        conf = dict(pair.split("=", 1) for pair in known.conf)
        conf |= {key: value for key in FLAGS.values() if (value := getattr(known, key)) is not None}
        if known.properties_file is None:
            return cls(conf, _site_defaults(), others)
        if not known.properties_file.is_file():
            raise SettingsError(f"The --properties-file {known.properties_file} does not exist.")
        return cls(
            conf, read_properties(known.properties_file), [*others, f"--properties-file={known.properties_file}"]
        )

    def get(self, key: str, fallback: str = "") -> str:
        """The value that Spark will use."""
        return self.conf.get(key, self.defaults.get(key, fallback))

    @property
    def manager(self) -> str:
        """The master without its size or address: `local`, `local-cluster`, `yarn`, `k8s` or `spark`."""
        return re.split(r"[\[:]", self.get("spark.master", "local"))[0]

    @property
    def is_local(self) -> bool:
        """Whether the driver and the executors all run on this machine."""
        return self.manager in ("local", "local-cluster")

    @property
    def in_cluster_mode(self) -> bool:
        """Whether the driver runs on the cluster."""
        source = self.conf if self.is_local else self.defaults | self.conf
        return source.get("spark.submit.deployMode") == "cluster"

    def set_defaults(self, properties: Mapping[str, str]) -> None:
        """Set the properties that the user has not."""
        self.conf = {key: value for key, value in properties.items() if key not in self.defaults} | self.conf

    def extend(self, key: str, entries: Sequence[str]) -> None:
        """Add to a comma-separated property."""
        self.conf[key] = ",".join(filter(None, [self.get(key), *entries]))

    def arguments(self) -> list[str]:
        """The options as spark-submit takes them."""
        flags = [f"{flag}={self.conf[key]}" for flag, key in FLAGS.items() if key in self.conf]
        properties = [f"--conf={key}={value}" for key, value in self.conf.items() if key not in FLAGS.values()]
        return [*flags, *properties, *self.others]


def _site_defaults() -> dict[str, str]:
    home = os.environ.get("SPARK_HOME")
    folder = os.environ.get("SPARK_CONF_DIR") or (home and f"{home}/conf")
    if not folder or not (file := Path(folder, "spark-defaults.conf")).is_file():
        return {}
    # Only the user's own options send a job to a cluster.
    return {key: value for key, value in read_properties(file).items() if key != "spark.master"}
