"""Write the API reference from the package's signatures, parameter comments and docstrings."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import spade_nb

NAMESPACES = {
    "spade": "Reading, fitting and scoring",
    "spade.pl": "Plots",
    "spade.tl": "Tissue analyses",
    "spade.datasets": "Public data",
}
LESSON = re.compile(r"File to edit: \S*?nbs/(\S+\.ipynb)")


def lesson_of(module: ModuleType) -> str:
    "The notebook that a module was exported from, by its path under nbs/."
    return LESSON.findall(inspect.getsource(module))[0]


def outline(thing: Any) -> str:
    "A definition's source down to its docstring, with the parameter comments. A class keeps its fields."
    source = inspect.getsource(thing)
    lines, node = source.splitlines(), ast.parse(source).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    shown = lines[node.lineno - 1 : node.body[0].lineno - 1]
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                shown += lines[member.lineno - 1 : member.end_lineno]
            elif isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                shown += lines[member.lineno - 1 : member.body[0].end_lineno]
    return "\n".join(shown)


def entry(name: str, thing: Any) -> str:
    # Markdown starts a list only after a blank line.
    text = re.sub(r"(?m)^([^-\s].*)\n- ", r"\1\n\n- ", inspect.getdoc(thing) or "")
    lesson = lesson_of(import_module(thing.__module__))
    return f"## `{name}`\n\n```python\n{outline(thing)}\n```\n\n{text}\n\n[Lesson](../{lesson})\n"


def namespace_page(prefix: str, title: str) -> str:
    module = import_module(prefix.replace("spade", "spade_nb"))
    names = dir(spade_nb) if module is spade_nb else module.__all__
    things = {name: inspect.unwrap(getattr(module, name)) for name in sorted(names)}
    entries = [
        entry(name, thing)
        for name, thing in things.items()
        if inspect.isfunction(thing) or inspect.isclass(thing)
    ]
    header = f'---\ntitle: "{title}"\ndescription: "The names in `{prefix}`"\n---\n'
    return "\n".join([header, f"After `import spade_nb as spade`, each is `{prefix}.NAME`.\n", *entries])


def module_page(root: Path) -> str:
    lines = ['---\ntitle: "All modules"\ndescription: "Every step that can be imported on its own"\n---\n']
    for stage in sorted(path.parent for path in root.glob("spade_nb/*/__init__.py")):
        lines.append(f"\n## {stage.name}\n")
        for path in sorted(stage.glob("[!_]*.py")):
            module = import_module(f"spade_nb.{stage.name}.{path.stem}")
            names = ", ".join(f"`{name}`" for name in module.__all__)
            lines.append(f"[`{module.__name__}`](../{lesson_of(module)})\n: {module.__doc__}<br>{names}\n")
    return "\n".join(lines)


def api_pages(root: Path) -> dict[str, str]:
    "Markdown pages, by file name."
    pages = {f"{name.split('.')[-1]}.md": namespace_page(name, title) for name, title in NAMESPACES.items()}
    return pages | {"modules.md": module_page(root)}
