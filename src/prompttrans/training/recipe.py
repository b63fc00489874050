"""Reading a recipe: a packaged name or a TOML file, checked against a settings class."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from prompttrans.errors import InputError

Recipe = TypeVar("Recipe", bound=BaseModel)
PACKAGED = Path(__file__).parents[1] / "recipes"


def read_recipe(
    name: str | Path, command: str, kind: type[Recipe], changes: dict[str, Any] | None = None
) -> Recipe:
    """`changes`, from the command's options, replace the recipe's top-level settings."""
    path, content = _read(name, command)
    return check_settings(content | (changes or {}), kind, str(path))


def _read(name: str | Path, command: str) -> tuple[Path, dict[str, Any]]:
    packaged = {path.stem: path for path in sorted((PACKAGED / command).glob("*.toml"))}
    path = packaged.get(str(name), Path(name))
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"There is no recipe {name}. Give a TOML file or one of: {', '.join(packaged)}."
        ) from error
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}.") from error
    if "extends" not in content:
        return path, content
    if (parent := str(content.pop("extends"))) not in packaged:
        raise InputError(f"{path} extends {parent}. It can extend one of: {', '.join(packaged)}.")
    return path, _overlay(_read(parent, command)[1], content)


def _overlay(old: Any, new: Any) -> Any:
    """
    >>> _overlay({"loop": {"steps": 9, "seed": 1}, "mix": [1]}, {"loop": {"steps": 3}, "mix": [2]})
    {'loop': {'steps': 3, 'seed': 1}, 'mix': [2]}
    """
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _overlay(old.get(key), value) for key, value in new.items()}
    return new


def check_settings(content: dict[str, Any], kind: type[Recipe], place: str) -> Recipe:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = " ".join(_explain(problem, kind) for problem in error.errors())
        raise InputError(f"{place}: {problems}") from error


def _explain(problem: Any, kind: type[BaseModel]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}.".removeprefix(": ")
    schema = kind.model_json_schema()
    known = {
        name for table in (schema, *schema.get("$defs", {}).values()) for name in table.get("properties", ())
    }
    nearest = difflib.get_close_matches(problem["loc"][-1], sorted(known), n=1, cutoff=0)
    return f"{key} is not a setting. The nearest is {nearest[0]}."
