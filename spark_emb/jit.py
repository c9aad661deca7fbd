"""Compile with numba, and cache the machine code in a way that works on executors.

numba's own `cache=True` fails when the package is a zip or the home folder is read-only,
and it misses an edit to a callee in another file.
"""

import contextlib
import fcntl
import functools
import hashlib
import importlib.resources
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

# Set by the packed archive's launcher: a folder that holds the kernels compiled already, and is only read.
SHIPPED_FOLDER = os.environ.get("SPARK_EMB_KERNELS")


@functools.cache
def _cache_folder() -> Path | None:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (
        Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "spark-emb"),
        Path(tempfile.gettempdir(), f"spark-emb-cache-{os.getuid()}"),
    ):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        # The cache holds code that we run, so it must be ours.
        if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    return None


@functools.cache
def _digest(package: str) -> str:
    sources = sorted(importlib.resources.files(package).iterdir(), key=lambda file: file.name)
    code = b"".join(file.read_bytes() for file in sources if file.name.endswith(".py"))
    return hashlib.sha256(code + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()[:16]


def cache_folder_of(package: str) -> Path | None:
    folder = _cache_folder()
    return folder / _digest(package) if folder else None


class _Locator(caching._CacheLocator):
    """Files a function under the digest of every source in its folder."""

    def __init__(self, function: Any, file: str) -> None:
        self._py_file = file
        self._digest = _digest(function.__module__.rpartition(".")[0])

    def get_cache_path(self) -> str:
        return f"{_cache_folder()}/{self._digest}"

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return "0"

    @classmethod
    def from_function(cls, function: Any, file: str) -> _Locator:
        return cls(function, file)


class _ShippedLocator(_Locator):
    def get_cache_path(self) -> str:
        return f"{SHIPPED_FOLDER}/{self._digest}"


class _ShippedCache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):  # noqa: N801
        _locator_classes = (_ShippedLocator,)


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):  # noqa: N801
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        shipped = _ShippedCache(self._py_func).load_overload(signature, context) if SHIPPED_FOLDER else None
        if shipped or _cache_folder() is None:
            return shipped
        return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Two processes that saved different signatures at once could take the same file name."""
        if _cache_folder() is None:
            return
        with contextlib.suppress(OSError), open(f"{_cache_folder()}/lock", "w") as lock:  # a full disk only costs time
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled)


def _compiler(cached: bool, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if cached and (_cache_folder() or SHIPPED_FOLDER):
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


jit = _compiler(cached=True)
# No allocation means no reference counts, whose atomic updates threads would fight over.
kernel = _compiler(cached=True, _nrt=False)
# For all that runs once a word: a call would copy each of its arrays' many fields to the stack.
inlined = _compiler(cached=False, _nrt=False, forceinline=True, no_cpython_wrapper=True)
