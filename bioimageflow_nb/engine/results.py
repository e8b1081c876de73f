"""What a node hands to the nodes downstream of it."""

from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.graph.alignment import Lineage
from bioimageflow_nb.store import Asset, Table


@dataclass(frozen=True)
class Result:
    """
    Attributes:
        facts: What is stored beside the table.
        key: None where an input of the node has no record.
        record_id: None for a table that is not stored, as one with rows missing never is.
        is_complete: False where rows are missing, because they failed or, in a plan, have yet to run.
    """

    table: Table
    lineage: Lineage
    assets: list[Asset]
    facts: dict[str, Any]
    key: str | None
    record_id: str | None
    is_complete: bool

    @property
    def rows(self) -> int:
        """The rows that a processing tool was given, or that a table tool returned."""
        return self.facts["rows"]

    @property
    def notices(self) -> list[str]:
        """What the tool wants the user to know."""
        return self.facts.get("notices", [])
