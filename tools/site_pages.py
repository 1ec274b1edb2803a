"""Gather the site's pages in build/docs: docs/, the files at the root, the examples and the API reference."""

import importlib
import inspect
import re
import shutil
from dataclasses import fields
from pathlib import Path

from deep.configs import CONFIGS

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
PACKAGES = [
    *(f"mdp_lab{part}" for part in ("", ".auditing", ".lqg", ".plots", ".studies", ".zoo")),
    "deep",
    "proofs",
]


def gather(folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("results"))
    pages = {page.name: _adapted(page, outside="../") for page in ROOT.glob("docs/*.md")}
    pages |= {page: _adapted(ROOT / name, outside="docs/") for name, page in ROOT_PAGES.items()}
    pages |= {f"examples/{example.name}.md": _listing(example) for example in ROOT.glob("examples/*.*")}
    pages |= {f"api/{package}.md": _api_page(package) for package in PACKAGES}
    pages |= {"api/options.md": _options_page(), "api/methods.md": _methods_page()}
    for name, text in pages.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _listing(example):
    return f"# {example.name}\n\n````{example.suffix[1:]}\n{example.read_text(encoding='utf-8')}````\n"


def _adapted(page, outside):
    """A page is written for GitHub, where docs/ is below the README and mathematics may be in backticks."""
    text = re.sub(r"\$`([^`]*)`\$", r"$\1$", page.read_text(encoding="utf-8"))
    text = text.replace(f"]({outside}", "](").replace("](README.md", "](index.md")
    text = re.sub(r"\]\((examples/[\w.]+)\)", r"](\1.md)", text)
    return re.sub(r"\]\(((?:mdp_lab|deep|proofs)/[\w/]+)\.py(?:#([\w-]+))?\)", _link_to_docstring, text)


def _link_to_docstring(match):
    """A link to `file.py#name`, or to `__init__.py#heading`, leads to that place in the reference."""
    path, place = match.groups()
    module = path.removesuffix("/__init__").replace("/", ".")
    joint = "--" if path.endswith("/__init__") else "."
    return f"][{module}{joint}{place}]" if place else f"][{module}]"


def _entry(path, **options):
    return f"::: {path}\n    options: {options}\n"


def _api_page(name):
    package = importlib.import_module(name)
    public = {member: getattr(package, member) for member in sorted(package.__all__, key=str.lower)}
    entries = [
        _entry(f"{thing.__module__}.{thing.__name__}")
        for member, thing in public.items()
        if (inspect.isfunction(thing) or inspect.isclass(thing))
        and (name, member) != ("mdp_lab.auditing", "audit")
    ]
    return "\n".join([f"# {name}\n\n{package.__doc__.splitlines()[0]}\n", *entries])


def _options_page():
    entries = [
        _entry(
            f"{config.__module__}.{config.__name__}",
            heading=name,
            toc_label=name,
            inherited_members=True,
            members=[option.name for option in fields(config)],
            merge_init_into_class=False,
            show_if_no_docstring=True,
            show_labels=False,
            separate_signature=False,
        )
        for name, config in CONFIGS.items()
    ]
    return "\n".join(
        ["# Options of the agents\n\nEach is a keyword of `deep.train`, and a flag.\n", *entries]
    )


def _methods_page():
    """The docstrings of the packages that the manual links to."""
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    packages = {path.replace("/", ".") for path in re.findall(r"\]\(\.\./([\w/]+)/__init__\.py", manual)}
    entries = [_entry(name, members=False, heading=name, toc_label=name) for name in sorted(packages)]
    return "\n".join(["# Methods\n", *entries])


if __name__ == "__main__":
    gather(ROOT / "build" / "docs")
