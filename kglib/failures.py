"""Turns any failure, on the driver or an executor, into one sentence and an exit code."""

import re

from kglib import errors
from kglib.errors import KglibError, OutputError, SetupError

INTERRUPTED = 130  # the shell's code for an end by Ctrl-C
RAISED_ON_EXECUTOR = re.compile(r"^kglib\.errors\.(\w+): (.*)$", re.MULTILINE)
CAUSE = re.compile(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .*)$", re.MULTILINE)
NO_OPENMP = re.compile(r"libgomp\S*: cannot open|Library not loaded: \S*libomp")
OPENMP_CURE = (
    "LightGBM needs the OpenMP library on the driver and every executor; install it with `apt-get install libgomp1`, "
    "`dnf install libgomp` or `brew install libomp`."
)
# Failures of the platform, each known by the words of its message.
KNOWN_FAILURES = {
    NO_OPENMP: SetupError(OPENMP_CURE),
    re.compile("No space left on device"): OutputError(
        "A disk is full; free some space for the output and spark.local.dir, then run again."
    ),
    re.compile(r"exceeding \w+ memory limits|beyond the '\w+' memory limit|OOMKilled"): SetupError(
        "The cluster stopped an executor that outgrew its memory; run `doctor --triples PATH` with the same "
        "spark-submit options, and add the memory options that it prints."
    ),
    re.compile("OutOfMemoryError"): SetupError(
        "Spark ran out of memory; raise --driver-memory (local Spark) or --executor-memory in the spark-submit options."
    ),
}


def describe_failure(error: BaseException) -> tuple[str, int]:
    """What to tell the user, and the exit code."""
    if _follows_interrupt(error):
        return "Interrupted.", INTERRUPTED
    if isinstance(error, KglibError):
        return str(error), error.exit_code
    text = str(error)
    if remote := RAISED_ON_EXECUTOR.search(text):
        return remote[2], getattr(errors, remote[1], KglibError).exit_code
    for words, known in KNOWN_FAILURES.items():
        if words.search(text):
            return str(known), known.exit_code
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}.", OutputError.exit_code
    causes = CAUSE.findall(text) or [f"{type(error).__name__}: {text}"]
    return f"The job failed with {causes[-1].strip().splitlines()[0][:400]} (KGLIB_DEBUG=1 shows where).", 1


def _follows_interrupt(error: BaseException | None) -> bool:
    """Libraries and clean-up code often answer Ctrl-C with an error of their own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def check_openmp() -> None:
    """Raise a `SetupError` if LightGBM cannot load. Call it before the long steps that lead up to its use."""
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        if NO_OPENMP.search(str(error)):
            raise SetupError(OPENMP_CURE) from error
        raise
