"""What the software of a microscope or a slide scanner says in its own TIFF tags."""

from typing import Any

from bioimageflow_nb.sources.metadata import ImageInfo, to_colors, to_names
from bioimageflow_nb.sources.units import rounded, to_pixel_size, to_positions, to_seconds, to_time_step


def read_info(series: Any) -> ImageInfo:
    file = series.parent
    if file.is_metaseries:
        return _metaseries(file.metaseries_metadata.get("PlaneInfo", {}))
    if series.kind == "lsm":
        return _lsm(file.lsm_metadata)
    if series.kind in ("mmstack", "ndtiff"):
        return _micro_manager(file.micromanager_metadata.get("Summary", {}), series)
    return ImageInfo() if series.kind in ("generic", "uniform", "shaped") else _parsed_by_tifffile(series)


def _metaseries(plane: dict[str, Any]) -> ImageInfo:
    """MetaMorph and ImageXpress."""
    unit = plane.get("spatial-calibration-units") if plane.get("spatial-calibration-state") else None
    return ImageInfo(
        pixel_size=to_pixel_size((axis, plane.get(f"spatial-calibration-{axis.lower()}"), unit) for axis in "YX"),
        origin=to_positions((axis, plane.get(f"stage-position-{axis.lower()}"), "µm") for axis in "YX"),
    )


def _lsm(fields: dict[str, Any]) -> ImageInfo:
    channels = fields.get("ChannelColors") or {}
    times = fields.get("TimeStamps", ())
    return ImageInfo(
        pixel_size=to_pixel_size((axis, fields.get(f"VoxelSize{axis}"), "m") for axis in "ZYX"),
        channel_names=to_names(channels.get("ColorNames", ())),
        time_step=to_time_step(fields.get("TimeIntervall"), times if len(times) == fields["DimensionTime"] else ()),
        channel_colors=to_colors(channels.get("Colors", ())),
    )


def _micro_manager(summary: dict[str, Any], series: Any) -> ImageInfo:
    """A stack without OME-XML, as after a crash, or an NDTiff."""
    plane = series.keyframe.tags.valueof("MicroManagerMetadata") or {}
    size = plane.get("PixelSizeUm") or summary.get("PixelSize_um")  # Version 2 has it only with each plane.
    return ImageInfo(
        pixel_size=to_pixel_size([("Z", summary.get("z-step_um"), "µm"), ("Y", size, "µm"), ("X", size, "µm")]),
        channel_names=_channel_names(series),
        time_step=to_time_step(to_seconds(summary.get("Interval_ms"), "ms")),
    )


def _channel_names(series: Any) -> tuple[str, ...] | None:
    names = series.coords.get("C")  # Or wavelengths, which are numbers.
    return to_names(names) if names is not None and names.dtype.kind == "U" else None


def _parsed_by_tifffile(series: Any) -> ImageInfo:
    """MetaMorph's STK, FluoView, Aperio, QPTIFF and others."""
    steps, units = series.coord_scales, series.coord_units
    # Any other unit of length comes from the bare resolution tags, which mostly describe a screen or a camera chip.
    sizes = [(axis, rounded(steps[axis]), "µm") for axis in "ZYX" if axis in steps and units.get(axis) == "micrometer"]
    return ImageInfo(
        pixel_size=to_pixel_size(sizes),
        channel_names=_channel_names(series),
        time_step=to_time_step(to_seconds(steps.get("T"), units.get("T"))),
    )
