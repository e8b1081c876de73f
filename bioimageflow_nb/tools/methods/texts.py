"""The `methods_text` of each built-in tool."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bioimageflow_nb.core import BaseTool
from bioimageflow_nb.tools.methods.citations import CITATIONS

_THRESHOLDS = {
    "otsu": "Otsu's method (Otsu, 1979)",
    "li": "the minimum cross-entropy method (Li and Tam, 1998)",
    "yen": "Yen's method (Yen et al., 1995)",
    "triangle": "the triangle method (Zack et al., 1977)",
    "isodata": "the isodata method (Ridler and Calvard, 1978)",
    "mean": "the mean intensity",
}
_CELLPOSE = (
    "{image} were segmented with the model {model} of Cellpose {version} (Stringer et al., 2021), after their "
    "intensities had been normalised."
)
_FAMILY_CITATIONS = {
    "texture": " Texture was taken at a distance of {texture_distance:pixel} (Haralick et al., 1973).",
    "colocalisation": " Colocalisation includes Manders' coefficients (Manders et al., 1993).",
}


def _threshold(method: str, value: float | None, dark_objects: bool, sigma: object) -> str:
    side = "dark" if dark_objects else "bright"
    if method == "local":
        margin = f"the margin that {_THRESHOLDS['otsu']} gave for each image" if value is None else "{value}"
        return (
            f"{{image}} were thresholded locally, keeping the pixels that were {side}er than their surroundings (a "
            f"Gaussian with σ = {{sigma:pixel}}) by more than {margin}."
        )
    automatic = f"by {_THRESHOLDS.get(method)}, with one level for each image, stack or movie"
    how = automatic if value is None else "at an intensity of {value}"
    return f"{{image}} were thresholded {how}, keeping the {side} pixels."


def _label(min_size: int) -> str:
    least = " of at least {min_size:pixel}" if min_size > 1 else ""
    return f"Connected regions{least} in {{mask}} were taken as objects."


def _filter_objects(min_size: int, max_size: int | None, exclude_border: bool) -> str:
    faults = ["had fewer than {min_size:pixel}"] * (min_size > 0) + ["had more than {max_size:pixel}"] * bool(max_size)
    faults += ["touched the border of the image"] * exclude_border
    return f"Of {{labels}}, those that {' or '.join(faults)} were removed." if faults else "{labels} were all kept."


def _grow_cells(mask: object, max_distance: object) -> str:
    within = "{mask}" if mask else "the foreground by the minimum cross-entropy threshold (Li and Tam, 1998)"
    limit = "" if max_distance is None else ", by at most {max_distance:pixel}"
    return (
        f"Cells were grown from {{labels}} by propagation (Jones et al., 2005) through {{image}}, within {within}"
        f"{limit}, with a regularity of {{regularity}}."
    )


def _measure(image: object, features: Sequence[str] | str | None) -> str:
    text = "The size, position and shape of {labels} were measured" + ", and their intensity in {image}" * bool(image)
    if not (families := [features] if isinstance(features, str) else features):
        return text
    kinds = "every family that the images allow" if "all" in families else "{features}"
    text += f". Features of {kinds} were added, after CellProfiler (Stirling et al., 2021)."
    return text + "".join(_FAMILY_CITATIONS.get(each, "") for each in families)


def _normalize(method: str, by: object) -> str:
    centre, spread = "mean", "standard deviation"
    if method == "mad":
        centre, spread = "median", "median absolute deviation, scaled by 1.4826"
    return (
        f"Each measurement in {{table}} was normalised to the controls ({{controls}}){' of its {by}' * bool(by)}, by "
        f"subtracting their {centre} and dividing by their {spread}."
    )


def _filter_rows(
    min: object, max: object, values: object, exclude: object, numbers_to_remove: object, polygon: object
) -> str:
    given = {"at least {min}": min, "at most {max}": max, "among {values}": values, "not among {exclude}": exclude}
    given |= {"not among {numbers_to_remove}": numbers_to_remove, "within a gate drawn against {y_column}": polygon}
    conditions = " and ".join(text for text, value in given.items() if value is not None) or "anything"
    return f"Of {{table}}, the rows whose {{column_name}} was {conditions} were kept, which left {{rows}}."


def _guided_by(channel: int | str | None) -> str:
    """All channels are moved, so the one that was compared is not said of the images themselves."""
    return "" if channel is None else " in channel {channel}" + ", counted from 0," * isinstance(channel, int)


def _stitch(max_shift: object, channel: int | str | None) -> str:
    if max_shift == 0:
        return "{images} were placed at their nominal positions, and blended into a mosaic."
    return (
        f"{{images}} were aligned{_guided_by(channel)} by phase correlation of their overlaps "
        "(Kuglin and Hines, 1975), placed by a global "
        "least-squares fit after Preibisch et al., 2009, and blended into a mosaic."
    )


_TEXTS: dict[str, str | Callable[..., str]] = {
    "Files": lambda path, files, pattern, recursive, scenes: f"The input was {{rows:{'image' if scenes else 'file'}}}.",
    "ExtractChannel": "{image} were taken on their own.",
    "StackImages": "{images} were stacked.",
    "ReadImage": "{image} were read in.",
    "GaussianSmooth": "{image} were smoothed with a Gaussian filter (σ = {sigma:pixel}).",
    "MedianFilter": "{image} were smoothed with a median filter in a box with a radius of {radius:pixel}.",
    "SubtractBackground": "The background of {image} was removed with a white top-hat filter, using a disc with a "
    "radius of {radius:pixel}.",
    "Project": "{image} were projected along {axis}, taking the {method} of each pixel.",
    "EstimateIllumination": "A flat field was estimated as the smoothed lower quartile of {images}.",
    "CorrectIllumination": "{image} were corrected for uneven illumination, by dividing them by {flat_field}.",
    "RegisterFrames": lambda channel: (
        f"Drift in {{image}} was measured{_guided_by(channel)} by phase correlation (Kuglin and Hines, 1975), and "
        "corrected."
    ),
    "StitchTiles": _stitch,
    "TrainPixelClassifier": "A random forest (Breiman, 2001) was trained to classify pixels from strokes that were "
    "painted on {images}, using their intensity, gradient, curvature and variance at several scales, after "
    "ilastik (Berg et al., 2019).",
    "ClassifyPixels": "The probability of each class was predicted for each pixel of {image} with {model}.",
    "ImportOutlines": "Outlines that had been drawn on {image} were filled to give objects.",
    "Threshold": _threshold,
    "FillHoles": "Holes in {mask} were filled.",
    "LabelObjects": _label,
    "SplitTouching": "Touching objects in {mask} were separated by a watershed (Vincent and Soille, 1991) of the "
    "distance transform, with centres at least {min_distance:pixel} apart.",
    "DetectSpots": "Spots in {image} were detected as peaks of a difference of Gaussians (Marr and Hildreth, 1980) "
    "with σ = {sigma:pixel} that were higher than {threshold} and at least {min_distance:pixel} apart.",
    "SegmentBoundaries": "Cells were segmented from the boundaries in {boundaries}, by merging the fragments of a "
    "watershed with a multicut (Beier et al., 2017) at β = {beta}.",
    "ExpandLabels": "{labels} were expanded by {distance:pixel}, without overlap.",
    "GrowCells": _grow_cells,
    "SubtractObjects": "{inner} were cut out of {labels}.",
    "FilterObjects": _filter_objects,
    "MeasureObjects": _measure,
    "MeasureQuality": "The focus, saturation and noise of {image} were measured.",
    "AssignToParents": "{labels} were counted within {parents}, each in the one that held most of its pixels.",
    "CompareToTruth": "{labels} were matched one to one with {truth}, at an intersection over union of at least "
    "{iou_threshold}.",
    "TrackObjects": lambda divisions: (
        "{labels} were tracked by linear assignment (Jaqaman et al., 2008) with LapTrack (Fukai and Kawaguchi, 2023), "
        "in steps of at most {max_distance:pixel} and across gaps of at most {max_gap:frame}, "
        f"{'with' if divisions else 'without'} divisions."
    ),
    "SummarizeTracks": "The duration, speed and displacement of each track in {table} were calculated.",
    "Scribbles": lambda folder: "Examples of each class were painted by hand on {image}, in {strokes:stroke}.",
    "Regions": lambda folder: "Regions were drawn by hand on {image}, {count} in all.",
    "CorrectLabels": lambda folder: "{labels} were given {corrections:correction} by hand, as seen on {image}.",
    "SegmentCellpose": _CELLPOSE.replace("{version}", "3"),
    "SegmentCellposeSAM": _CELLPOSE.replace("{version}", "4"),
    "SegmentStarDist": "{image} were segmented with the model {model} of StarDist (Schmidt et al., 2018), after their "
    "intensities had been normalised.",
    "TrainObjectClassifier": lambda examples: (
        "A random forest (Breiman, 2001) was trained on objects of {table} that had been sorted into classes by hand, "
        "and was judged by cross-validation."
    ),
    "ClassifyObjects": "Each object of {table} was given its most probable class.",
    "Generate": "The values of {column_name} were {values}.",
    "FilterRows": _filter_rows,
    "Aggregate": lambda by: (
        f"The rows of {{table}} were counted and summarised ({{statistics}}) for each {'{by}' if by else 'image'}, "
        "which gave {rows:row}."
    ),
    "NormalizeToControls": _normalize,
    "ScoreAssay": "The separation of the positive ({positive}) and the negative ({negative}) controls in {table} was "
    "scored by Z′ (Zhang et al., 1999) and the strictly standardised mean difference (Zhang, 2007).",
    "FitDoseResponse": lambda by: (
        "Four-parameter logistic curves of {response} against {dose} were fitted to {table} by least squares"
        f"{', one for each {by}' * bool(by)}."
    ),
}
# They arrange, draw or save, and change no value.
_BOOKKEEPING = """
    Collect ColumnRegex Concat CrossJoin ExportTracks GroupRows InnerJoin JoinCompartments JoinOnColumn
    ListObjects ListTimes Montage PaintLabels PairChannels PlotDistributions PlotDoseResponse PlotLineages PlotPlate
    ExportOutlines ListOutlines ReadPlateMap ReadTable SaveOmeZarr SaveProfiles SaveTable SelectColumns
"""


def describe(tools: Iterable[Any]) -> None:
    texts = _TEXTS | dict.fromkeys(_BOOKKEEPING.split(), "")
    for each in tools:
        if isinstance(each, type) and issubclass(each, BaseTool) and each.__name__ in texts:
            each.methods_text, each.citations = texts[each.__name__], CITATIONS
