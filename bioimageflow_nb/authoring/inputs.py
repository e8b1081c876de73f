"""Turn a row's files and settings into what a function takes."""

import inspect
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from bioimageflow_nb.authoring.annotations import InPixels, Per, Role, parse_length
from bioimageflow_nb.authoring.axes import Place, blank, part_of, sizes_along, space_axes
from bioimageflow_nb.authoring.image_fields import image_kinds, is_model, item_of, role_of
from bioimageflow_nb.authoring.memory import refuse_if_too_large
from bioimageflow_nb.authoring.opening import named_axes, open_array, open_as
from bioimageflow_nb.authoring.results import restated
from bioimageflow_nb.core import GENERAL_ENV, Arguments, ProcessingTool
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import ImageInfo, Source
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.units import rounded

_SPLIT_UP: dict[Per | None, str] = {"frame": "T", "plane": "TCZS"}


@dataclass(frozen=True)
class ImageList(Sequence[Any]):
    """What a `list[Image]` gets. An image is read each time that it is asked for, and none is kept."""

    paths: Sequence[Path]
    role: Role
    channel: int | str | None
    tool_name: str
    takes_series: bool

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, paths=self.paths[index])
        source = self.open(index)
        return source if self.role.is_source else _read(source, self.role, self.paths[index], self.tool_name)

    def open(self, index: int) -> Source:
        source = open_as(self.role, self.paths[index], self.channel, may_load=False)
        if "T" in (source.axes or "") and not self.takes_series:
            raise ValueError(
                f"{self.paths[index]} is a time series, and {self.tool_name} does not say that it takes those. "
                "The images of a list arrive whole, so declare @tool(per='series')."
            )
        return source


class Row:
    """The inputs of one row.

    Attributes:
        sources: Each image that is not in a list.
        values: The arguments, with lengths in pixels, models loaded, and lists of images ready to be read.
        split: The size of each axis along which the images are split up for the calls.
        first: The image that describes the result.
    """

    def __init__(self, tool: ProcessingTool, arguments: Arguments, per: Per | None) -> None:
        self.name, self.values = type(tool).__name__, dict(vars(arguments))
        self._handed: dict[str, str] = getattr(tool, "_handed", {})
        self._stated: dict[str, Any] = getattr(tool, "_stated", {})
        self._is_isolated = tool.environment != GENERAL_ENV
        fields = {name: field for name, field in fields_of(tool.Inputs).items() if self.values[name] is not None}
        self.roles = {name: role for name, field in fields.items() if (role := role_of(field))}
        self.sources: dict[str, Source] = {}
        for name, channel in self._channels(getattr(tool.Inputs, "_has_added_channel", False)).items():
            if item_of(fields[name]):
                self.values[name] = ImageList(self.values[name], self.roles[name], channel, self.name, per == "series")
            else:
                self.sources[name] = open_as(self.roles[name], self.values[name], channel)
        self.split = self._split(per)
        if "Z" in self.split and "labels" in image_kinds(tool.Outputs).values():
            self._refuse_new_ids()
        for name, field in fields.items():
            if is_model(field):
                self.values[name] = pickle.loads(Path(self.values[name]).read_bytes())
            elif length := field._metadata(InPixels):
                self.values[name] = self._in_pixels(field, self.values[name], length.per_axis)

    @cached_property
    def first(self) -> Source | None:
        given = (self.sources.get(name) or self.values[name] for name in self.roles)
        return next((each if isinstance(each, Source) else each.open(0) for each in given if each), None)

    def part(self, place: Place) -> Source | None:
        return self.first and part_of(self.first, place)

    def for_call(self, place: Place) -> dict[str, Any]:
        values = self.values | self.infos(place)
        for name, source in self.sources.items():
            part, role = part_of(source, place), self.roles[name]
            values[name] = part if role.is_source else _read(part, role, values[name], self.name)
        return values

    def infos(self, place: Place) -> dict[str, Any]:
        """The parameters that ask for an `ImageInfo`. Another environment has no such class, and gets its fields."""
        infos = {name: self._info(place) for name, what in self._handed.items() if what == "info"}
        return {name: SimpleNamespace(**vars(info)) for name, info in infos.items()} if self._is_isolated else infos

    def stated(self, option: str, place: Place) -> Any:
        """The value of an option of `@tool`, which may be a function of the inputs."""
        value = self._stated.get(option)
        return self._evaluate(value, self.values, place) if callable(value) else value

    def from_whole(self, functions: Mapping[str, Callable[..., Any]], place: Place) -> dict[str, Any]:
        values = self.values | {name: part_of(source, place) for name, source in self.sources.items()}
        return {name: self._evaluate(function, values, place) for name, function in functions.items()}

    def stated_axes(self, output: str) -> str | None:
        axes = self._stated.get("axes")
        return axes if axes is None or isinstance(axes, str) else axes.get(output)

    def restated(self, image: Source, place: Place) -> Source:
        return restated(image, self.stated("pixel_size", place), self.stated("channel_names", place))

    def stacked(self, part: Source) -> Source:
        """The shape and description of the image that has such a part at each place."""
        own, info = part.axes or "", part.info
        if not self.split:
            return part
        if set(own.replace("S", "C")) & set("".join(self.split).replace("S", "C")):
            raise ValueError(
                f"{self.name} is called for each position along {', '.join(self.split)}, so its result cannot have "
                f"the axes {own}. Choose another per=."
            )
        whole = max(self.sources.values(), key=lambda source: len(self.split.keys() & set(source.axes or "")))
        axes = "".join(axis for axis in whole.axes or "" if axis in self.split or axis in own)
        if [axis for axis in axes if axis in own] != list(own) or len(axes) != len(own) + len(self.split):
            axes = "".join(self.split) + own
        in_z = [
            {axis: each[axis] for axis in self.split if axis in each}
            for each in (whole.pixel_size or {}, whole.origin or {})
        ]
        info = info.updated(axes=axes, time_step=whole.time_step)
        info = replace(info, pixel_size=in_z[0] | (info.pixel_size or {}), origin=in_z[1] | (info.origin or {}))
        if self.split.keys() & set("CS"):
            info = replace(info, channel_names=whole.channel_names, channel_colors=whole.channel_colors)
        sizes = sizes_along(own, [part]) | self.split
        return blank([sizes[axis] for axis in axes], info)

    def _evaluate(self, function: Callable[..., Any], values: dict[str, Any], place: Place) -> Any:
        names = inspect.signature(function).parameters
        return function(**{name: values[name] if name in values else self._info(place) for name in names})

    def _info(self, place: Place) -> ImageInfo:
        first = self.first
        return replace(part_of(first, place).info, time_step=first.time_step) if first else ImageInfo()

    def _channels(self, is_picked: bool) -> dict[str, Any]:
        """For each image input, the channel to open."""
        channel = self.values["channel"] if is_picked else None
        images = [name for name, role in self.roles.items() if role.kind == "image"]
        if isinstance(channel, dict):
            for name in channel.keys() - set(images):
                raise ValueError(f"channel names '{name}', which is no image. {suggest(name, images, 'images')}")
            return {name: channel.get(name) for name in self.roles}
        if channel is not None and len(images) > 1:
            images = [name for name in images if _has_channels(self.values[name])] or images
        return {name: channel if name in images else None for name in self.roles}

    def _split(self, per: Per | None) -> dict[str, int]:
        split = sizes_along(_SPLIT_UP.get(per, ""), self.sources.values())
        has_both = {"C", "S"} <= split.keys()
        for name, source in self.sources.items():
            own = sizes_along("".join(split), [source])
            if per is None and "T" in (source.axes or ""):
                raise ValueError(
                    f"{self.values[name]} is a time series ({source.axes}), and {self.name} does not say how to take "
                    "one. Declare per='frame' to get one time point at a time, per='plane' for one plane at a time, "
                    "or per='series' for all of it."
                )
            if not own.items() <= split.items() or (has_both and len(own.keys() & {"C", "S"}) == 1):
                shapes = " and ".join(
                    f"{self.values[key]} has {each.shape} ({each.axes})" for key, each in self.sources.items()
                )
                raise ValueError(
                    f"{self.name} takes its images {per} by {per}, so they must have one shape, but {shapes}."
                )
        return split

    def _refuse_new_ids(self) -> None:
        if not any(role.kind == "labels" for role in self.roles.values()):
            raise ValueError(
                f"{self.name} would number its objects anew in each plane, so unrelated objects of a volume would "
                "share an id. Return a Mask and follow it with LabelObjects, or take volumes, with per='frame'."
            )

    def _in_pixels(self, field: Field, given: Any, per_axis: bool) -> Any:
        parts = given if isinstance(given, tuple) else (given,)
        if not any(isinstance(part, str) for part in parts):
            return given
        axes = "".join(axis for axis in (space_axes(self.first) if self.first else "") if axis not in self.split)
        axes = axes if per_axis else "X"
        if isinstance(given, tuple) and len(given) != len(axes):
            raise ValueError(f"{field.name} must be one length, or one for each of {', '.join(axes)}; got {given}.")
        # Labels from another program often have no pixel size, while the image that they lie on has.
        grid = sizes_along("YX", [self.first] if self.first else [])
        alike = [each for each in (self.first, *self.sources.values()) if each and sizes_along("YX", [each]) == grid]
        sizes, pixels = next((each.pixel_size for each in alike if each.pixel_size), {}), []
        for axis, part in zip(axes, parts * len(axes), strict=False):
            number, has_unit = parse_length(part) if isinstance(part, str) else (part, False)
            if has_unit and axis not in sizes:
                path = next((self.values[name] for name in self.sources), "the image")
                raise ValueError(
                    f"{field.name} is {part!r}, but {path} does not say its pixel size along {axis}. State it with "
                    f"ReadImage()(image=..., pixel_size=...), or give {field.name} in pixels."
                )
            if has_unit:
                self._check_lists(f"{field.name} is {part!r}", axis, sizes[axis])
            pixels.append(rounded(number / sizes[axis]) if has_unit else number)
        if field.range:
            field.range.check(f"{field.name}={given!r}, in pixels,", pixels)
        return tuple(pixels) if per_axis else pixels[0]

    def _check_lists(self, length: str, axis: str, size: float) -> None:
        """A length arrives as one number of pixels, which must be right for each image of a list."""
        for images in (each for each in self.values.values() if isinstance(each, ImageList)):
            for number, path in enumerate(images.paths):
                if not math.isclose(own := (images.open(number).pixel_size or {}).get(axis, size), size, rel_tol=0.01):
                    raise ValueError(
                        f"{length}, but the images differ in their pixel size: {size:g} µm, and {own:g} µm in {path}. "
                        "Group them apart, or give the length in pixels."
                    )


def as_given(array: Array, role: Role) -> Array:
    """The function's own copy, which it may change."""
    return array != 0 if role.kind == "mask" else np.array(array)


def _read(source: Source, role: Role, path: object, tool_name: str) -> Array:
    refuse_if_too_large(source, path, tool_name)
    return as_given(source[...], role)


def _has_channels(paths: Any) -> bool:
    firsts = paths[:1] if isinstance(paths, list | tuple) else [paths]
    return any(channel_axis(named_axes(open_array(path), path)) is not None for path in firsts)
