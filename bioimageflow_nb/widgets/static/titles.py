"""What a view calls a node: `mask` after `mask = Threshold()(…)`, though the node's own name is `Threshold_1`."""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bioimageflow_nb.graph.node import Node

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph


class Titles(dict[str, str]):
    """The title for each scoped name, as the user's variables are now. A name that the user gave is its own title."""

    @classmethod
    def of(cls, graph: "Graph") -> "Titles":
        nodes, titles = dict(graph.nodes), cls()
        unnamed = {id(node): name for name, node in nodes.items() if not node._is_named}
        for variable, value in user_variables():
            if id(value) in unnamed and variable not in nodes:
                titles.setdefault(unnamed[id(value)], variable)
        return titles

    def __missing__(self, name: str) -> str:
        outer, slash, inner = name.partition("/")
        return self.get(outer, outer) + slash + inner

    def within(self, reason: str) -> str:
        """
        >>> Titles(Files_1="raw").within("after Files_1, Files_12; Files_1.tif changed")
        'after raw, Files_12; Files_1.tif changed'
        """
        return re.sub(r"[\w.]+", lambda word: self.get(word[0], word[0]), reason)


def title_of(node: Node) -> str:
    return Titles.of(node._owner)[node.name]


def user_variables() -> Iterator[tuple[str, object]]:
    """Of the notebook or the script, oldest first."""
    return (each for each in dict(vars(sys.modules["__main__"])).items() if not each[0].startswith("_"))
