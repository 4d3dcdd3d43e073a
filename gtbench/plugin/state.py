"""A hash of the values that a class reads but its source may not show.

A script can set a global from its arguments, or a class attribute from a loop variable.
"""

import hashlib
import inspect
import io
import pickle
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor

from gtbench.files import digest

_NOT_STATE = ("Params", "fingerprint")


class _ByValue(pickle.Pickler):
    """Only hashed, never loaded."""

    def reducer_override(self, value: Any) -> Any:
        return (str, (digest(value),)) if isinstance(value, Tensor) else NotImplemented


def state_fingerprint(bases: list[type]) -> str | None:
    """Of the attributes of `bases` and the globals their code names. None if one has no hash."""
    packages = {base.__module__.partition(".")[0] for base in bases}
    seen: set[int] = set()
    content = io.BytesIO()
    pickler = _ByValue(content)
    pickler.fast = True  # equal values then give equal bytes, whether or not they are shared
    try:
        for base in bases:
            for value in _values(base, packages, seen):
                pickler.dump(value)
    except Exception:
        return None
    return hashlib.sha256(content.getvalue()).hexdigest()


def _values(thing: Any, packages: set[str], seen: set[int]) -> Iterator[Any]:
    if isinstance(thing, ModuleType):
        return
    if type(thing) in (dict, list, tuple):  # which may hold functions
        yield len(thing)
        for item in thing.items() if isinstance(thing, dict) else thing:
            yield from _values(item, packages, seen)
        return
    for wrapped in ("fget", "func", "__func__", "__wrapped__"):
        thing = getattr(thing, wrapped, thing)
    if not (isinstance(thing, type) or inspect.isroutine(thing) or inspect.isdatadescriptor(thing)):
        yield thing
        return
    module = getattr(thing, "__module__", None) or ""
    if id(thing) in seen or module.partition(".")[0] not in packages:
        yield getattr(thing, "__qualname__", None)
        return
    seen.add(id(thing))
    for part in _parts(thing, packages):
        yield from _values(part, packages, seen)


def _parts(thing: Any, packages: set[str]) -> Iterator[Any]:
    if not isinstance(thing, FunctionType):
        for name, value in vars(thing).items():
            if name not in _NOT_STATE and (isinstance(value, FunctionType) or name[:2] != "__"):
                yield value
        return
    names = sorted(set(_names(thing.__code__)))
    used = [thing.__globals__[name] for name in names if name in thing.__globals__]
    for module in [value for value in used if isinstance(value, ModuleType)]:
        if module.__name__.partition(".")[0] in packages:
            used += [vars(module)[name] for name in names if name in vars(module)]
    yield from [*used, *(thing.__defaults__ or ())]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
