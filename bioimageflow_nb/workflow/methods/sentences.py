"""Put one step into words, by its tool's `methods_text`."""

import inspect
import string
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any

from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.graph.parameters import default_value
from bioimageflow_nb.toolcode.packages.pins import unscoped
from bioimageflow_nb.workflow.methods.steps import Step

_LISTED = 8


def template_of(step: Step) -> tuple[str, set[str]]:
    """The step's text with its placeholders, and the parameters that chose it. It is empty for mere bookkeeping."""
    tool = type(step.recipe.node.tool)
    text = tool.methods_text
    if callable(text):
        names = set(inspect.signature(text).parameters)
        given = step.recipe.values | dict.fromkeys(step.recipe.node.bindings, True)
        if unknown := names - given.keys():
            raise TypeError(f"The methods_text of {tool.__name__} takes '{min(unknown)}', which is none of its inputs.")
        # A value that differs from row to row cannot choose one text.
        if not any(_is_plain_value(step, name) for name in names & step.recipe.node.bindings.keys()):
            return text(**{name: given[name] for name in names}), names
    elif text is not None:
        return text, set()
    return _general_text(step), set()


def sentence_of(step: Step, inputs: Mapping[str, str]) -> str:
    """`inputs` has the words for each input that comes from another node. What the text leaves out is added."""
    tool = type(step.recipe.node.tool)
    template, told = template_of(step)
    words = _Words()
    try:
        known = {"rows": len((table := step.record.table).index), **step.recipe.values, **inputs}
        outputs = {name for _, name, *_ in words.parse(template) if name in table.names and name not in known}
        text = words.vformat(template, (), known | {name: sum(filter(None, table.column(name))) for name in outputs})
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"The methods_text of {tool.__name__} has a placeholder that is none of its inputs ({error}). "
            "An output of numbers will do too. Write a brace that is meant as it stands twice."
        ) from None
    fields, told = fields_of(tool.Inputs), told | words.used | {*getattr(tool, "_destinations", ())}
    if step.picks_channel and (step.recipe.node.bindings or step.recipe.values.get("channel") is None):
        told.add("channel")  # The words for its image name it.
    others = [f"{name}: {each}" for name, each in inputs.items() if name in fields and name not in words.used]
    others += [
        f"{name} = {in_words(value)}"
        for name, value in step.parameters.items()
        if name not in told and (tool.methods_text is None or not _is_default(value, fields[name]))
    ]
    text = text.removesuffix(".") + (f" ({'; '.join(others)})." if others else ".")
    if failed := step.record.provenance.get("rows_failed"):
        text += f" This failed for {failed:,} of {step.record.facts['rows']:,} inputs, which were left out."
    return text[0].upper() + text[1:]


def in_words(value: Any, unit: str = "") -> str:
    """
    >>> in_words([1.0, 2.5, "3 µm"], "pixel"), in_words({"drug": ["a", "b"]})
    ('1 pixel, 2.5 pixels and 3 µm', 'drug = a and b')
    """
    match value:
        case Enum():
            return in_words(value.value)
        case Url() | PurePath():  # Where it lies on this machine is of no use to a reader.
            return concealed(value.name)
        case Mapping():
            return listed([f"{name} = {in_words(each)}" for name, each in value.items()])
        case list() | tuple() if len(value) > _LISTED:
            return f"{len(value):,} values"
        case list() | tuple():
            return listed([in_words(each, unit) for each in value])
        case int() | float() if not isinstance(value, bool):
            number = f"{value:,}" if isinstance(value, int) else f"{value:.12g}"
            return number + (f" {unit}{'s' * (value != 1)}" if unit else "")
    return concealed(str(value))


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]])) or "none"


class _Words(string.Formatter):
    def __init__(self) -> None:
        self.used: set[str] = set()

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.used.add(str(key))
        return super().get_value(key, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        is_unit = len(format_spec) > 1 and format_spec.isalpha()
        return in_words(value, format_spec) if is_unit or not format_spec else format(value, format_spec)


def _general_text(step: Step) -> str:
    made_from = step.record.provenance
    package = str(made_from["module"]).partition(".")[0]
    installed = f"{unscoped(package)} {made_from['versions'].get(package) or ''}".rstrip()
    origin = "our own code" if made_from["source"] else installed
    first = next((name for name in step.recipe.node.bindings if not _is_plain_value(step, name)), None)
    subject = f"{{{first}}} were" if first else "{table} was" if step.recipe.node.tables else ""
    name = f"{made_from['tool']} ({origin})"
    text = f"{subject} processed with {name}" if subject else f"{name} was run"
    summary = " ".join((type(step.recipe.node.tool).__doc__ or "").strip().partition("\n\n")[0].split()).rstrip(".")
    return f"{text}, which is described as “{summary.replace('{', '{{').replace('}', '}}')}”" if summary else text


def _is_plain_value(step: Step, name: str) -> bool:
    kinds = fields_of(step.recipe.node.tool.Inputs)[name].types
    return all(kind in (bool, int, float, str, type(None)) or not isinstance(kind, type) for kind in kinds)


def _is_default(value: Any, field: Field) -> bool:
    return not field.required and repr(value) == repr(default_value(field))
