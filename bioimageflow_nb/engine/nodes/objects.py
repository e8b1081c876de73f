"""Know a table of objects, and whether the ids of two such tables mean the same objects.

An object's row is named after its image, time and label, so that tables pair by identity as all rows do. That is right
only for one segmentation. So a record notes which label images its ids are those of, and which label images each of
its own was made from. Such a step keeps the ids if its tool declares that with `IdsOf`, or else if the pixels show it.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import combinations, product, repeat
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.columns import Coded, fields_in, listed, stacked
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.types import Semantic
from bioimageflow_nb.graph.alignment import Lineage, Objects, Split, object_row, paired_by_label
from bioimageflow_nb.graph.errors import IndexAlignmentError
from bioimageflow_nb.graph.labels import Labels, are_distinct, as_labels, numbered

if TYPE_CHECKING:
    from bioimageflow_nb.engine.nodes.row_job import RowJob
    from bioimageflow_nb.sources import Source

_BY_HAND = "If equal ids do mean the same object, join the tables with JoinOnColumn and join_column='label'."


def object_rows(job: "RowJob", is_per_object: bool) -> tuple[Labels, dict[str, Any]] | None:
    """The labels of a table with a row for each `label`, and the `Objects.images` of it. None for any other table."""
    outputs = fields_of(job.tool.Outputs)
    if not _holds_integers(outputs.get("label")):
        return None
    inputs = _sources_of(outputs["label"], job)
    if not gives_lists(job, in_doubt=bool(inputs) and not is_per_object):
        return None
    label_at = list(outputs).index("label")
    time_at = list(outputs).index("time") if _holds_integers(outputs.get("time")) else None
    names, labels, times, images = [], [], [], {}
    for image, result, files in zip(job.rows.index, job.done, _files(job, inputs), strict=True):
        if result and result.outputs:
            label, *time = fields_in(result.outputs, [label_at] if time_at is None else [label_at, time_at])
            if isinstance(label, Coded) and None in label.values:
                return None
            names.append(image)
            labels.append(label)
            times += time
            images[image] = [bool(time) and listed(time[0], [0]) != [None], files]
    index = _object_labels(names, labels, times) if names else as_labels([])
    return None if index is None else (index, images)


def _object_labels(images: list[str], labels: list[Any], times: list[Any]) -> Labels | None:
    """From the columns of each image. None if an object is listed twice."""
    import numpy as np

    counts = [len(each.codes if isinstance(each, Coded) else each) for each in labels]
    label = stacked(labels)
    is_timed = not all(isinstance(each, Coded) and each.values == [None] for each in times)
    time = stacked(times) if is_timed else None
    if isinstance(label, Coded) or isinstance(time, Coded):  # Ids past 63 bits, or times for only some objects.
        owners = (image for image, count in zip(images, counts, strict=True) for _ in range(count))
        index = as_labels(list(map(object_row, owners, listed(label), repeat(None) if time is None else listed(time))))
        return index if are_distinct(index) else None
    index = numbered(images, counts, label - 1, time)
    rises = label[1:] > label[:-1]
    if time is not None:
        rises = np.where(time[1:] == time[:-1], rises, time[1:] > time[:-1])
    rises[np.cumsum(counts[:-1], dtype=int) - 1] = True
    return index if rises.all() or are_distinct(index) else None


def gives_lists(job: "RowJob", *, in_doubt: bool) -> bool:
    """Whether a tool returns a list for each row, by what it did or else by what it declares."""
    if any(result and len(result.outputs) > 1 for result in job.done):
        return True
    if (declared := getattr(job.tool, "_gives_rows", None)) is not None:
        return bool(declared)
    returned = inspect.signature(job.tool.process_row).return_annotation
    if job.is_batch or returned in (inspect.Signature.empty, Any, "Any"):
        return in_doubt
    return re.search(r"\b(list|List|tuple|Sequence|DataFrame)\b", str(returned)) is not None


def label_inputs(job: "RowJob") -> list[str]:
    """The inputs that hold label images, by their own annotation or by that of the column that they take."""
    names = []
    for name, field in fields_of(job.tool.Inputs).items():
        if field.image_spec and field.image_spec.semantics == {Semantic.LABEL}:
            names.append(name)
        elif field.is_path and (column := job.recipe.node.bindings.get(name)):
            spec = (column.node.get_output_schema() or {}).get(column.column, {}).get("image_spec")
            names += [name] if spec and spec["semantics"] == [Semantic.LABEL.value] else []
    return names


def made_from(job: "RowJob") -> dict[str, Any]:
    """One entry of `Objects.made_from`: for each image of a node that may hold labels, those whose ids it may have."""
    shorten = job.scope.storage.codec.shorten
    found: dict[str, Any] = {}
    siblings: list[int] = []  # A segmenter may give nuclei and their cells in one call.
    for at, field in enumerate(fields_of(job.tool.Outputs).values()):
        semantics = field.image_spec.semantics if field.image_spec else ()
        if not (field.is_path or field.is_shared) or (semantics and Semantic.LABEL not in semantics):
            continue
        is_declared = field._metadata(IdsOf) is not None
        if (inputs := _sources_of(field, job)) or siblings:
            for result, files in zip(job.done, _files(job, inputs), strict=True):
                for row in (row for row in (result.outputs if result else ()) if row[at]):
                    others = [shorten(row[each]) for each in siblings if row[each] and not is_declared]
                    found[shorten(row[at])] = [is_declared, files + others]
        siblings += [at] if semantics == {Semantic.LABEL} else []
    return found


def _holds_integers(field: Field | None) -> bool:
    names = [getattr(each, "__name__", "") for each in (field.types if field else ())]
    return len(names) == 1 and re.fullmatch(r"u?int\d*", names[0]) is not None


def _sources_of(output: Field, job: "RowJob") -> list[str]:
    """The inputs whose ids an output may carry."""
    if (declared := output._metadata(IdsOf)) is None:
        return label_inputs(job)
    if declared.input not in (inputs := fields_of(job.tool.Inputs)):
        raise TypeError(
            f"Output '{output.name}' of {type(job.tool).__name__} has the ids of '{declared.input}', which is no "
            f"input. {suggest(declared.input, inputs, 'inputs')}"
        )
    return [declared.input]


def _files(job: "RowJob", inputs: list[str]) -> list[list[str]]:
    shorten, columns = job.scope.storage.codec.shorten, [job.rows.values(name) for name in inputs]
    return [[shorten(str(each[row])) for each in columns if each[row] is not None] for row in range(len(job.done))]


def check_one_segmentation(node: str, lineages: Iterable[Lineage], expand: Callable[[str], str]) -> None:
    """This may read label images, so it is for rows that are about to be used, and not for a lookup.

    Raises:
        IndexAlignmentError: If two of the tables are of objects whose ids are not known to agree.
    """
    named = {f"input {number}": lineage for number, lineage in enumerate(lineages, 1)}
    for one, other in combinations(paired_by_label(node, named).values(), 2):
        for ours, theirs in zip(one.splits, other.splits, strict=False):
            if ours.node != theirs.node and (why := _disagreement(ours, theirs, expand)):
                raise IndexAlignmentError(
                    f"Node '{node}' cannot pair the objects of '{ours.node}' and '{theirs.node}': {why}"
                )


def _disagreement(ours: Split, theirs: Split, expand: Callable[[str], str]) -> str | None:
    if ours.objects is None or theirs.objects is None:
        return None
    one, other = ours.objects, theirs.objects

    def agree(first: str, second: str, keeps: Callable[[str, str], bool]) -> bool:
        return not _kin(first, one, keeps).isdisjoint(_kin(second, other, keeps))

    def is_shown(before: str, after: str) -> bool:
        return _keeps_ids(expand(before), expand(after))

    for image in (image for image in one.images if image in other.images):
        (is_timed, files), (is_other_timed, other_files) = one.images[image], other.images[image]
        if is_timed != is_other_timed:
            return f"in '{image}', only one of them has a `time`. Give each object of a series its time point, from 0."
        pairs = list(product(files, other_files))
        unknown = [pair for pair in pairs if not agree(*pair, lambda *_: False) and not agree(*pair, is_shown)]
        if pairs and not unknown:
            continue
        if len(unknown) < len(pairs):
            node = ours.node if len(files) > 1 else theirs.node
            return (
                f"'{node}' takes several label images, and does not say which of them its `label` is from. "
                "Declare it, as in `label: Annotated[int, IdsOf('cells')]`."
            )
        if any(agree(*pair, lambda *_: True) for pair in unknown):
            return (
                f"in '{image}', a step between their label images seems to number the objects anew, since they do not "
                "lie on or against those that had their ids. Have it keep the ids. If it does, declare that, as in "
                "`-> Annotated[Labels, IdsOf('nuclei')]`."
            )
        return (
            f"in '{image}' they come from different segmentations, so equal ids do not mean the same object. Make one "
            "label image from the other with a step that keeps the ids, such as ExpandLabels; count one kind in the "
            f"other with AssignToParents; or summarise each by image with Aggregate. {_BY_HAND}"
        )
    return None


def _kin(file: str, objects: Objects, keeps: Callable[[str, str], bool]) -> set[str]:
    """A label image, and all whose ids it has. `keeps(before, after)` judges a step that declares nothing."""
    found, pending = {file}, [file]
    while pending:
        after = pending.pop()
        for is_declared, files in (each[after] for each in objects.made_from if after in each):
            kept = [before for before in files if before not in found and (is_declared or keeps(before, after))]
            found.update(kept)
            pending += kept
    return found


@lru_cache(maxsize=2**16)  # A stored output never changes under its name.
def _keeps_ids(before: str, after: str) -> bool:
    from bioimageflow_nb.blocks.evaluation.kept_ids import keeps_ids
    from bioimageflow_nb.sources import open_source

    old, new = _frames(open_source(before)), _frames(open_source(after))
    return [each.shape for each in old] == [each.shape for each in new] and all(map(keeps_ids, old, new))


def _frames(source: "Source") -> Sequence["Source"]:
    """Each time point, without its axes of size 1."""
    from bioimageflow_nb.sources import RoiSource

    axes = source.axes or "?" * source.ndim
    places: list[Sequence[int | slice]] = [
        range(size) if axis == "T" or (size == 1 and number < source.ndim - 2) else [slice(None)]
        for number, (axis, size) in enumerate(zip(axes, source.shape, strict=True))
    ]
    return [RoiSource(source, roi, squeeze=True) for roi in product(*places)]
