"""The one tree of settings, and its reading from a preset, a file and single overrides."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from kglib.attributes.settings import AttributeSettings
from kglib.decisions.settings import DecisionSettings
from kglib.errors import SettingsError, did_you_mean
from kglib.graph.settings import HoldOutSettings
from kglib.io.settings import OutputSettings
from kglib.kgipsl.settings import StageSettings
from kglib.ranking.errors.settings import DetectorSettings, SuspectSettings
from kglib.ranking.screening.settings import ScreenSettings
from kglib.report.settings import ReviewSettings
from kglib.store.settings import NightlySettings

PRESETS = files("kglib") / "presets"
TRAINING_ONLY = (
    "seed",
    "attributes.",
    "holdout.",
    "detector.",
    "paths.",
    "walks.",
    "regression.",
    "ranker.",
    "calibration.answerless",
    "calibration.queries",
    "calibration.facts",
    "joint.learning.",
)


class Settings(StageSettings):
    """Every setting of every job."""

    attributes: AttributeSettings = Field(default_factory=AttributeSettings)
    decisions: DecisionSettings = Field(default_factory=DecisionSettings)
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    holdout: HoldOutSettings = Field(default_factory=HoldOutSettings)
    nightly: NightlySettings = Field(default_factory=NightlySettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    screen: ScreenSettings = Field(default_factory=ScreenSettings)
    suspects: SuspectSettings = Field(default_factory=SuspectSettings)


def load_settings(
    conf: str | None = None, overrides: Mapping[str, Any] | None = None, base: Settings | None = None
) -> Settings:
    """Lay a preset or TOML file, then dotted overrides, over the defaults or over a run's own settings.

    >>> load_settings("hiri", {"seed": 7}).seed
    7
    """
    tree = (base or Settings()).model_dump()
    known = dict(flatten(tree))
    changes = {**dict(flatten(_read_conf(conf) if conf else {})), **(overrides or {})}
    for key, value in changes.items():
        if key not in known:
            raise SettingsError(f"There is no setting {key!r}.{did_you_mean(key, known)} `kglib settings` lists them.")
        *sections, name = key.split(".")
        section = tree
        for part in sections:
            section = section[part]
        section[name] = _typed(value, known[key])
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise SettingsError(f"The setting {key} cannot be {first['input']!r}: {first['msg']}.") from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """The dotted key and the value of each leaf."""
    return [
        leaf
        for name, value in tree.items()
        for leaf in (flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)])
    ]


def describe(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, str | None, str]]:
    """The dotted key, the value as TOML and the meaning of each setting."""
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from describe(value, f"{prefix}{name}.")
        else:
            yield (
                prefix + name,
                None if value is None else json.dumps(value),
                " ".join((field.description or "").split()),
            )


def _typed(value: Any, current: Any) -> Any:
    """Pydantic converts text to numbers and flags itself; a list is typed as in TOML, or with commas."""
    if isinstance(value, str) and isinstance(current, list | tuple):
        with suppress(tomllib.TOMLDecodeError):
            if isinstance(parsed := tomllib.loads(f"value = {value}")["value"], list):
                return parsed
        return value.split(",") if value else []
    return value


def _read_conf(conf: str) -> dict[str, Any]:
    presets = sorted(preset.name.removesuffix(".toml") for preset in PRESETS.iterdir())
    source = PRESETS / f"{conf}.toml" if conf in presets else Path(conf)
    if not source.is_file():
        raise SettingsError(f"{conf!r} is neither a file nor a preset ({', '.join(presets)}).")
    try:
        return tomllib.loads(source.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{conf} is not valid TOML: {error}.") from None
