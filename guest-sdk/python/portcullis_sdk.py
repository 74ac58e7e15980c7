"""Write Portcullis plugins in Python.

The host's interfaces are the modules that componentize-py generates in
`wit_world.imports`. Files are plain `open` and `pathlib`, with real host paths.
"""

import functools
import os
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import environment, log, policy, types

P = ParamSpec("P")
T = TypeVar("T")


def tool(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function whose WIT result is `result<T, error>`.

    Relative paths start in the caller's folder. An exception fails the call with
    its text, and a `PermissionError` with the host's own refusal.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            _import_no_files()
            _enter_callers_folder()
            return function(*args, **kwargs)
        except Err:
            raise
        except Exception as error:
            raise Err(_reported(error)) from error

    return call


def _import_no_files() -> None:
    """The build's folders are gone, and their paths would now lead to the person's."""
    if PathFinder in sys.meta_path:
        sys.meta_path.remove(PathFinder)


def _enter_callers_folder() -> None:
    """Asking for `initial-cwd` tells the host that our paths are exact.

    `chdir` reads the folder. Where that would be refused, the host is left to
    tell relative paths from absolute ones.
    """
    folder = os.environ.get("PWD")
    if not folder or os.getcwd() == folder:
        return
    read = policy.File(policy.Access.READ, folder, recursive=False, content=None)
    if policy.allowed([policy.Action_Fs(read)])[0]:
        os.chdir(environment.initial_cwd() or folder)


def _reported(error: Exception) -> types.Error:
    if isinstance(error, PermissionError) and (refusal := policy.last_refusal()):
        return refusal
    # Formatting a traceback would try to read the source files, and be refused.
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        file = os.path.basename(code.co_filename)
        log.log(log.Level.DEBUG, f"at {file}:{line} in {code.co_name}")
    return types.Error_Failed(f"{type(error).__name__}: {error}")
