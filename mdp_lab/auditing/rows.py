"""Read what a collector returns, whatever it calls its fields, as one list of rows for each environment."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_lab.auditing.conventions import to_numpy
from mdp_lab.auditing.scripted import Moment

FIELDS = {
    "observations": "observation obs state states",
    "next_observations": "next_observation next_obs obs_next next_state next_states",
    "actions": "action act",
    "rewards": "reward rew",
    "terminated": "terminations terminals",
    "truncated": "truncations timeouts",
    "done": "dones",
    "episode_starts": "episode_start is_first",
    "valid": "",
}


class Row(NamedTuple):
    """One stored step. A field that the batch lacks is None; with one flag, it is `terminated`."""

    place: str
    stored: Mapping[str, Any]
    moment: Moment | None
    next_observation: NDArray[Any] | None
    action: float | None
    reward: float
    terminated: bool
    truncated: bool | None
    valid: bool
    ends_batch: bool


def read_columns(batches: Any, batch_major: bool) -> list[list[Row]]:
    """Successive transitions, or batches [T] or [T, N], joined in time."""
    is_several = isinstance(batches, Sequence) and not hasattr(batches, "_fields")
    tables = [_table(batch, batch_major) for batch in (batches if is_several else [batches])]
    if len({(table["rewards"].shape[1], *table) for table in tables}) != 1:
        raise ValueError("expected one batch, or a list of batches with the same fields and environments")
    joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    steps, columns = joined["rewards"].shape
    if not {"terminated", "done"} & joined.keys():  # How the last row ended is then not stored.
        joined["done"] = np.roll(joined["episode_starts"], -1, axis=0)
        joined["valid"] = np.logical_and(
            joined.get("valid", True), np.indices((steps, columns))[0] < steps - 1
        )
    lengths = [len(table["rewards"]) for table in tables]
    ends = set(np.cumsum(lengths) - 1) if max(lengths) > 1 else set()  # Else any row could pass as a cut.

    def row(t: int, n: int) -> Row:
        place = f"row {t}" + f" of column {n}" * (columns > 1)
        return _row(place, {name: array[t, n] for name, array in joined.items()}, t in ends)

    return [[row(t, n) for t in range(steps)] for n in range(columns)]


def _table(batch: Any, batch_major: bool) -> dict[str, NDArray[Any]]:
    table = {}
    for field, others in FIELDS.items():
        for name in (field, *others.split()):
            value = batch.get(name) if isinstance(batch, Mapping) else getattr(batch, name, None)
            if value is not None and field not in table:
                table[field] = to_numpy(value)[0]
                if table[field].dtype.kind not in "fiub":
                    raise ValueError(
                        f"the batch's {name} must be an array of numbers, not {table[field].dtype}"
                    )
    if not (
        {"observations", "rewards"} <= table.keys()
        and {"terminated", "done", "episode_starts"} & table.keys()
    ):
        raise ValueError(
            "a batch needs observations, rewards, and terminated and truncated or else done; this "
            f"{type(batch).__name__} has {', '.join(table) or 'none of them'}"
        )
    if table["observations"].ndim == 1:  # One transition.
        table = {field: array[None] for field, array in table.items()}
    shape = table["observations"].shape
    if len(shape) not in (2, 3) or shape[-1] != 5:
        raise ValueError(f"the scripted observations must be [T, 5] or [T, N, 5], got shape {shape}")
    axes = shape[:-1]
    batch_major = batch_major or (len(axes) == 2 and _is_batch_major(table["observations"]))
    for field, array in table.items():
        width = 5 if field.endswith("observations") else 1
        is_right_size = field == "actions" or array.size == np.prod(axes) * width
        if array.shape[: len(axes)] != axes or not is_right_size:
            raise ValueError(f"the batch's {field} have shape {array.shape}, but its observations {shape}")
        if len(axes) == 1:
            array = array[:, None]
        elif batch_major:
            array = array.swapaxes(0, 1)
        table[field] = array if width > 1 or array.size > np.prod(axes) else array.reshape(array.shape[:2])
    return table


def _is_batch_major(observations: NDArray[Any]) -> bool:
    """Whether axis 1 keeps to one environment and moves on in time, more so than axis 0."""

    def moves_on(axis: int) -> int:
        env, episode, step = np.moveaxis(np.diff(observations[..., :3], axis=axis), -1, 0)
        return int(((env == 0) & (episode == 0) & (step == 1)).sum())

    return not np.ptp(observations[..., 0], axis=1).any() and moves_on(1) > max(
        moves_on(0), observations[..., 0].size / 4
    )


def _row(place: str, stored: dict[str, Any], ends_batch: bool) -> Row:
    done, terminated, truncated = (stored.get(name) for name in ("done", "terminated", "truncated"))
    if terminated is None:
        terminated = done and not truncated
    elif truncated is None and done is not None:
        truncated = done and not terminated
    action = stored.get("actions")
    return Row(
        place,
        stored,
        Moment.read(stored["observations"]),
        stored.get("next_observations"),
        None if action is None or np.ndim(action) else float(action),
        float(stored["rewards"]),
        bool(terminated),
        None if truncated is None else bool(truncated),
        bool(stored.get("valid", True)),
        ends_batch,
    )
