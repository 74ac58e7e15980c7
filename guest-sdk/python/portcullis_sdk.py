"""Write Portcullis plugins in Python.

The host's interfaces are the modules that componentize-py generates in
`wit_world.imports`. Files are plain `open` and `pathlib`, with real host paths.
"""

import contextlib
import functools
import os
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import log, policy, types

P = ParamSpec("P")
T = TypeVar("T")


def tool(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function whose WIT result is `result<T, error>`.

    Relative paths start in the caller's folder. An exception fails the call with
    its text, and a `PermissionError` with the host's own refusal.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        _enter_callers_folder()
        try:
            return function(*args, **kwargs)
        except Err:
            raise
        except Exception as error:
            raise Err(_reported(error)) from error

    return call


def _enter_callers_folder() -> None:
    folder = os.environ.get("PWD")
    if folder and os.getcwd() != folder:
        with contextlib.suppress(OSError):
            os.chdir(folder)


def _reported(error: Exception) -> types.Error:
    if isinstance(error, PermissionError) and (refusal := policy.last_refusal()):
        return refusal
    log.log(log.Level.DEBUG, "".join(traceback.format_exception(error)))
    return types.Error_Failed(f"{type(error).__name__}: {error}")
