"""Join the sentences of the steps into a paragraph, with the software and the references."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any

from bioimageflow_nb.engine.run import Settings
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.workflow.methods.columns import Column
from bioimageflow_nb.workflow.methods.sentences import in_words, listed, sentence_of, template_of
from bioimageflow_nb.workflow.methods.software import CITATIONS, software_of
from bioimageflow_nb.workflow.methods.steps import Step, steps_that_ran

_NOUNS = {"image": "images", "path": "images", "mask": "masks", "labels": "objects"}
_CHECK = "Check the draft against these warnings of the run:"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


class Methods(str):
    """The draft of a methods section, as plain text.

    Attributes:
        paragraph: The steps and the software.
        references: The works that it cites, in alphabetical order.
        parameters: Every parameter of each node, defaults included, for a supplement.
        warnings: Those that the steps gave as they ran. The paragraph does not know of them.
    """

    paragraph: str
    references: list[str]
    parameters: dict[str, dict[str, Any]]
    warnings: list[str]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def items(texts: list[str]) -> str:
            return "<ul>" + "".join(f"<li>{escape(each)}</li>" for each in texts) + "</ul>"

        warnings = f"<p><b>{_CHECK}</b></p>{items(self.warnings)}" if self.warnings else ""
        body = f"<p>{escape(self.paragraph)}</p>{items(self.references)}{warnings}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def methods_of(flat: FlatGraph, targets: Sequence[Node | str], settings: Settings) -> Methods:
    nodes = [flat.node(each) for each in targets] or flat.steps()
    steps = steps_that_ran(nodes, settings, must_have_run=bool(targets))
    paragraph = " ".join([*_Paragraph(steps, flat).sentences(), software_of(steps.values())])
    known = [CITATIONS, *(type(step.recipe.node.tool).citations for step in steps.values())]
    cited = {reference for citations in known for short, reference in citations.items() if short in paragraph}
    references = sorted(cited, key=str.casefold)
    warnings = [f"{name}: {each}" for name, step in steps.items() for each in step.record.facts.get("notices", ())]
    methods = Methods("\n\n".join([paragraph, *references, *([_CHECK] if warnings else []), *warnings]))
    methods.paragraph, methods.references, methods.warnings = paragraph, references, warnings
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
        columns = {port: Column(self._steps, ref.node.name, ref.column) for port, ref in recipe.node.bindings.items()}
        words = {port: self._column(column, name) for port, column in columns.items()}
        is_apart = "channel" in template_of(self._steps[name])[1]
        if self._steps[name].picks_channel and (channel := recipe.values.get("channel")) is not None and not is_apart:
            image = next((port for port in ("image", "images") if port in words), next(iter(words), None))
            if image:
                words[image] = _of_channel(words[image], channel)
        if tables := recipe.node.tables:
            words["table"] = self._table([each.name for each in tables], name)
        return words

    def _column(self, column: Column, reader: str) -> str:
        noun = _NOUNS.get(column.name) or f"“{column.name}” {'files' if column.names_files else 'values'}"
        path = [column]
        while len(before := path[-1].taken_from()) == 1:
            path += before
        fewer = [own for own, given in pairwise(path) if own.name == given.name and own.values < given.values]
        if keepers := [each.node for each in fewer if each.node in self._numbers]:
            return f"the {noun} that were kept in {self._step_words(*keepers[::-1])}"
        # A join has no sentence of its own in which to say that it dropped rows.
        share = f"{len(column.values):,} of " if fewer and column.names_files else ""
        makers = self._makers(path[-1])
        if not makers or makers == self._sources[:1] == self._sources:
            return f"{share}the original {noun}" if column.name in _NOUNS else f"{share}the {noun}"
        if len(makers) == 1 and makers[0] not in self._sources and self._is_just_before(makers[0], reader):
            return f"{share}the resulting {noun}"
        return f"{share}the {noun} of {self._step_words(*makers)}"

    def _makers(self, column: Column) -> list[str]:
        """For a column that no sentence tells of, such as a part of a file's name, the steps that read things in."""
        if before := column.taken_from():
            return list(dict.fromkeys(maker for each in before for maker in self._makers(each)))
        if column.node in self._numbers:
            return [column.node]
        return [each for each in self._sources if each in self._told_behind(column.node)]

    def _table(self, nodes: list[str], reader: str) -> str:
        told = [each for node in nodes for each in self._told_behind(node)]
        makers = [each for each in dict.fromkeys(told) if self._sources != [each]]
        if not makers or (len(makers) == 1 and self._is_just_before(makers[0], reader)):
            return "the table"
        return f"the table of {self._step_words(*makers)}"

    def _told_behind(self, node: str) -> list[str]:
        upstream = self._steps[node].recipe.upstream
        return [node] if node in self._numbers else [each for name in upstream for each in self._told_behind(name)]

    def _is_just_before(self, node: str, reader: str) -> bool:
        return self._numbers[node] == self._numbers[reader] - 1

    def _step_words(self, *nodes: str) -> str:
        self._needs_numbers = True
        return f"step{'s' * (len(nodes) > 1)} {listed([str(self._numbers[node]) for node in nodes])}"


def _of_channel(images: str, channel: int | str) -> str:
    if isinstance(channel, int) and 0 <= channel < len(_ORDINALS):
        return f"{images} ({_ORDINALS[channel]} channel)"
    return f"{images} (channel {in_words(channel)}{', counted from 0' * isinstance(channel, int)})"
