"""Read a JSON file strictly."""

import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mdp_lab.validation import shown

MAX_BYTES = 4_000_000_000


def read_json(path: str | os.PathLike[str], each_object: Callable[[dict[str, Any]], Any] = dict) -> Any:
    """The file's value, with every object passed through `each_object`. A repeated key is an error.

    Errors are ValueErrors, to which the caller adds the file's name.
    """

    def build(pairs: list[tuple[str, Any]]) -> Any:
        members = dict(pairs)
        if len(members) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise ValueError(f"the key {shown(key)} is given twice in {shown(members)}")
        return each_object(members)

    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise ValueError(f"{size:,} bytes is past the limit of {MAX_BYTES:,}")
    suffix = Path(path).suffix.lower()
    kind = "" if suffix in ("", ".json", ".txt") else f"this is a {suffix} file, and "
    try:
        return json.loads(Path(path).read_bytes(), object_pairs_hook=build)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{kind}not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except UnicodeDecodeError as error:
        advice = f"not UTF-8 text (byte {error.start}); save it as UTF-8"
        raise ValueError(f"{kind}not JSON" if kind else advice) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
