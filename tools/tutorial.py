"""Make the tutorial's notebook and pictures from docs/tutorial.md: `python -m tools.tutorial`."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

DOCS = Path(__file__).parents[1] / "docs"
SOURCE, NOTEBOOK = DOCS / "tutorial.md", DOCS / "tutorial.ipynb"
# A block of code, and the picture of its `figure` if one follows.
STEP = re.compile(r"^```python\n(.*?)\n```\n(?:\n!\[[^\n]*\]\(([^\n]*)\)\n)?", re.MULTILINE | re.DOTALL)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook(text: str) -> nbformat.NotebookNode:
    """The page as cells. They draw their own pictures, so the stored ones are left out."""
    parts = STEP.split(text)
    cells = [new_markdown_cell(parts[0].strip(), id="text-0")]
    for number, (code, prose) in enumerate(zip(parts[1::3], parts[3::3], strict=True), 1):
        cells.append(new_code_cell(code, id=f"code-{number}"))
        cells.append(new_markdown_cell(prose.strip(), id=f"text-{number}"))
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def draw(text: str) -> None:
    names = {}
    for code, picture in STEP.findall(text):
        exec(code, names)
        if picture:
            names["figure"].savefig(DOCS / picture, dpi=110)


if __name__ == "__main__":
    page = SOURCE.read_text(encoding="utf-8")
    draw(page)
    nbformat.write(notebook(page), NOTEBOOK)
