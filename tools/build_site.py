"""Build the site: execute the notebooks in _build/, render them into _docs/, and check every link."""

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import papermill
import yaml
from api_reference import api_pages
from check_links import broken_links
from nbformat import NotebookNode
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
SOURCE, BUILD, SITE = ROOT / "nbs", ROOT / "_build", ROOT / "_docs"
COPY = BUILD / "_nbs"  # where notebooks run, so that what they write stays out of nbs/

DIRECTIVE = re.compile(r"^#\s*\|\s*(default_exp .*|export[is]?( .*)?)$\n?", re.MULTILINE)
HIDDEN = re.compile(r"^#\s*\|\s*hide\s*$", re.MULTILINE)
WARNING = re.compile(r"^\S.*?:\d+: (\w+(?:Warning|Notice)): (.*)$", re.MULTILINE)
NUMPY_SCALAR = re.compile(r"np\.(?:float|int)\d+\(([^()]*)\)")
TITLE = re.compile(r"\A# (.+)\n*(?:> (.+))?")


def pages() -> list[Path]:
    "Every page's source, by its path under nbs/."
    found = (path.relative_to(SOURCE) for path in SOURCE.rglob("*") if path.suffix in (".ipynb", ".md"))
    return sorted(path for path in found if not any(part[0] in "._" for part in path.parts))


def parameter_file(page: Path, parameter_set: str) -> Path:
    return SOURCE / page.parent / "parameters" / f"{page.stem}.{parameter_set}.yaml"


def fingerprint(page: Path, parameter_set: str) -> str:
    "Changes with anything in the project that the page's outputs can depend on."
    inputs = [SOURCE / page, parameter_file(page, parameter_set), Path(__file__)]
    inputs += sorted([*ROOT.glob("spade_nb/**/*.py"), *SOURCE.glob("*/results/**/*")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in inputs if path.is_file())).hexdigest()


def front_matter(text: str) -> tuple[str, str]:
    "Split off a page's `# Title` and `> one line` as Quarto's header."
    match = TITLE.match(text)
    if match is None:
        return "", text
    header = {"title": match[1]} | ({"description": match[2]} if match[2] else {})
    return f"---\n{yaml.safe_dump(header, allow_unicode=True)}---\n", text[match.end() :]


def shown_outputs(outputs: list[NotebookNode]) -> list[NotebookNode]:
    "Keep results and the package's notices, drop progress bars, and refuse any other warning."
    shown = []
    for output in outputs:
        if output.output_type == "execute_result" and "text/plain" in output.data:
            output.data["text/plain"] = NUMPY_SCALAR.sub(r"\1", output.data["text/plain"])
        if output.get("name") == "stderr":
            for category, message in WARNING.findall(output.text):
                if category != "InputNotice":
                    raise ValueError(f"A warning would show on the page. {category}: {message}")
                shown.append(nbformat.v4.new_output("stream", name="stderr", text=f"Notice: {message}\n"))
        elif "application/vnd.jupyter.widget-view+json" not in output.get("data", {}):  # needs a kernel
            shown.append(output)
    return shown


def presentable(notebook: NotebookNode) -> NotebookNode:
    "The executed notebook as readers see it: all code shown, exported or not, without nbdev's directives."
    header, notebook.cells[0].source = front_matter(notebook.cells[0].source)
    for cell in notebook.cells:
        if {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", [])):
            cell.source = f"#| code-fold: false\n{cell.source}"
        cell.metadata = {}
        if cell.cell_type == "code":
            cell.source = "" if HIDDEN.search(cell.source) else DIRECTIVE.sub("", cell.source).strip()
            cell.outputs = shown_outputs(cell.outputs)
    notebook.cells = [cell for cell in (nbformat.v4.new_raw_cell(header), *notebook.cells) if cell.source]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    return notebook


def executed(page: Path, parameter_set: str) -> NotebookNode:
    "Run a notebook in a kernel of its own, in its folder of the copy."
    file = parameter_file(page, parameter_set)
    with TemporaryDirectory() as private:
        # Socket files are private to the user, and two kernels cannot race for them as they can for a port.
        sockets = Config({"KernelManager": {"transport": "ipc", "ip": f"{private}/kernel"}})
        return papermill.execute_notebook(
            COPY / page,
            None,
            yaml.safe_load(file.read_bytes()) if file.exists() else None,
            progress_bar=False,
            start_timeout=300,
            config=sockets,
            extra_arguments=["--log-level=CRITICAL"],  # a kernel logs an error when it is shut down
            resources={"metadata": {"path": str(COPY / page.parent)}},  # `cwd=` would move every thread
        )


def build_page(page: Path, parameter_set: str, force: bool) -> bool:
    "Bring one page under _build/ up to date. Returns whether that worked."
    target, stamp = BUILD / page, BUILD / page.with_suffix(".built")
    if page.suffix == ".md":
        target.write_text("".join(front_matter((SOURCE / page).read_text("utf-8"))), "utf-8")
        return True
    current = fingerprint(page, parameter_set)
    if not force and stamp.exists() and stamp.read_text() == current:
        return True
    start = time.perf_counter()
    stamp.unlink(missing_ok=True)
    try:
        nbformat.write(presentable(executed(page, parameter_set)), target)
    except Exception as error:  # report it, and go on so that one run shows every failing page
        print(f"FAILED {page}\n{error}", flush=True)
        return False
    stamp.write_text(current)
    print(f"{time.perf_counter() - start:6.1f} s  {page}", flush=True)
    return True


def prepare_build_folder() -> None:
    "Copy what the pages read, and give any page that has not run yet a version without outputs."
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(SOURCE, COPY)
    shutil.copytree(SOURCE, BUILD, ignore=shutil.ignore_patterns("*.ipynb", "*.md", ".*"), dirs_exist_ok=True)
    for page in pages():
        if page.suffix == ".md":
            build_page(page, "quick", force=True)
        elif not (BUILD / page).exists():
            nbformat.write(presentable(nbformat.read(SOURCE / page, 4)), BUILD / page)
    (BUILD / "lookup").mkdir(exist_ok=True)
    for name, text in api_pages(ROOT).items():
        (BUILD / "lookup" / name).write_text(text, "utf-8")


def render(quarto: str, chosen: list[Path]) -> None:
    "Render the `chosen` pages, or all if there are none, and copy the result to _docs/."
    config = yaml.safe_load((ROOT / "_quarto.yml").read_bytes())
    config["project"]["render"] = [*(page.as_posix() for page in pages()), "lookup/*.md"]
    (BUILD / "_quarto.yml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
    for target in chosen or [Path()]:
        command = [*shlex.split(quarto), "render", str(target), "--log-level", "warning"]
        subprocess.run(command, cwd=BUILD, check=True)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(BUILD / config["project"]["output-dir"], SITE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="pages to redo, such as studies/mob; by default all changed")
    parser.add_argument("--parameters", choices=["quick", "full"], default="quick")
    parser.add_argument("--jobs", type=int, default=2, help="notebooks to run at a time")
    parser.add_argument("--quarto", default="quarto", help="the command that starts Quarto")
    args = parser.parse_args()
    by_name = {page.with_suffix("").as_posix(): page for page in pages()}
    if unknown := [name for name in args.names if name not in by_name]:
        parser.error(f"no such page under nbs/: {', '.join(unknown)}")
    chosen = [by_name[name] for name in args.names]

    os.environ.pop("MPLBACKEND", None)  # figures go into the notebooks
    prepare_build_folder()
    slow_first = sorted(chosen or pages(), key=lambda page: not parameter_file(page, "quick").exists())
    with ThreadPoolExecutor(args.jobs) as pool:
        worked = list(pool.map(lambda page: build_page(page, args.parameters, bool(chosen)), slow_first))
    if not all(worked):
        sys.exit(f"{worked.count(False)} pages failed: see above.")
    render(args.quarto, chosen)
    if not chosen and (broken := broken_links(SITE)):
        sys.exit("\n".join(["Broken links:", *broken]))
    print(f"The site is at {SITE / 'index.html'}. For search to work: python -m http.server -d _docs")


if __name__ == "__main__":
    main()
