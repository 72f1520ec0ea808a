"""Writes docs/api.md from the docstrings: `make docs`."""

import ast
import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import isl_jax as isl

PAGE = Path(__file__).with_name("api.md")
# Methods that the packages call on each other.
INTERNAL = {"calibrated", "for_each", "probe_inputs", "read_context", "until"}
SECTIONS = {
    "models": "Fitting",
    "forecasting": "Forecasting",
    "losses": "Losses and slices",
    "training": "Training",
    "nn": "Networks",
    "stats": "Noise, tails and scores",
}


def _markdown(docstring: str) -> str:
    """Turns the sections of a Google-style docstring into lists and code blocks."""

    def section(match: re.Match[str]) -> str:
        name, body = match[1], textwrap.dedent(match[2]).strip()
        if name == "Examples":
            return f"```pycon\n{body}\n```\n"
        if name == "Returns":
            return f"Returns: {body}\n"
        items = re.sub(r"^(\S.*?): ", r"- `\1`: ", body, flags=re.M)
        return f"{items}\n" if name == "Args" else f"{name}:\n\n{items}\n"

    return re.sub(r"^(\w+):\n((?:    .*\n)+)", section, docstring + "\n", flags=re.M).strip()


def _signature(node: ast.AST) -> str:
    """The parameters as the source gives them, without their types."""
    if isinstance(node, ast.ClassDef):
        fields = [item for item in node.body if isinstance(item, ast.AnnAssign)]
        return ", ".join(
            ast.unparse(field.target) + (f"={_default(field.value)}" if field.value else "")
            for field in fields
        ).replace("=required", "")
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args))


def _default(value: ast.expr) -> str:
    if not isinstance(value, ast.Call):
        return ast.unparse(value)
    given = {keyword.arg: ast.unparse(keyword.value) for keyword in value.keywords}
    factory = given.get("default_factory")
    return f"{factory}()" if factory else given.get("default", "required")


def _entry(name: str, node: Any, level: int = 3) -> list[str]:
    is_property = any(ast.unparse(decorator) == "property" for decorator in node.decorator_list)
    call = textwrap.fill(f"{name}({_signature(node)})", 100, subsequent_indent="    ")
    parts = [f"{'#' * level} {name}", *[f"```text\n{call}\n```"] * (not is_property)]
    parts.append(_markdown(ast.get_docstring(node) or ""))
    for method in node.body if isinstance(node, ast.ClassDef) else ():
        is_public = isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
        if is_public and ast.get_docstring(method) and method.name not in INTERNAL:
            parts += _entry(f"{name}.{method.name}", method, level + 1)
    return parts


def _entries(prefix: str, members: dict[str, Any]) -> list[str]:
    parts = []
    for name, member in members.items():
        module = ast.parse(inspect.getsource(inspect.getmodule(member)))
        node = next(node for node in module.body if getattr(node, "name", None) == name)
        parts += _entry(prefix + name, node)
    return parts


def reference() -> str:
    """The whole page."""
    public = {name: getattr(isl, name) for name in sorted(isl.__all__, key=str.swapcase)}
    parts = ["# API reference", "`make docs` builds this page from the docstrings."]
    for package, title in SECTIONS.items():
        own = {
            name: member
            for name, member in public.items()
            if getattr(member, "__module__", "").startswith(f"isl_jax.{package}.")
        }
        parts += [f"## {title}", *_entries("", own)]
    plots = {name: getattr(isl.plot, name) for name in isl.plot.__all__}
    targets = {
        name: member
        for name, member in vars(isl.targets).items()
        if not name.startswith("_") and getattr(member, "__module__", "") == isl.targets.__name__
    }
    parts += ["## Plots", *_entries("plot.", plots), "## Targets", *_entries("targets.", targets)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
