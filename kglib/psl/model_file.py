"""Reference PSL's JSON model format."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kglib.errors import InputError, LimitError, RuleError, did_you_mean
from kglib.io.locations import Location, PathLike, locate
from kglib.psl.parser import parse_rules
from kglib.psl.rules import Rule, check_rules

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Phase = Literal["learn", "infer"]
STRING = r'"(?:\\.|[^"\\\n])*"'
COMMENT = r"(?://|#)[^\n]*+|/\*(?>[\s\S]*?\*/)"
EXTENSIONS = re.compile(rf"({STRING})|'((?:\\.|[^'\\\n])*)'|{COMMENT}|,(?=(?:\s|{COMMENT})*+[\]}}])")
INTEGER_TYPES = ("UniqueIntID", "Integer", "Long")
HONOURED_OPTIONS = ("runtime.db.intids", "runtime.learn", "runtime.inference", "pam.throw")
# These steer the reference's database, log, solvers and learners; none of them changes what a model means.
TUNING_OPTIONS = re.compile(
    r"(admmreasoner|reasoner|sgd|dcd|duallcqp|parallel|random|gradientdescent|votedperceptron|wla|search|eval"
    r"|grounding|atomstore|inference\.(normalize|initialvalue)|runtime\.output"
    r"|\w+evaluator|runtime\.(db|log|validation|learn|inference\.(method|output|commit)))(\..+)?"
)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


Entries = list[str | list[str]]
"""Paths, and rows given inline."""


class Partition(Strict):
    all: Entries = []
    learn: Entries = []
    validation: Entries = []
    infer: Entries = []

    def entries(self, phase: Phase) -> Entries:
        return self.all + getattr(self, phase)


Data = Annotated[Partition, BeforeValidator(lambda data: {"all": data} if isinstance(data, list) else data)]


class Declaration(Strict):
    name: str = ""
    arity: int = 0
    types: list[Literal["UniqueStringID", "UniqueIntID", "String", "Integer", "Long", "Double"]] = []
    force_open: bool = Field(default=False, alias="force-open")
    observations: Data = Partition()
    targets: Data = Partition()
    truth: Data = Partition()
    evaluations: list[Any] = []
    options: dict[str, Any] = {}
    type: str = "StandardPredicate"
    function: str | None = None


class PhaseSection(Strict):
    rules: str | list[str] = []
    options: dict[str, Any] = {}


class Document(PhaseSection):
    predicates: dict[str, Declaration]
    learn: PhaseSection = PhaseSection()
    validation: PhaseSection = PhaseSection()
    infer: PhaseSection = PhaseSection()


@dataclass(frozen=True)
class Model:
    file: Location
    rules: list[Rule]
    """Those of both phases."""
    phase_rules: dict[Phase, list[Rule]]
    """The further rules of each phase that runs."""
    predicates: list[Declaration]
    """Each with its name, arity and types filled in."""
    skips_missing_targets: bool
    ignored: list[str]
    """What kglib does not honour, but can do without."""

    def locate(self, path: str, spark: "SparkSession") -> Location:
        return _beside(self.file, path, spark)


def read_model(path: PathLike | Location, spark: "SparkSession | None" = None) -> Model:
    """Read and check a model and its rules, but not yet its data. Local files need no session."""
    file = locate(path, spark)

    def rules(given: str | list[str], kind: str) -> list[Rule]:
        if isinstance(given, str):
            source = _beside(file, given, spark)
            return parse_rules(_text(source), str(source))
        return [rule for n, text in enumerate(given, 1) for rule in parse_rules(text, f"{kind} {n} of {file.name}")]

    document = _document(file)
    ignored = _ignored(document, file)
    integers = _flag(document.options, "runtime.db.intids", False)
    predicates = [_completed(key, given, integers, file) for key, given in document.predicates.items()]
    phases: dict[Phase, PhaseSection] = {"learn": document.learn, "infer": document.infer}
    parts = [part for given in predicates for part in (given.observations, given.targets, given.truth)]
    wanted = {
        phase: section != PhaseSection() or any(getattr(part, phase) for part in parts)
        for phase, section in phases.items()
    }
    runs = {
        "learn": _flag(document.options, "runtime.learn", wanted["learn"]),
        "infer": _flag(document.options, "runtime.inference", wanted["infer"] or not wanted["learn"]),
    }
    if not any(runs.values()):
        raise RuleError(f"{file} asks for neither learning nor inference; remove the option runtime.inference.")
    further = {phase: rules(section.rules, f"{phase} rule") for phase, section in phases.items() if runs[phase]}
    common = rules(document.rules, "rule")
    check_rules(chain(common, *further.values()), {given.name.upper(): given.arity for given in predicates})
    return Model(file, common, further, predicates, not _flag(document.options, "pam.throw", True), ignored)


def _beside(model: Location, path: str, spark: "SparkSession | None") -> Location:
    """A relative path starts from the model's folder."""
    folder = "" if re.match(r"/|[A-Za-z][\w+.-]*:/", path) else re.sub(r"[^/]*$", "", str(model))
    return locate(folder + path, spark)


def _text(file: Location) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}; check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as such.") from None


def _standard(match: re.Match[str]) -> str:
    """Plain JSON for a comment, a trailing comma or a single-quoted string, on the same lines and columns."""
    if match[2] is not None:
        return '"' + re.sub(r'\\.|"', lambda part: {'"': r"\"", r"\'": "'"}.get(part[0], part[0]), match[2]) + '"'
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _document(file: Location) -> Document:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise RuleError(f"{file} has the key {max(keys, key=keys.count)!r} twice in one object; merge the two.")
        return members

    try:
        # Numbers stay text, as they may be constants.
        text = EXTENSIONS.sub(_standard, _text(file))
        return Document.model_validate(json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=unique))
    except json.JSONDecodeError as error:
        raise RuleError(f"{file}, line {error.lineno}, column {error.colno}: not JSON ({error.msg}).") from None
    except RecursionError:
        raise LimitError(f"{file} is nested too deeply to be a model.") from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = " > ".join(map(str, first["loc"])) or "the top level"
        if first["type"] != "extra_forbidden":
            raise RuleError(f"{file}, at {place}: {first['msg']}.") from None
        known = [*Document.model_fields, *Declaration.model_fields, *Partition.model_fields]
        raise RuleError(f"{file} has the unknown key {place}.{did_you_mean(str(first['loc'][-1]), known)}") from None


def _flag(options: dict[str, Any], name: str, default: bool) -> bool:
    value = str(options.get(name, default)).lower()
    if value not in ("true", "false"):
        raise RuleError(f"The option {name} is true or false, not {options[name]!r}.")
    return value == "true"


def _ignored(document: Document, file: Location) -> list[str]:
    """The parts that kglib passes over. An option that could change the result is refused."""
    sections: list[PhaseSection | Declaration] = [document.learn, document.validation, document.infer]
    names = [name for name in document.options if name not in HONOURED_OPTIONS]
    names += [name for section in [*sections, *document.predicates.values()] for name in section.options]
    for name in (name for name in names if not TUNING_OPTIONS.fullmatch(name) or name in HONOURED_OPTIONS):
        raise RuleError(
            f"{file} sets the option {name}, which kglib does not honour there and which may change the result; "
            f"remove it.{did_you_mean(name, set(HONOURED_OPTIONS) - {name})}"
        )
    ignored = [f"the option {name}" for name in dict.fromkeys(names)]
    ignored += ["the validation rules"] * bool(document.validation.rules)
    for key, given in document.predicates.items():
        ignored += [f"the evaluations of {key}"] * bool(given.evaluations)
        parts = (given.observations, given.targets, given.truth)
        ignored += [f"the validation data of {key}"] * any(part.validation for part in parts)
    return ignored


def _completed(key: str, given: Declaration, integers: bool, file: Location) -> Declaration:
    named = re.fullmatch(r"([A-Za-z][\w$]*)(?:/(\d{1,3}))?", key, re.ASCII)
    arities = {int(named[2] or 0), given.arity, len(given.types)} - {0} if named else set()
    if not named or len(arities) != 1 or not 0 < min(arities) < 1000:
        raise RuleError(
            f"The predicate {key!r} in {file} needs a name that starts with a letter, and one arity, as in Knows/2."
        )
    if given.function or not given.type.endswith("StandardPredicate"):
        raise RuleError(
            f"The predicate {key} in {file} is computed by {given.function or given.type}, which kglib does not "
            "honour; give its values as observations."
        )
    types = given.types or ["UniqueIntID" if integers else "UniqueStringID"] * min(arities)
    return given.model_copy(update={"name": named[1], "arity": len(types), "types": types})
