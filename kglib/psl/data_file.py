"""The .data files of PSL 2.3 and before, which are YAML, as the JSON model that says the same."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kglib.errors import InputError, RuleError, did_you_mean
from kglib.io.locations import LocalLocation, Location, locate
from kglib.psl.predicates import ROLES

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SECTIONS = ("predicates", *ROLES)
PROPERTIES = {"types": "types", "implementation": "function", "modeltype": "function", "config": "options"}


def full_path(file: Location) -> str:
    """One that holds from any folder."""
    return str(file.path.absolute() if isinstance(file, LocalLocation) else file)


def beside(model: Location, path: str) -> str:
    """A relative path starts from the model's folder."""
    return path if re.match(r"/|[A-Za-z][\w+.-]*:/", path) else re.sub(r"[^/]*$", "", full_path(model)) + path


def model_files(given: Location, data: Location | None, spark: "SparkSession | None") -> tuple[Location, Location]:
    """The .psl file and the .data file. PSL's examples pair NAME.psl with NAME.data or NAME-eval.data."""
    stem, _, extension = given.name.rpartition(".")
    if extension.lower() == "psl":
        return given, data or _partner(given, [f"{stem}.data", f"{stem}-eval.data"], spark)
    if data:
        raise RuleError(f"Both {given} and {data} are given as data; name the .psl file as the model.")
    return _partner(given, [f"{stem}.psl", re.sub("-(eval|learn)$", "", stem) + ".psl"], spark), given


def _partner(given: Location, names: list[str], spark: "SparkSession | None") -> Location:
    for partner in (locate(beside(given, name), spark) for name in names):
        if partner.exists():
            return partner
    raise InputError(f"There is no {names[0]} beside {given}; name both files, as in RULES.psl --data FILE.data.")


def data_document(files: Mapping[str, tuple[Location, str]]) -> dict[str, Any]:
    """From the place and the text of each phase's file."""
    predicates: dict[str, dict[str, Any]] = {}
    for phase, (file, text) in files.items():
        sections = _sections(file, text)
        declared = {}
        for key, properties in sections.get("predicates", {}).items():
            declared[key.partition("/")[0].upper()] = predicates.setdefault(key, _declaration(file, key, properties))
        for role, name, paths in ((own, *entry) for own in ROLES for entry in sections.get(own, {}).items()):
            if name.upper() not in declared:
                raise RuleError(f"{file} has {role} of {name}, which is not among its `predicates`; declare it there.")
            if role == "targets" and not declared[name.upper()]["force-open"]:
                raise RuleError(f"{file} has targets of {name}, which is closed; declare it open.")
            entries = declared[name.upper()].setdefault(role, {}).setdefault(phase, [])
            entries += [beside(file, str(path)) for path in (paths if isinstance(paths, list) else [paths]) if path]
    return {"predicates": predicates, "options": {"runtime.inference": True}}


def _sections(file: Location, text: str) -> dict[str, dict[str, Any]]:
    import yaml

    class Loader(yaml.BaseLoader):
        """Leaves every scalar as text, and refuses a repeated key, whose first value would be lost."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise yaml.MarkedYAMLError(None, None, "a key stands twice below here; merge the two", node.start_mark)
            return mapping

    try:
        content = yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise RuleError(f"{file}, line {line}: not a .data file ({error.problem}).") from None
    if not isinstance(content, dict) or not all(isinstance(part or {}, dict) for part in content.values()):
        raise RuleError(f"{file} is not a .data file; it needs sections such as `predicates:`, with a line for each.")
    if unknown := min(content.keys() - SECTIONS, default=None):
        raise RuleError(f"{file} has the unknown section {unknown!r}.{did_you_mean(unknown, SECTIONS)}")
    return {name: section or {} for name, section in content.items()}


def _declaration(file: Location, key: str, properties: Any) -> dict[str, Any]:
    """`block` only tunes the reference's grounding."""
    declaration: dict[str, Any] = {}
    for given in properties if isinstance(properties, list) else [properties]:
        if given in ("open", "closed"):
            declaration["force-open"] = given == "open"
        elif isinstance(given, dict) and given.keys() <= PROPERTIES.keys():
            declaration |= {PROPERTIES[name]: value for name, value in given.items()}
        elif given != "block":
            raise RuleError(f"In {file}, {key} has the unknown property {given!r}; give open, closed, block or types.")
    if "force-open" not in declaration and "function" not in declaration:
        raise RuleError(f"In {file}, {key} is neither open nor closed; say which.")
    return {"force-open": False, **declaration}
