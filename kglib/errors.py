"""Mistakes that a user can mend. Each is one sentence with its place, cause and cure, and has its own exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class KglibError(Exception):
    """Base of every error that the command line prints without a stack trace."""

    exit_code = 1


class SettingsError(KglibError):
    """An unknown setting, or a value that it cannot take."""

    exit_code = 3


class InputError(KglibError):
    """A file, table or name that cannot be read as asked."""

    exit_code = 4


class EmptyInputError(InputError):
    """An input without any row, which only some callers can accept."""


class OutputError(KglibError):
    """A destination that cannot be written, or that holds someone else's files."""

    exit_code = 5


class SetupError(KglibError):
    """Java, a jar, a package or the cluster is missing or unsuitable."""

    exit_code = 6


class RunError(KglibError):
    """A run that is missing, damaged, changed by another job, or from a later release."""

    exit_code = 7


class RuleError(KglibError):
    """A rule or PSL model that is malformed or contradictory."""

    exit_code = 8


class LimitError(KglibError):
    """Input past a stated limit of size or nesting."""

    exit_code = 9


class GateError(KglibError):
    """A night's graph or model is worse than the live one, which stays live."""

    exit_code = 10


class BusyError(KglibError):
    """Another job is writing to the run or the store."""

    exit_code = 11


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the known word closest to a misspelt one, or nothing."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
