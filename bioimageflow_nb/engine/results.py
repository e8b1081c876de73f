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
        partial: The key and the id of a record of a table with rows missing, which no lookup finds.
    """

    table: Table
    lineage: Lineage
    assets: list[Asset]
    facts: dict[str, Any]
    key: str | None
    record_id: str | None
    is_complete: bool
    partial: tuple[str, str] | None = None

    @property
    def place(self) -> tuple[str, str] | None:
        """The key and the id of the record that holds the table, whole or not."""
        return (self.key, self.record_id) if self.key and self.record_id else self.partial

    @property
    def rows(self) -> int:
        """The rows that a processing tool was given, or that a table tool returned."""
        return self.facts["rows"]

    @property
    def notices(self) -> list[str]:
        """What the tool wants the user to know."""
        return self.facts.get("notices", [])
