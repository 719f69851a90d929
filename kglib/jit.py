"""Numba decorators whose compile cache is keyed on source text.

Numba's own cache misses a change to a kernel in another module, and is lost when the same code is unpacked at another
path, as on every YARN application.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from kglib.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
int64 = cast(Callable[[Any], int], np.int64)  # in a kernel, `int` would keep a narrower type, and compile callees twice
NO_REFERENCE_COUNTS = {"_nrt": False}  # Numba would count references to each array of a named tuple at every call


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the kglib modules whose functions and classes it imports."""
    module = sys.modules[module_name]
    origins = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    imported = sorted(name for name in origins - {module_name, "kglib.cache"} if name.startswith("kglib."))
    text = inspect.getsource(module) + "".join(map(_fingerprint, imported)) + numba.__version__
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class SourceLocator:
    """Tells Numba where a kernel's machine code is cached, by the protocol of `NUMBA_CACHE_LOCATOR_CLASSES`."""

    def __init__(self, function: Callable[..., Any], source_file: str) -> None:
        self._function = function
        self._py_file = source_file

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_file: str) -> Self:
        """The locator of one kernel."""
        return cls(function, source_file)

    def get_cache_path(self) -> str:
        """A folder for each version of the source."""
        return str(cache_folder() / "kernels" / self.get_source_stamp())

    def ensure_cache_path(self) -> None:
        """Make that folder."""
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        """Changes whenever the kernel must be compiled again."""
        return _fingerprint(self._function.__module__)

    def get_disambiguator(self) -> str:
        """Tells apart two functions of one name."""
        return str(self._function.__code__.co_firstlineno)


def _compile(function: Function, **options: Any) -> Function:
    # The choice of locator is global, so it is put back for the caller's own Numba code.
    config: Any = numba.config
    previous, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.SourceLocator"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    finally:
        config.CACHE_LOCATOR_CLASSES = previous


def kernel(function: Function) -> Function:
    """Compile a function over arrays."""
    return _compile(function)


def inner_kernel(function: Function) -> Function:
    """Compile a function that neither allocates nor returns an array, and so can skip reference counting."""
    return _compile(function, **NO_REFERENCE_COUNTS)


def inline_kernel(function: Function) -> Function:
    """Like `inner_kernel`, but compiled only into the kernels that call it, which saves most of the compile time.

    Called from Python, it runs as Python.
    """
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", **NO_REFERENCE_COUNTS)(function))


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, integer = ir.IntType(8).as_pointer(), ir.IntType(32)
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, integer, integer, integer])
        for_reading, keep_cached, is_data = integer(0), integer(3), integer(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, for_reading, keep_cached, is_data])

    return numba.void(array, numba.int64), generate


prefetch = cast(Callable[[Any, int], None], _prefetch)  # in a kernel: start loading an element into the CPU's cache
