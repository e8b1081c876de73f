"""Join the sentences of the steps into a paragraph, with the software and the references."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.run import Settings
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.workflow.methods.sentences import in_words, listed, sentence_of, template_of
from bioimageflow_nb.workflow.methods.software import CITATIONS, software_of
from bioimageflow_nb.workflow.methods.steps import Step, steps_that_ran

_NOUNS = {"image": "images", "path": "images", "mask": "masks", "labels": "objects"}
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


class Methods(str):
    """The draft of a methods section, as plain text.

    Attributes:
        paragraph: The steps and the software.
        references: The works that it cites, in alphabetical order.
        parameters: Every parameter of each node, defaults included, for a supplement.
    """

    paragraph: str
    references: list[str]
    parameters: dict[str, dict[str, Any]]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        references = "".join(f"<li>{escape(each)}</li>" for each in self.references)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self.paragraph)}</p><ul>{references}</ul></div>'


def methods_of(flat: FlatGraph, targets: Sequence[Node | str], settings: Settings) -> Methods:
    nodes = [flat.node(each) for each in targets] or flat.steps()
    steps = steps_that_ran(nodes, settings, must_have_run=bool(targets))
    paragraph = " ".join([*_Paragraph(steps, flat).sentences(), software_of(steps.values())])
    known = [CITATIONS, *(type(step.recipe.node.tool).citations for step in steps.values())]
    cited = {reference for citations in known for short, reference in citations.items() if short in paragraph}
    references = sorted(cited, key=str.casefold)
    methods = Methods("\n\n".join([paragraph, *references]))
    methods.paragraph, methods.references = paragraph, references
    methods.parameters = {name: step.parameters for name, step in steps.items() if flat.is_step(name)}
    return methods


class _Paragraph:
    """Steps are numbered only if one of them must name another than that just before it."""

    def __init__(self, steps: Mapping[str, Step], flat: FlatGraph) -> None:
        self._steps = steps
        told = [name for name, step in steps.items() if flat.is_step(name) and template_of(step)[0]]
        self._numbers = {name: number for number, name in enumerate(told, 1)}
        self._sources = [name for name in told if not steps[name].recipe.upstream]
        self._needs_numbers = False

    def sentences(self) -> list[str]:
        sentences = [sentence_of(self._steps[name], self._inputs_of(name)) for name in self._numbers]
        return [f"({number}) {each}" for number, each in enumerate(sentences, 1)] if self._needs_numbers else sentences

    def _inputs_of(self, name: str) -> dict[str, str]:
        recipe = self._steps[name].recipe
        words = {port: self._column(each.node.name, each.column, name) for port, each in recipe.node.bindings.items()}
        is_apart = "channel" in template_of(self._steps[name])[1]
        if self._steps[name].picks_channel and (channel := recipe.values.get("channel")) is not None and not is_apart:
            image = next((port for port in ("image", "images") if port in words), next(iter(words), None))
            if image:
                words[image] = _of_channel(words[image], channel)
        if tables := recipe.node.tables:
            words["table"] = self._table([each.name for each in tables], name)
        return words

    def _column(self, node: str, column: str, reader: str) -> str:
        names_files = any(os.path.isabs(each) or is_url(each) for each in _first_texts(self._steps[node], column))
        noun = _NOUNS.get(column) or f"“{column}” {'files' if names_files else 'values'}"
        if not (makers := self._makers(node, column)):
            sources = [each for each in self._sources if each in self._told_behind(node)]
            if sources and len(self._sources) > 1:
                return f"the {noun} {self._of_step(*sources)}"
            return f"the original {noun}" if column in _NOUNS else f"the {noun}"
        if len(makers) == 1 and self._is_just_before(makers[0], reader):
            return f"the resulting {noun}"
        return f"the {noun} {self._of_step(*makers)}"

    def _makers(self, node: str, column: str) -> list[str]:
        """The steps that made a column, through any table tools that hand it on. None for what was read in."""
        step = self._steps[node]
        if isinstance(step.recipe.node.tool, ProcessingTool):
            return [node] if node in self._numbers else []
        tables = {each: self._steps[each].record.table for each in step.recipe.upstream}
        holders = {name: len(table.index) for name, table in tables.items() if column in table.names}
        if holders and node in self._numbers:
            given = {value for name in holders for value in _each_of(tables[name].column(column))}
            if not given.issuperset(_each_of(step.record.table.column(column))):  # It rewrote the column.
                return [node]
        if len(holders) > 1 and sum(holders.values()) == len(step.record.table.index):  # They were stacked.
            return [each for name in holders for each in self._makers(name, column) or self._told_behind(name)]
        # In a merge the first table's column keeps the name, and that of a later one gets a suffix.
        return self._makers(next(iter(holders)), column) if holders else []

    def _table(self, nodes: list[str], reader: str) -> str:
        told = [each for node in nodes for each in self._told_behind(node)]
        makers = [each for each in dict.fromkeys(told) if self._sources != [each]]
        if not makers or (len(makers) == 1 and self._is_just_before(makers[0], reader)):
            return "the table"
        return f"the table {self._of_step(*makers)}"

    def _told_behind(self, node: str) -> list[str]:
        upstream = self._steps[node].recipe.upstream
        return [node] if node in self._numbers else [each for name in upstream for each in self._told_behind(name)]

    def _is_just_before(self, node: str, reader: str) -> bool:
        return self._numbers[node] == self._numbers[reader] - 1

    def _of_step(self, *nodes: str) -> str:
        self._needs_numbers = True
        return f"of step{'s' * (len(nodes) > 1)} {listed([str(self._numbers[node]) for node in nodes])}"


def _first_texts(step: Step, column: str) -> Iterator[str]:
    return texts_in(list(step.record.table.column(column)[:1]))


def _each_of(values: list[Any]) -> Iterator[object]:
    """The values that a column has, also where rows were gathered into lists."""
    for value in values:
        if isinstance(value, list):
            yield from _each_of(value)
        elif value is not None:
            yield value if isinstance(value, Hashable) else repr(value)


def _of_channel(images: str, channel: int | str) -> str:
    if isinstance(channel, int) and 0 <= channel < len(_ORDINALS):
        return f"{images} ({_ORDINALS[channel]} channel)"
    return f"{images} (channel {in_words(channel)}{', counted from 0' * isinstance(channel, int)})"
