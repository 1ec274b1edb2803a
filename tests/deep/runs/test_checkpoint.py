import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from deep.runs.checkpoint import FORMAT, read_checkpoint, write_checkpoint


def test_types_and_bits_come_back(tmp_path):
    state = {
        "tensor": torch.arange(6.0).reshape(2, 3).T,
        "scalar tensor": torch.tensor(3),
        "arrays": [np.arange(6).reshape(2, 3)[:, ::2], np.zeros((0, 4), np.float32), np.array(True)],
        "scalars": (np.float32(0.1), np.float64(0.1), 0.1, 2**100, -np.inf, None, "é\n"),
        "long": [
            [0.5] * 300,
            (7,) * 300,
            [2**63] * 300 + [-1],
            [True] * 300,
            [1, 1.0] * 200,
            b"ab",
            b"a" * 300,
        ],
        3: {"a/b": np.ones(1), "a": {"b": np.zeros(1)}, (1, 2): {"tensor": "not one"}},
    }
    write_checkpoint(tmp_path / "file", {"state": state, "other": 1})
    assert repr(read_checkpoint(tmp_path / "file", ["state"])) == repr({"state": state})


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_checkpoint(tmp_path / "file", {"state": 1})
    with pytest.raises(ValueError, match="cannot store state/code: a function"):
        write_checkpoint(tmp_path / "file", {"state": {"code": lambda: 0}})
    assert read_checkpoint(tmp_path / "file", ["state"]) == {"state": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_checkpoint_is_as_readable_as_any_new_file(tmp_path):
    write_checkpoint(tmp_path / "file", {})
    (tmp_path / "plain").touch()
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "file"
    write_checkpoint(path, {"state": np.ones(100)})
    whole = path.read_bytes()
    for damaged in b"", whole[:20], whole[:-1], whole.replace(b"F64", b"I64"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged"):
            read_checkpoint(path, ["state"])
    for header, message in (None, "not an mdp-lab"), ({"format": FORMAT, "version": "3"}, "format version 3"):
        save_file({}, path, header)
        with pytest.raises(ValueError, match=message):
            read_checkpoint(path, ["state"])
