"""Import the code that a command line or a grid names, and describe its errors."""

import importlib
import importlib.util
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any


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


def own_code(stack: ExitStack, target: str | None) -> Any:
    """What MODULE:NAME or FILE.py:NAME stands for."""
    return None if target is None else stack.enter_context(loaded(target))


def own_environment(stack: ExitStack, text: str) -> Any:
    """MODULE:FUNCTION is imported here. Gymnasium's MODULE:ID stays text, and may name a local module too."""
    if ":" not in text or Path(text).exists():
        return text
    if all(part.isidentifier() for part in text.rpartition(":")[2].split(".")):
        return own_code(stack, text)
    sys.path.insert(0, here := str(Path.cwd()))
    stack.callback(sys.path.remove, here)
    return text


def describe_error(error: BaseException) -> str:
    """The exception's type and message, and the line that raised it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not (frame.filename.startswith("<frozen") or frame.name in ("import_module", "_from_file"))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:300]}{place}"


def _from_file(file: Path) -> ModuleType:
    """A file inside a package is imported as part of it, so that its relative imports work."""
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    if root != file.parent and file.exists():
        sys.path.insert(0, str(root))
        return importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts))
    is_again = file.stem in sys.modules
    name = f"{file.stem}_audited" if is_again else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with ExitStack() as stack:
        if is_again:  # It registers its Gymnasium ids once more.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*Overriding environment")
        spec.loader.exec_module(module)
    return module
