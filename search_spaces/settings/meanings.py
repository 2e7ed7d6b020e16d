"""What each setting means, for the manual and for reports: the string under its field.

Reports show only its first paragraph. Further ones are for the manual, such as a default's rule.
"""

import ast
import functools
import inspect
import itertools
import sys

from pydantic import BaseModel

from search_spaces.settings.run import RunSettings


@functools.cache
def strings_under_fields(model: type[BaseModel]) -> dict[str, list[str]]:
    """As paragraphs. Pydantic can read them too, but would do so at each command's start."""
    module = ast.parse(inspect.getsource(sys.modules[model.__module__]))
    [definition] = (each for each in module.body if getattr(each, "name", "") == model.__name__)
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(meaning))):
                found[name] = [" ".join(each.split()) for each in meaning.split("\n\n")]
    return found


def meaning_of(key: str) -> str:
    """Of a run's setting, by its dotted key. Empty for an option of a task or a model."""
    section, _, name = key.rpartition(".")
    owner = getattr(RunSettings(), section, None) if section else RunSettings()
    if not isinstance(owner, BaseModel):
        return ""
    model: type = type(owner)
    return strings_under_fields(model).get(name, [""])[0]
