"""Import the function that a command line names."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from mdp_lab.auditing.subject import describe_error


@contextmanager
def loaded(target: str) -> Iterator[Callable[..., Any]]:
    """The function `module:name` or `file.py:name`. Inside the block, its neighbours can be imported."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise ValueError(f"expected module:function or file.py:function, got {target!r}")
    file = Path(source).resolve() if source.endswith(".py") else None
    path, arguments = sys.path[:], sys.argv
    sys.path[:0] = [str(file.parent), str(Path.cwd())] if file else [str(Path.cwd())]
    sys.argv = [source]  # A script that parses its arguments on import must not see ours.
    try:
        importlib.invalidate_caches()
        try:
            module = _from_file(file) if file else importlib.import_module(source)
            fn = reduce(getattr, name.split("."), module)
        except (Exception, SystemExit) as error:
            raise ValueError(f"cannot import {target}: {describe_error(error)}") from error
        if not callable(fn):
            raise ValueError(f"{target} is not a function: its type is {type(fn).__name__}")
        yield fn
    finally:
        sys.path[:], sys.argv = path, arguments


def _from_file(file: Path) -> ModuleType:
    """A file inside a package is imported as part of it, so that its relative imports work."""
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    if root != file.parent and file.exists():
        sys.path.insert(0, str(root))
        return importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts))
    name = f"{file.stem}_audited" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
