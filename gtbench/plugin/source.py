"""Fingerprints of source code, which tie a stored result to the code that made it."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path


def hash_files(paths: Iterable[Path]) -> str:
    hashes = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:32]


def module_fingerprint(module_name: str) -> str | None:
    """A hash of a module and of all it imports from its own package; None if it has no source.

    For a module outside any package, its own package is the folder it lies in.
    """
    module = sys.modules.get(module_name)
    file = Path(getattr(module, "__file__", None) or "")
    if file.suffix != ".py" or not file.is_file():
        return None
    package = getattr(module, "__package__", None) or ""
    root = file.resolve().parents[len(package.split(".")) if package else 0]
    own = package.partition(".")[0]
    seen, pending = {file.resolve()}, [file.resolve()]
    while pending:
        current = pending.pop()
        for name in _imports(current.read_bytes(), ".".join(current.relative_to(root).parts[:-1])):
            top = name.partition(".")[0]
            if top != "gtbench" and (not own or top == own):
                found = set(_files_of(name, root)) - seen
                seen |= found
                pending += found
    return hash_files(seen)


@cache
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but several times faster for leaving out expressions."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield from _statements(child)


def _files_of(module_name: str, root: Path) -> Iterator[Path]:
    stem = root.joinpath(*module_name.split("."))
    return (path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file())
