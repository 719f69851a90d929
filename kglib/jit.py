"""Numba decorators whose compile cache is keyed on source text.

Numba's own cache misses a change to a kernel in another module, and is lost when the same code is unpacked at another
path, as on every YARN application.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import _CacheLocator
from numba.extending import intrinsic, register_jitable

from kglib.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
int64 = cast(Callable[[Any], int], np.int64)  # in a kernel, `int` would keep a narrower type, and compile callees twice


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the kglib modules whose functions and classes it imports."""
    module = sys.modules[module_name]
    origins = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    imported = sorted(name for name in origins if name.startswith("kglib.") and name != module_name)
    text = inspect.getsource(module) + "".join(map(_fingerprint, imported)) + numba.__version__
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class SourceLocator(_CacheLocator):
    def __init__(self, function: Callable[..., Any], source_file: str) -> None:
        self._function = function
        self._py_file = source_file

    def get_cache_path(self) -> str:
        return str(cache_folder() / "kernels" / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return _fingerprint(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "SourceLocator":
        return cls(py_func, py_file)


def _compile(function: Function, **options: Any) -> Function:
    # The choice of locator is global, so it is put back for the caller's own Numba code.
    previous = getattr(numba.config, "CACHE_LOCATOR_CLASSES")  # noqa: B009 (set dynamically by Numba)
    setattr(numba.config, "CACHE_LOCATOR_CLASSES", f"{__name__}.SourceLocator")  # noqa: B010
    try:
        options |= {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return cast(Function, numba.njit(**options)(function))
    finally:
        setattr(numba.config, "CACHE_LOCATOR_CLASSES", previous)  # noqa: B010


def kernel(function: Function) -> Function:
    """Compile a function over arrays."""
    return _compile(function)


def inner_kernel(function: Function) -> Function:
    """Compile a function that neither allocates nor returns an array, and so can skip reference counting."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """Like `inner_kernel`, but compiled only into the kernels that call it, which saves most of the compile time.

    Called from Python, it runs as Python.
    """
    return cast(Function, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read_keep_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *read_keep_data]
        )

    return numba.void(array, numba.int64), generate


prefetch = cast(Callable[[Any, int], None], _prefetch)  # in a kernel: start loading an element into the CPU's cache
