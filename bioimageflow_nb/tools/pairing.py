"""Put the files of one site, one for each channel, in one row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.graph.schema import Schema, column_schema
from bioimageflow_nb.graph.table_tool import merged_schema
from bioimageflow_nb.tools.table_base import Parameters, QuickTableTool, Schemas, column_of, listed, names_in, values_of

if TYPE_CHECKING:
    import pandas as pd

_OF_THE_FILE = ("path", "filename", "stem")


class PairChannels(QuickTableTool):
    """One row for each site, with a column of paths for each channel. It warns of incomplete sites and leaves them out.

    It takes the rows of `Files` with a column `channel`, as `ColumnRegex` cuts it out of the name. Files that agree in
    every other added column, or in those of `by`, are one site. A row keeps the label of its first channel's file.
    """

    class Inputs(IOModel):
        channels: Annotated[
            dict[str, str | int] | None,
            GUIMeta("Channels", "A name for each channel to keep, as {'dna': 'ch5'}. By default all, named as found."),
        ] = None
        by: Annotated[str | list[str] | None, GUIMeta("Site", "The columns that tell sites apart.")] = None
        column_name: Annotated[str, GUIMeta("Column", "The column that tells channels apart.")] = "channel"

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        merged, given = merged_schema(upstream_schemas), inputs or {}
        if merged is None or not isinstance(given.get("channels"), dict) or not given["channels"]:
            return None
        site = _site_columns(merged, given.get("by"), given.get("column_name", cls.Inputs.column_name))
        paths = dict.fromkeys(given["channels"], column_schema("Path"))
        return {name: merged.get(name, column_schema()) for name in site} | paths

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        from natsort import natsorted

        found = [None if value is None else str(value) for value in values_of(column_of(df, arguments.column_name))]
        present = natsorted(set(filter(None, found)))
        channels = {
            name: str(value) for name, value in (arguments.channels or {each: each for each in present}).items()
        }
        by = _site_columns(df.columns, arguments.by, arguments.column_name)
        if len(df) and (not channels or set(channels.values()) - set(present)):
            raise ValueError(
                f"The channels {listed(channels.values())} are not all in '{arguments.column_name}', which holds "
                f"{listed(present) or 'nothing'}. Check channels= and the regular expression."
            )
        if clashes := [name for name in channels if name in by]:
            raise ValueError(f"The table already has a column {listed(clashes)}. Give the channel another name.")
        complete = self._complete(_sites(df, by, found, set(channels.values())), list(channels.values()), df)
        result = df[by].iloc[[rows[0] for rows in complete]].copy()
        for number, name in enumerate(channels):
            result[name] = df["path"].array[[rows[number] for rows in complete]]
        return result

    def _complete(self, sites: list[dict[str, int]], channels: list[str], df: "pd.DataFrame") -> list[list[int]]:
        gaps = [
            f"{df.index[min(site.values())]} lacks {' and '.join(each for each in channels if each not in site)}"
            for site in sites
            if len(site) < len(set(channels))
        ]
        if gaps:
            self.warn(f"{len(gaps)} of {len(sites)} sites are incomplete and left out: {listed(gaps)}.")
        return [[site[channel] for channel in channels] for site in sites if len(site) == len(set(channels))]


def _site_columns(columns: Iterable[str], by: Any, channel_column: str) -> list[str]:
    return names_in(by) or [name for name in columns if name not in (*_OF_THE_FILE, channel_column)]


def _sites(df: "pd.DataFrame", by: list[str], found: list[str | None], wanted: set[str]) -> list[dict[str, int]]:
    """For each site, the position of the row of each of its channels."""
    paths = values_of(column_of(df, "path"))
    sites: dict[tuple[Any, ...], dict[str, int]] = {}
    for row, (channel, *key) in enumerate(zip(found, *(values_of(column_of(df, name)) for name in by), strict=True)):
        if channel in wanted and (first := sites.setdefault(tuple(key), {}).setdefault(channel, row)) != row:
            raise ValueError(
                f"{paths[first]} and {paths[row]} are both the channel {channel!r} of one site, going by "
                f"{listed(by) or 'no column'}. Cut what tells them apart, such as the field or the plate, out of the "
                "name with ColumnRegex."
            )
    return list(sites.values())
