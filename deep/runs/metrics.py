"""The metrics of a run on disk: JSON lines, TensorBoard events, and a learning curve."""

import importlib.util
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from mdp_lab.reporting.atomic import replacing, writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row: TypeAlias = dict[str, float]

METRICS = "metrics.jsonl"
EVENTS = "events.out.tfevents.mdp-lab"
CURVE = "curve.png"

# A panel's title, and the label of each metric on it. A panel with nothing to show is left out.
PANELS = {
    "Return per episode (undiscounted)": {"return": "while training", "eval_return": "evaluated"},
    "J (discounted)": {"j": "exact", "critic_j": "the critic's opinion", "sampled_j": "Monte Carlo"},
    "Critic RMSE": {"critic_rmse": "exact", "sampled_critic_rmse": "Monte Carlo"},
    "Cosine to the true gradient": {"gradient_cosine": "with gamma^t", "undiscounted_cosine": "without"},
}


class MetricsLog:
    """Starts from `history`, so that rows logged after the last checkpoint are not there twice."""

    def __init__(self, folder: Path, history: Sequence[Row], resumed: bool) -> None:
        self._folder = folder
        with replacing(folder / METRICS) as scratch:
            scratch.write_bytes(msgspec.json.Encoder().encode_lines(history))
        self._lines = (folder / METRICS).open("ab", buffering=0)
        # A running TensorBoard never reads a file again, and goes on only to one whose name sorts later.
        earlier = list(folder.glob(f"{EVENTS}*"))
        last = max((int(path.suffix[1:]) for path in earlier if path.suffix[1:].isdecimal()), default=0)
        events = folder / (f"{EVENTS}.{last + 1:06}" if earlier else EVENTS)
        for path in () if resumed else earlier:
            path.unlink()
        with writing(events):
            self._events = _Events(events) if importlib.util.find_spec("tensorboard") else None
            if self._events:
                for row in history:
                    self._events.write(row)

    def write(self, row: Row) -> None:
        with writing(self._folder / METRICS):
            self._lines.write(msgspec.json.encode(row) + b"\n")
            if self._events:
                self._events.write(row)

    def close(self) -> None:
        self._lines.close()
        if self._events:
            self._events.close()


class _Events:
    """TensorBoard's record writer, without the background thread of its usual one."""

    def __init__(self, path: Path) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event: Any = Event
        self._records: Any = RecordWriter(path.open("wb", buffering=0))
        self._records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        # It voids what earlier files hold. Twice, since TensorBoard passes over the first that it meets.
        restart = Event(wall_time=time.time(), step=0, session_log={"status": SessionLog.START})
        for _ in range(2):
            self._records.write(restart.SerializeToString())

    def write(self, row: Row) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in row.items() if name != "steps"]
        event = self._event(wall_time=time.time(), step=int(row["steps"]), summary={"value": values})
        self._records.write(event.SerializeToString())

    def close(self) -> None:
        self._records.close()


def learning_curve(history: Sequence[Row], title: str = "") -> "Figure":
    """The return against steps, and beside it whatever was checked during training."""
    from mdp_lab.plots import PALETTE, new_figure, plain

    logged = {name for row in history for name in row}
    panels = [panel for panel in PANELS.items() if logged & panel[1].keys()] or list(PANELS.items())[:1]
    figure = new_figure(1.5 + 3.5 * len(panels), 3.6)
    for axes, (heading, labels) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        for name, colour in zip([name for name in labels if name in logged], PALETTE, strict=False):
            rows = [row for row in history if name in row]
            steps, marker = [row["steps"] for row in rows], "." if len(rows) < 40 else ""
            axes.plot(steps, [row[name] for row in rows], color=colour, marker=marker, label=labels[name])
            if f"{name}_low" in logged:
                low, high = ([row.get(f"{name}_{end}", math.nan) for row in rows] for end in ("low", "high"))
                axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.set(title=heading, xlabel="Environment steps")
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
        if axes.lines:
            axes.legend(frameon=False)
    figure.suptitle(plain(title))
    return figure
