"""Write spade_nb/ from the notebooks, or check that it matches them. Run from the project's folder."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbconvert.preprocessors import ClearOutputPreprocessor

NBDEV_EXPORT = "from nbdev.doclinks import nbdev_export; nbdev_export.__wrapped__()"


def modules(root: Path) -> dict[Path, bytes]:
    "The package's Python files, by their paths under `root`."
    return {path.relative_to(root): path.read_bytes() for path in root.glob("spade_nb/**/*.py")}


def fresh_export(root: Path) -> dict[Path, bytes]:
    "What nbdev exports into an empty copy of the project."
    with TemporaryDirectory() as folder:
        copy = Path(folder).resolve()
        shutil.copytree(root / "nbs", copy / "nbs", symlinks=True)
        shutil.copy(root / "settings.ini", copy)
        subprocess.run([sys.executable, "-c", NBDEV_EXPORT], cwd=copy, check=True)
        return modules(copy)


def notebooks_with_outputs(root: Path) -> list[Path]:
    return [
        path.relative_to(root)
        for path in sorted(root.glob("nbs/**/*.ipynb"))
        if ".ipynb_checkpoints" not in path.parts
        and any(cell.get("outputs") for cell in json.loads(path.read_bytes())["cells"])
    ]


def problems(root: Path) -> list[str]:
    "Every way in which the project differs from what `make export` would leave."
    wanted, found = fresh_export(root), modules(root)
    return [
        *(f"{path} does not match its notebook" for path in wanted if wanted[path] != found.get(path)),
        *(f"{path} comes from no notebook: delete it" for path in found if path not in wanted),
        *(f"{path} holds outputs" for path in notebooks_with_outputs(root)),
    ]


def clear_outputs(root: Path) -> None:
    "nbdev's own `clear_all` would also drop the cell metadata that marks parameters and folds solutions."
    for path in notebooks_with_outputs(root):
        notebook, _ = ClearOutputPreprocessor().preprocess(nbformat.read(root / path, 4), {})
        nbformat.write(notebook, root / path)


def export(root: Path) -> None:
    "Write only the modules that changed, so that the others keep their compiled kernels."
    found = modules(root)
    for path, text in fresh_export(root).items():
        if text != found.get(path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text)
            print(f"Wrote {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if an export is due")
    if not parser.parse_args().check:
        clear_outputs(Path.cwd())
        export(Path.cwd())
    elif found := problems(Path.cwd()):
        sys.exit("\n".join([*found, "Edit the notebooks, not spade_nb/, and then run `make export`."]))


if __name__ == "__main__":
    main()
