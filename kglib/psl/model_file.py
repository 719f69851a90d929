"""Reads a model in reference PSL's formats: JSON, or the .psl and .data files of PSL 2.3."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kglib.errors import InputError, LimitError, RuleError, did_you_mean
from kglib.io.locations import Location, PathLike, is_remote, locate
from kglib.psl.data_file import beside, data_document, full_path, model_files
from kglib.psl.parser import parse_rules
from kglib.psl.rules import Rule, check_rules
from kglib.spark.engine import Session, running, started

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Phase = Literal["learn", "infer"]
STRING = r'"(?:\\.|[^"\\\n])*"'
COMMENT = r"(?://|#)[^\n]*+|/\*(?>[\s\S]*?\*/)"
EXTENSIONS = re.compile(rf"({STRING})|'((?:\\.|[^'\\\n])*)'|{COMMENT}|,(?=(?:\s|{COMMENT})*+[\]}}])")
INTEGER_TYPES = ("UniqueIntID", "Integer", "Long")
HONOURED_OPTIONS = ("runtime.db.intids", "runtime.learn", "runtime.inference", "pam.throw")
# When true, these change what a model means. The reference's other options only tune its database, log, solvers and
# learners, and it ignores those that it does not know.
MEANING_OPTIONS = ("inference.relax", "inference.skip", "runtime.inference.clearrules")


class Strict(BaseModel):
    """A part of a model file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


Entries = list[str | list[str]]
"""Paths, and rows given inline."""


class Partition(Strict):
    """The data of one role: for all phases, and for each."""

    all: Entries = []
    learn: Entries = []
    validation: Entries = []
    infer: Entries = []

    def entries(self, phase: Phase) -> Entries:
        """Those that a phase reads."""
        return self.all + getattr(self, phase)


Data = Annotated[Partition, BeforeValidator(lambda data: {"all": data} if isinstance(data, list) else data)]


class Declaration(Strict):
    """A predicate."""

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
    """The rules, as a path or a list, and the options of one phase."""

    rules: str | list[str] = []
    options: dict[str, Any] = {}


class Document(PhaseSection):
    """A whole model file."""

    predicates: dict[str, Declaration]
    learn: PhaseSection = PhaseSection()
    validation: PhaseSection = PhaseSection()
    infer: PhaseSection = PhaseSection()


@dataclass(frozen=True)
class Model:
    """A checked model, whose data has not been read."""

    file: Location
    session: Session
    """Needed to reach files that are not on this machine."""
    rule_files: list[Location]
    rules: list[Rule]
    """Those of both phases."""
    phase_rules: dict[Phase, list[Rule]]
    """The further rules of each phase that runs."""
    predicates: list[Declaration]
    """Each with its name, arity and types filled in."""
    skips_missing_targets: bool
    ignored: list[str]
    """What kglib does not honour, but can do without."""

    @property
    def spark(self) -> "SparkSession | None":
        """The session, if the caller brought one."""
        return running(self.session)

    def locate(self, path: str) -> Location:
        """A path that the model names."""
        return _locate_named(self.file, path, self.session)


def _locate_named(model: Location, path: str, session: Session) -> Location:
    """A local model may name a remote file, for which Spark is started."""
    full = beside(model, path)
    return locate(full, started(session) if is_remote(full) else running(session))


def read_model(
    path: PathLike | Location,
    session: Session = None,
    data: PathLike | None = None,
    learn: PathLike | None = None,
) -> Model:
    """Read and check a model and its rules, but not yet its data. Local files need no session.

    `path` is a JSON model, or a .psl or .data file, whose partner lies beside it unless `data` names the .data file.
    `learn` is a .data file from which the weights are learned first.
    """
    spark, rule_files = running(session), []
    file = locate(path, spark)
    if file.name.lower().endswith((".psl", ".data")):
        rules_file, file = model_files(file, locate(data, spark) if data else None, spark)
        files = {"infer": file, "learn": locate(learn, spark)} if learn else {"infer": file}
        texts = {phase: (own, _text(own)) for phase, own in files.items()}
        document = _validated({**data_document(texts), "rules": full_path(rules_file)}, file)
    elif data or learn:
        raise RuleError(f"{file} is a JSON model, which names its own data; .data files go with a .psl file.")
    else:
        document = _validated(_json(file), file)

    def rules(given: str | list[str], kind: str) -> list[Rule]:
        if isinstance(given, str):
            source = _locate_named(file, given, session)
            rule_files.append(source)
            return parse_rules(_text(source), str(source))
        return [rule for n, text in enumerate(given, 1) for rule in parse_rules(text, f"{kind} {n} of {file.name}")]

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
    skips_missing_targets = not _flag(document.options, "pam.throw", True)
    return Model(file, session, rule_files, common, further, predicates, skips_missing_targets, ignored)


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


def _json(file: Location) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise RuleError(f"{file} has the key {max(keys, key=keys.count)!r} twice in one object; merge the two.")
        return members

    try:
        # Numbers stay text, as they may be constants.
        text = EXTENSIONS.sub(_standard, _text(file))
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise RuleError(f"{file}, line {error.lineno}, column {error.colno}: not JSON ({error.msg}).") from None
    except RecursionError:
        raise LimitError(f"{file} is nested too deeply to be a model.") from None


def _validated(content: Any, file: Location) -> Document:
    try:
        return Document.model_validate(content)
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
    options = [{name: value for name, value in document.options.items() if name not in HONOURED_OPTIONS}]
    options += [section.options for section in [*sections, *document.predicates.values()]]
    ignored = []
    for own, name in ((given, name) for given in options for name in given):
        if name in HONOURED_OPTIONS or (name in MEANING_OPTIONS and _flag(own, name, False)):
            raise RuleError(
                f"{file} sets the option {name}, which kglib does not honour there and which may change the result; "
                "remove it."
            )
        ignored.append(f"the option {name}")
    if document.validation.rules:
        ignored.append("the validation rules")
    for key, given in document.predicates.items():
        if given.evaluations:
            ignored.append(f"the evaluations of {key}")
        if any(part.validation for part in (given.observations, given.targets, given.truth)):
            ignored.append(f"the validation data of {key}")
    return list(dict.fromkeys(ignored))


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
