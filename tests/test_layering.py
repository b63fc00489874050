"""What each part of the package may import."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from prompttrans.cli.main import EXTRAS

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "prompttrans"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# Libraries that a declared one brings with it.
BROUGHT_BY = {"filelock": "torch", "jinja2": "torch", "pydantic_core": "pydantic", "starlette": "fastapi"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def installs(requirements):
    """The distributions that these name, through any of our own extras."""
    for requirement in requirements:
        name, extras = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
        yield name.lower()
        if name == "prompttrans":
            for extra in extras.split(","):
                yield from installs(PROJECT["optional-dependencies"][extra])


def test_imports_point_down_the_table_in_the_manual():
    folders = re.findall(
        r"^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE
    )
    assert set(folders) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    upward = [
        (path.relative_to(SOURCE), ".".join(name))
        for depth, folder in enumerate(folders)
        for path in (SOURCE / folder).rglob("*.py")
        for name in imports(path)
        if name[0] == "prompttrans" and name[1] in folders[:depth]
    ]
    assert not upward


def test_each_library_comes_with_a_plain_install_or_with_the_extra_that_its_error_names():
    libraries = {name[0] for path in SOURCE.rglob("*.py") for name in imports(path)}
    owners = packages_distributions()
    for library in libraries - sys.stdlib_module_names - {"prompttrans"}:
        promised = [f"prompttrans[{EXTRAS[library]}]"] if library in EXTRAS else PROJECT["dependencies"]
        owner = BROUGHT_BY.get(library) or owners[library][0].lower().replace("_", "-")
        assert owner in installs(promised), library


def test_a_prediction_waits_for_no_heavy_import(tiny_model_dir):
    script = (
        "import sys; from prompttrans import PromptTrans;"
        "PromptTrans.load(sys.argv[1]).compile([('my card', 'card'), ('a parcel', 'order')]).predict(['a']);"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script, tiny_model_dir], text=True).split())
    assert "torch" in loaded
    assert not loaded & {"sympy", "torch._dynamo", *EXTRAS}
