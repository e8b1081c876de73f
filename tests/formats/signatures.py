"""List the public interface, and tell whether one listing breaks another.

Public means shown in the README, the manual or a tutorial, or named by one of the two specifications.
`python -m tests.formats.signatures` writes signatures.txt anew, unless that would drop or change an entry.
"""

import argparse
import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import is_typeddict

from bioimageflow_nb import BaseTool, cli
from bioimageflow_nb.core.model import fields_of
from tests.test_public_names import NAMES

ROOT = Path(__file__).parents[2]
LISTING = Path(__file__).with_name("signatures.txt")
LIBRARY = "bioimageflow_nb"
MODULES = ["", ".blocks", ".compat", ".samples", ".sources", ".tools", ".widgets"]
# Users get these from a call, or fill them in as keywords, and never import them.
RETURNED = {
    "Cleanup": "store.upkeep.cleaning",
    "Methods": "workflow.methods.drafting",
    "Plan": "engine.planning.plan",
    "Provenance": "engine.history.provenance",
    "ProvenanceStep": "engine.history.provenance",
    "RunHandle": "engine.handle",
    "RunOptions": "blocks",
    "Runner": "blocks.runner",
    "Task": "engine.rows.task:RowTask",
    "WorkflowContents": "workflow.saving.files",
}
# What the engine, the executor and the browser use is no promise.
PLUMBING = {"for_retry", "open", "about", "picture", "output_templates"}
PLUMBING |= {"cropped", "fitted", "from_attribute", "of_array", "to_attribute"}
ONLY = {"Storage": {"probe_output_view_mode"}}
SPECIAL = {"__call__", "__getitem__", "__setitem__", "__enter__", "__await__", "__array__"}


def listing():
    """One entry a line. A signature has no annotations, and `...` for a default that is no literal."""
    named = dict(pair for module in MODULES for pair in _exports(importlib.import_module(LIBRARY + module)))
    places = {name: place if ":" in place else f"{place}:{name}" for name, place in RETURNED.items()}
    named |= {f"<{name}>": pkgutil.resolve_name(f"{LIBRARY}.{place}") for name, place in places.items()}
    classes = {value: name for name, value in reversed(named.items()) if isinstance(value, type)}
    lines = [line for name, value in named.items() for line in _entries(name, value, classes)]
    return list(dict.fromkeys([*lines, *_options(cli._parser([]))]))


def broken(promised, present):
    """The entries of `promised` that code written for them could no longer rely on."""
    signatures = {name: rest for name, _, rest in (line.partition("(") for line in present)}
    faults = []
    for line in promised:
        name, is_call, parameters = line.partition("(")
        if name not in signatures or (is_call and not _accepts_all(parameters, signatures[name])):
            faults.append(line)
    return faults


@functools.cache
def public_words():
    """The names of the specifications, and each word that the README, the manual or a tutorial has as code."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.stem != "architecture")]
    texts, code = [page.read_text(encoding="utf-8") for page in pages], list(NAMES.values())
    for notebook in ROOT.glob("notebooks/*.ipynb"):
        for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
            (code if cell["cell_type"] == "code" else texts).append("".join(cell["source"]))
    code += [each for text in texts for each in re.findall(r"```.*?```|`[^`]*`", text, re.DOTALL)]
    return set(re.findall(r"\w+", " ".join(code)))


def _exports(module):
    promised = set(re.findall(r"^[\w.]+", LISTING.read_text(encoding="utf-8"), re.MULTILINE))
    for name in sorted(module.__all__):
        value, listed = getattr(module, name), f"{module.__name__}.{name}".removeprefix(f"{LIBRARY}.")
        if isinstance(value, ModuleType):
            yield from _exports(value)
        elif name in public_words() or listed in promised:
            yield listed, value


def _entries(name, value, classes):
    if not isinstance(value, type):
        yield name + _signature(value) if inspect.isroutine(value) else name
    elif classes[value] != name:
        yield f"{name} is {classes[value]}"
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in value)
    elif is_typeddict(value):
        yield from (f"{name}[{key!r}]" for key in value.__annotations__)
    elif issubclass(value, BaseTool) and name.startswith("tools."):
        inputs = [each.name + "=" * (not each.required) + _default(each.default) for each in _fields(value.Inputs)]
        yield f"{name} inputs({', '.join(['*'] * bool(inputs) + inputs)})"
        yield from (f"{name} column {each.name}" for each in _fields(value.Outputs))
    else:
        yield from _class(name, value, classes)


def _fields(model):
    return fields_of(model).values()


def _class(name, kind, classes):
    is_error = issubclass(kind, BaseException)
    is_made_by_users = not (is_error or name.startswith("<") or name in ("Node", "WorkflowNode", "NodeStep"))
    constructor = kind.__new__ if issubclass(kind, tuple) else kind.__init__
    is_inherited = getattr(constructor, "__module__", None) == "logging"
    yield name + _signature(constructor, skip=1) if is_made_by_users and not is_inherited else name
    bases = (
        classes.get(base) or (is_error and base.__module__ == "builtins" and base.__name__) for base in kind.__mro__[1:]
    )
    if base := next(filter(None, bases), None):
        yield f"{name} extends {base}"
    # What comes from a listed base is listed there.
    listed = {each for base in kind.__mro__[1:] if base in classes for each in base.__mro__}
    owners = [base for base in kind.__mro__ if base.__module__.startswith(LIBRARY) and base not in listed]
    members = {each: None for owner in owners for each in _documented_attributes(owner)}
    members |= {field.name: None for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    members |= {each: value for owner in reversed(owners) for each, value in vars(owner).items()}
    for member, value in sorted(members.items()):
        if member in ONLY.get(name, {member} - PLUMBING) and (not member.startswith("_") or member in SPECIAL):
            if inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
                skip = inspect.isfunction(value)
                yield f"{name}.{member}{_signature(getattr(kind, member), skip)}"
            else:
                yield f"{name}.{member}"


def _documented_attributes(kind):
    section = re.search(r"^Attributes:\n((?: .*\n?)+)", inspect.cleandoc(kind.__doc__ or ""), re.M)
    return re.findall(r"^    (\w+):", section[1], re.M) if section else []


@dataclasses.dataclass
class _Text:
    text: str

    def __repr__(self):
        return self.text


def _signature(function, skip=0):
    parameters = [
        each.replace(annotation=each.empty, default=_Text(text) if (text := _default(each.default)) else each.empty)
        for each in list(inspect.signature(function).parameters.values())[skip:]
    ]
    return str(inspect.Signature(parameters, __validate_parameters__=False))


def _default(value):
    if value is inspect.Parameter.empty:
        return ""
    value = value.value if isinstance(value, enum.Enum) else value
    try:
        return repr(ast.literal_eval(repr(value)))
    except (ValueError, SyntaxError):
        return "..."


def _options(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from (line for command in action.choices.values() for line in _options(command))
        elif not isinstance(action, argparse._HelpAction):
            for option in action.option_strings or [action.metavar or action.dest]:
                takes = [" VALUE" if action.option_strings and action.nargs != 0 else ""]
                endings = [f" {choice}" for choice in action.choices] if action.choices else takes
                yield from (f"$ {parser.prog} {option}{ending}" for ending in endings)


def _accepts_all(before, now):
    if not now:
        return False
    (old_order, old_keywords, old), (order, keywords, new) = map(_parameters, (before, now))
    return (
        order[: len(old_order)] == old_order
        and old_keywords <= keywords
        and all(name in new and default in (None, new[name]) for name, default in old.items())
        and all(default is not None for name, default in new.items() if name not in old)
    )


@functools.cache
def _parameters(text):
    """Those that go by position, those that go by keyword, and the default of each."""
    given = ast.parse(f"def function({text}: pass").body[0].args
    order, named = [each.arg for each in given.posonlyargs + given.args], [each.arg for each in given.kwonlyargs]
    values = [None] * (len(order) - len(given.defaults)) + given.defaults + given.kw_defaults
    defaults = {name: value and ast.unparse(value) for name, value in zip(order + named, values, strict=True)}
    defaults |= {stars: "any" for stars, present in (("*", given.vararg), ("**", given.kwarg)) if present}
    return order + ["*"] * bool(given.vararg), {each.arg for each in given.args} | set(named), defaults


if __name__ == "__main__":
    lines = listing()
    if faults := broken(LISTING.read_text(encoding="utf-8").splitlines(), lines):
        sys.exit("\n".join([f"Restore these, or delete their lines from {LISTING.name}:", *faults]))
    LISTING.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
