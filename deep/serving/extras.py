"""Packages that only some jobs need."""

from importlib.util import find_spec


def require_extra(job: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise ValueError(f"{job} needs {' and '.join(missing)}: pip install 'mdp-lab[{extra}]'")
