"""A sweep's folder. A record is written whole or not at all, and the tables are made from the records."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from deep.runs.run_folder import RunFolder
from deep.sweeps.expansion import Setting
from deep.sweeps.job import VERSION, Record
from deep.sweeps.read_files import contents, located
from mdp_lab.reporting.atomic import replacing
from mdp_lab.reporting.tables import ResultTable

RESULTS, CURVES, PICTURE = "results.csv", "curves.csv", "curves.png"
RECORDS, AGENTS = "records", "agents"
TABLE_VERSION = 1


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.records = self.path / RECORDS
        self._contents = cache(contents)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer, of a folder whose tables are a sweep's own."""
        taken = [name for name in (RESULTS, CURVES, PICTURE) if (self.path / name).exists()]
        if taken and not self.records.is_dir():
            raise ValueError(
                f"{self.path} holds no sweep, but has a {taken[0]} that one would replace. "
                "Choose another folder"
            )
        with RunFolder(self.path).locked():
            self.records.mkdir(exist_ok=True)
            yield

    def as_recorded(self, setting: Setting) -> Setting:
        """Under the name that version 0.1.0 gave it, if the folder has runs of that name."""
        if setting.first_identity is None or setting.first_identity not in self._identities:
            return setting
        return replace(setting, identity=setting.first_identity)

    @cached_property
    def _identities(self) -> set[str]:
        return {path.stem.split("-")[-2] for path in self.records.glob("*-*-*.json")}

    def read(self, name: str) -> Record | None:
        path = self.records / f"{name}.json"
        if not path.exists():
            return None
        try:
            plain = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
            if plain.get("version") not in (1, VERSION):
                raise ValueError(
                    f"its version is {plain.get('version')}, and this mdp-lab reads 1 and {VERSION}"
                )
            record = msgspec.convert(plain, Record, str_keys=True)
            if record.name != name:
                raise ValueError(f"it is the record of {record.name}")
        except (ValueError, msgspec.DecodeError) as error:
            raise ValueError(f"cannot use {path}: {error}. Delete it, and that run is done again") from None
        return record

    def is_outdated(self, record: Record, setting: Setting) -> bool:
        """Whether a file that the run read has changed since."""
        return any(self._contents(located(name, setting.home)) != then for name, then in record.files.items())

    def write(self, record: Record) -> None:
        with replacing(self.records / f"{record.name}.json") as scratch:
            scratch.write_bytes(msgspec.json.encode(record) + b"\n")

    def write_table(self, name: str, rows: Sequence[dict[str, Any]]) -> None:
        table = ResultTable(["version", *rows[0]], [[TABLE_VERSION, *row.values()] for row in rows])
        table.write_csv(self.path / name)

    def forget_curves(self) -> None:
        """They may be of another grid."""
        for name in CURVES, PICTURE:
            (self.path / name).unlink(missing_ok=True)
