import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
pytest.importorskip("ipykernel")

PICTURE = "ml.plots.plot_values(lake, best.v)"
CELLS = [  # Each with the number of pictures that it should show.
    ("import mdp_lab as ml; lake = ml.from_gym('FrozenLake-v1'); best = ml.optimal(lake); best", 0),
    (PICTURE, 1),
    (f"kept = {PICTURE}", 0),
    ("import matplotlib.pyplot as plt; plt.plot([1, 2]);", 1),
    (PICTURE, 1),
    (f"%matplotlib inline\n{PICTURE}", 1),
]


def test_a_fresh_kernel_shows_a_table_and_each_picture_once(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code, _ in CELLS])
    nbclient.NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    shown = [[output.data for output in cell.outputs if "data" in output] for cell in notebook.cells]
    assert "<th>V</th>" in shown[0][0]["text/html"]
    assert [sum("image/png" in data for data in cell) for cell in shown] == [count for _, count in CELLS]
