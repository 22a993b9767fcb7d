"""Execute examples/course.ipynb in place. It needs the extras `diagram` and `docs`."""

from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from pictures.make import with_few_colours

NOTEBOOK = Path(__file__).parents[1] / "examples" / "course.ipynb"


def tidy(cell: nbformat.NotebookNode) -> None:
    """Drop progress bars and shrink the figures. A warning, or a figure shown twice, is an error."""
    for output in cell.outputs:
        if output.get("name") == "stderr" and "Warning" in output.text:
            raise SystemExit(f"This cell warns:\n{cell.source}\n\n{output.text}")
    cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    figures = [output.data for output in cell.outputs if "image/png" in output.get("data", {})]
    for figure in figures:
        figure["image/png"] = b64encode(with_few_colours(BytesIO(b64decode(figure["image/png"])))).decode()
    if len({figure["image/png"] for figure in figures}) < len(figures):
        raise SystemExit(f"This cell shows a figure twice:\n{cell.source}")


if __name__ == "__main__":
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    with TemporaryDirectory() as empty:
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=empty)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            tidy(cell)
    nbformat.write(notebook, NOTEBOOK)
