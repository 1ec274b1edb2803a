"""Read a gridworld's map, as people type it or keep it in a file."""

import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mdp_lab.validation import shown

MARKS = ".FSGH#"
MOST_BYTES = 100_000_000
SEPARATORS = re.compile(r"[\s,;|\ufeff]+")


def map_rows(given: Any) -> tuple[str, ...]:
    """The rows of marks in a text, a file, or a list of lines or of rows of cells."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file_name(given)):
        path = Path(given)
        try:
            if path.stat().st_size > MOST_BYTES:
                raise ValueError(f"past a map's limit of {MOST_BYTES:,} bytes")
            return _rows(path.read_text(encoding="utf-8"))
        except UnicodeDecodeError:
            raise ValueError(f"{path}: not UTF-8 text; save it as UTF-8") from None
        except FileNotFoundError:
            raise ValueError(f"the map {shown(str(given))} is not made of {MARKS}, and is no file") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return _rows(_text(given, "\n"))


def _is_file_name(text: str) -> bool:
    """A name has some character that no map has. It need not exist, if it ends like a text file's."""
    is_map = not SEPARATORS.sub("", text).upper().strip(MARKS + "/")
    return not is_map and (text.endswith((".txt", ".csv")) or os.path.isfile(text))  # noqa: PTH113 (any length)


def _text(given: Any, separator: str) -> str:
    if isinstance(given, str | bytes):  # Gymnasium keeps a lake as bytes.
        return given if isinstance(given, str) else given.decode()
    if not isinstance(given, Iterable) or isinstance(given, dict | set):
        raise ValueError(f"the map must be text, a list of lines or a file, not {shown(given)}")
    return separator.join(_text(part, "") for part in given)


def _rows(text: str) -> tuple[str, ...]:
    lines = [line for line in re.split(r"[/\r\n]", text.replace('"', "")) if SEPARATORS.sub("", line)]
    words = [SEPARATORS.sub(" ", line).split() for line in lines]
    if len(lines) == 1 and max(map(len, words[0])) > 1:  # As in "SFFF FHFH FFFH HFFG".
        lines, words = words[0], [[word] for word in words[0]]
    if " " in textwrap.dedent("\n".join(lines)) and not re.search("[.Ff,]", text):
        raise ValueError("the map has spaces and no floor, so they may stand for it; write floor as .")
    rows = []
    for number, (line, cells) in enumerate(zip(lines, words, strict=True), 1):
        row = "".join(cells).upper()
        if rest := row.lstrip(MARKS):
            column = len(row) - len(rest) + 1
            mark = "".join(cells)[column - 1]
            raise ValueError(f"line {number}, column {column} of the map is {mark!r}, not one of {MARKS}")
        if len(cells) not in (1, len(row)) or re.search(r"[,;]\s*[,;]\s*[^\s,;]|^\s*[,;]", line):
            raise ValueError(f"line {number} of the map, {shown(line.strip())}, has gaps; write floor as .")
        rows.append(row)
    return tuple(rows)
