"""`name:key=value,...`: how a request names a plugin together with its parameters."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from gtbench.errors import RequestError
from gtbench.plugin.component import Component
from gtbench.plugin.params import build_params, find_parameter
from gtbench.plugin.registry import Registry

C = TypeVar("C", bound=Component)

MAX_LENGTH = 2000  # of a name with its parameters; a leaderboard entry holds no longer one

# Text, a class, or either of them with a mapping of parameters.
Named = str | type[C] | tuple[str | type[C], Mapping[str, Any]]


@dataclass(frozen=True)
class Spec(Generic[C]):
    """A plugin class with checked parameters, and the label that its results carry."""

    label: str
    cls: type[C]
    params: Any
    fixed: frozenset[str] = frozenset()
    """The parameters that the request set, which tuning leaves alone."""

    def with_settings(self, settings: Mapping[str, Any]) -> Spec[C]:
        """With other values for the parameters that are not fixed."""
        kept = {name: self.settings[name] for name in self.fixed}
        spelt = {name.lower() for name in kept}
        given = {k: v for k, v in settings.items() if k.lower().replace("-", "_") not in spelt}
        params = build_params(self.cls.Params, given | kept, self.label)
        changed = dataclasses.replace(self, params=params)
        vars(changed)["identity"] = self.identity
        return changed

    @cached_property
    def identity(self) -> str:
        return self.cls.identity()

    @property
    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self.params)


def parse(text: str) -> tuple[str, dict[str, str]]:
    if len(text) > MAX_LENGTH:
        raise RequestError(f"'{text[:40]}…' is longer than {MAX_LENGTH:,} characters. Shorten it.")
    name, _, rest = text.partition(":")
    given: dict[str, str] = {}
    for item in filter(None, map(str.strip, rest.split(","))):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals):
            raise RequestError(f"In '{text}', write '{item:.80}' as key=value.")
        if key in given:
            raise RequestError(f"In '{text}', {key:.80} is given twice.")
        given[key] = value
    return name.strip(), given


def label_of(named: Any, kind: str, registry: Registry) -> str:
    """The label that results get for text, or text with parameters. It imports nothing."""
    text, more = split_params(named)
    name, given = parse(text)
    entry = registry.get(kind, name)
    return _label(entry.name if entry else name.lower(), given | dict(more))


def base_name(label: str) -> str:
    """`gcn` for `gcn:hidden=8` and for `gcn (tuned)`."""
    return label.partition(":")[0].partition(" ")[0]


def _label(name: str, given: Mapping[str, Any]) -> str:
    texts = {key: str(v).lower() if isinstance(v, bool) else v for key, v in given.items()}
    return f"{name}:{','.join(f'{key}={v}' for key, v in texts.items())}" if given else name


def split_params(named: Any) -> tuple[Any, Mapping[str, Any]]:
    """A pair of something and its parameters as it is; anything else, with no parameters."""
    is_pair = isinstance(named, tuple) and len(named) == 2 and isinstance(named[1], Mapping)
    return named if is_pair else (named, {})


def resolve(
    named: Named[C], base: type[C], registry: Registry, defaults: Mapping[str, Any] | None = None
) -> Spec[C]:
    """The `base` plugin that `named` stands for. `defaults` fill in what it does not set."""
    kind = base.__name__.lower()
    target, extra = split_params(named)
    given: dict[str, Any] = {}
    if isinstance(target, str):
        name, given = parse(target)
        entry = registry.find(kind, name)
        name, cls = entry.name, entry.load()
    else:
        name, cls = getattr(target, "name", ""), target
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise RequestError(
            f"{cls!r:.80} is not a {kind}. Give a name, or a subclass of gtbench.{base.__name__}."
        )
    given |= {str(key): value for key, value in extra.items()}
    label = _label(name, given)
    stated = {key.lower() for key in given}
    given |= {key: value for key, value in (defaults or {}).items() if key not in stated}
    params = build_params(cls.Params, given, name)
    fixed = frozenset(find_parameter(cls.Params, key).name for key in given)
    return Spec(label, cls, params, fixed)
