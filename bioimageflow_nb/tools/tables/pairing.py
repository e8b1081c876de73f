"""Put the files of one site, one for each channel, in one row."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.graph.schema import Schema, column_schema
from bioimageflow_nb.graph.table_tool import merged_schema
from bioimageflow_nb.tools.tables.base import Parameters, QuickTableTool, Schemas, column_of, listed, names_in

if TYPE_CHECKING:
    import pandas as pd

_OF_THE_FILE = ("path", "filename", "stem")


class PairChannels(QuickTableTool):
    """One row for each site, with a column of paths for each channel. It warns of incomplete sites and leaves them out.

    It takes the rows of `Files` with a column `channel`, as `ColumnRegex` cuts it out of the name. Files that agree in
    every other added column, or in those of `by`, are one site. A row keeps the label of its first channel's file.
    Where the table has several columns of files, such as raw and corrected images, `path_column` must say which.
    """

    class Inputs(IOModel):
        channels: Annotated[
            dict[str, str | int] | None,
            GUIMeta("Channels", "A name for each channel to keep, as {'dna': 'ch5'}. By default all, named as found."),
        ] = None
        by: Annotated[str | list[str] | None, GUIMeta("Site", "The columns that tell sites apart.")] = None
        column_name: Annotated[str, GUIMeta("Column", "The column that tells channels apart.")] = "channel"
        path_column: Annotated[str | None, GUIMeta("Files", "The column to pair, if several hold files.")] = None

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        merged, given = merged_schema(upstream_schemas), inputs or {}
        if merged is None or not isinstance(given.get("channels"), dict) or not given["channels"]:
            return None
        own = [given.get("column_name", cls.Inputs.column_name), given.get("path_column") or "path"]
        site = _site_columns(merged, given.get("by"), own)
        paths = dict.fromkeys(given["channels"], column_schema("Path"))
        return {name: merged.get(name, column_schema()) for name in site} | paths

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        from natsort import natsorted

        found = [None if value is None else str(value) for value in values_of(column_of(df, arguments.column_name))]
        present = natsorted(set(filter(None, found)))
        channels = {
            name: str(value) for name, value in (arguments.channels or {each: each for each in present}).items()
        }
        files = [name for name in df.columns if _holds_channel_files(df[name], found)]
        column = arguments.path_column or _only(files)
        by = _site_columns(df.columns, arguments.by, [arguments.column_name, column, *files])
        if len(df) and (not channels or set(channels.values()) - set(present)):
            raise ValueError(
                f"The channels {listed(channels.values())} are not all in '{arguments.column_name}', which holds "
                f"{listed(present) or 'nothing'}. Check channels= and the regular expression."
            )
        if clashes := [name for name in channels if name in by]:
            raise ValueError(f"The table already has a column {listed(clashes)}. Give the channel another name.")
        sites = _sites(df, column, by, found, set(channels.values()))
        complete = self._complete(sites, list(channels.values()), df)
        if sites and not complete:
            raise ValueError(
                f"No site has all of the channels {listed(channels.values())}, going by {listed(by)}. Name the columns "
                "in which the files of one site agree, as in by=['well', 'field']."
            )
        result = df[by].iloc[[rows[0] for rows in complete]].copy()
        for number, name in enumerate(channels):
            result[name] = df[column].array[[rows[number] for rows in complete]]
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


def _holds_channel_files(column: "pd.Series[Any]", channels: list[str | None]) -> bool:
    """A folder or a mask that the channels of a site share is no such column."""
    pairs = {pair for pair in zip(values_of(column.map(str, na_action="ignore")), channels, strict=True) if all(pair)}
    paths = {path for path, _ in pairs}
    return 0 < len(paths) == len(pairs) and all(os.path.isabs(path) or is_url(path) for path in paths)


def _only(files: list[str]) -> str:
    if len(files) > 1:
        raise ValueError(
            f"The table has several columns of files: {listed(files)}. Say which to pair, as in "
            f"path_column={files[-1]!r}."
        )
    return files[0] if files else "path"


def _site_columns(columns: Iterable[str], by: Any, of_the_channel: list[str]) -> list[str]:
    return names_in(by) or [name for name in columns if name not in (*_OF_THE_FILE, *of_the_channel)]


def _sites(
    df: "pd.DataFrame", column: str, by: list[str], found: list[str | None], wanted: set[str]
) -> list[dict[str, int]]:
    """For each site, the position of the row of each of its channels."""
    paths = values_of(column_of(df, column))
    sites: dict[tuple[Any, ...], dict[str, int]] = {}
    for row, (channel, *key) in enumerate(zip(found, *(values_of(column_of(df, name)) for name in by), strict=True)):
        if channel in wanted and (first := sites.setdefault(tuple(key), {}).setdefault(channel, row)) != row:
            raise ValueError(
                f"{paths[first]} and {paths[row]} are both the channel {channel!r} of one site, going by "
                f"{listed(by) or 'no column'}. Cut what tells them apart, such as the field or the plate, out of the "
                "name with ColumnRegex."
            )
    return list(sites.values())
