"""Write an exported policy as a torch.export or an ONNX file, once that is shown to act in the same way."""

import copy
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor

from deep.serving.exported_policy import ExportedPolicy
from deep.serving.extras import require_extra
from mdp_lab.reporting.atomic import replacing

Arguments: TypeAlias = tuple[Any, ...]

TRACED_BATCH, TRIED_BATCHES = 5, (1, 2, 100)
ROUNDING = 1e-3
MOST_FLIPPED = 0.02  # Of the rows: rounding may settle a near tie between actions the other way.


def write_policy(policy: ExportedPolicy, path: str | PathLike[str]) -> None:
    path = Path(path).expanduser()
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise ValueError(f"a policy's file ends in .pt2 for torch.export, or in .onnx, got {path}")
    with replacing(path) as scratch, _quietly():
        reopened = write(policy, scratch)
        tried = [_examples(policy, size) for size in TRIED_BATCHES]
        expected, found = (np.concatenate([act(*batch) for batch in tried]) for act in (policy, reopened))
        differs = ~np.isclose(found, expected, ROUNDING, ROUNDING * expected.std())
        if differs.reshape(len(found), -1).any(1).mean() > MOST_FLIPPED:
            raise ValueError(f"{path} was not written, since it would not act as the agent does")


def _pt2(policy: ExportedPolicy, path: Path) -> Callable[..., Any]:
    torch.export.save(_program(policy), path)
    return torch.export.load(path).module()


def _onnx(policy: ExportedPolicy, path: Path) -> Callable[..., Any]:
    require_extra("an ONNX file", "onnx", "onnxscript", "onnxruntime")
    from onnxruntime import InferenceSession

    def named(observations: Any, *masks: Tensor) -> dict[str, Any]:
        inputs = [*_leaves("observations", observations), *(("masks", one) for one in masks)]
        return {name: tensor.numpy() for name, tensor in inputs}

    names = list(named(*_examples(policy, 1)))
    try:
        model = torch.onnx.export(
            _program(policy), input_names=names, output_names=["actions"], verbose=False
        )
    except torch.onnx.OnnxExporterError as error:
        cause = _first_line(error.__cause__ or error)
        raise ValueError(f"ONNX cannot express this policy: {cause}") from error
    assert model is not None
    model.save(path, external_data=False)
    session = InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda *batch: session.run(None, named(*batch))[0]


WRITERS = {".pt2": _pt2, ".onnx": _onnx}


def _program(policy: ExportedPolicy) -> torch.export.ExportedProgram:
    examples, batch = _examples(policy, TRACED_BATCH), torch.export.Dim("batch")
    shapes = torch.export.ShapesCollection()
    for _, tensor in _leaves("", examples):
        shapes[tensor] = {0: batch}
    try:
        return torch.export.export(policy, examples, dynamic_shapes=shapes.dynamic_shapes(policy, examples))
    except RuntimeError as error:
        raise ValueError(
            "torch.export cannot trace this policy for every batch size. A network of your own must not "
            f"branch on its input, and must write x.shape[0] for len(x): {_first_line(error)}"
        ) from error


def _examples(policy: ExportedPolicy, size: int) -> Arguments:
    space = batch_space(copy.deepcopy(policy.observation_space), size)
    space.seed(size)
    observations = _sample(space)
    if not policy.needs_masks:
        return (observations,)
    return observations, torch.from_numpy(np.random.default_rng(size).random((size, policy.mask_width)) < 0.8)


def _sample(space: spaces.Space[Any]) -> Any:
    """Many a Box has the largest float for a bound, and a network would overflow there."""
    if isinstance(space, spaces.Dict):
        return {key: _sample(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_sample, space))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        near = space.np_random.normal(size=space.shape).clip(space.low, space.high)
        return torch.from_numpy(near.astype(space.dtype))
    return torch.from_numpy(space.sample())


def _leaves(name: str, batch: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(batch, Tensor):
        yield name, batch
    else:
        for key, part in batch.items() if isinstance(batch, dict) else enumerate(batch):
            yield from _leaves(f"{name}.{key}", part)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn of their own deprecations, and of packages that no policy needs."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
