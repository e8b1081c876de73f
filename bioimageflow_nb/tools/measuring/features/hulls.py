"""Convex hulls, and what follows from them: convex areas, Feret diameters and enclosing circles."""

import itertools

import numpy as np

from bioimageflow_nb.tools.measuring.features.objects import (
    Floats,
    Integers,
    Objects,
    faces,
    first_highest,
    ratio,
    starts_of,
)

_SLACK = 1e-9  # A pixel on a hull's boundary is inside it, however the arithmetic rounds.


class Polygons:
    """The convex hull of the centres of each flat object's pixels. `corners` has their Y and X, going round each."""

    def __init__(self, objects: Objects) -> None:
        owner, y, left, right = _rows(objects)
        down, up = _convex_side(owner, y, left), _convex_side(owner, y, -right)[::-1]
        owners = np.concatenate([owner[down], owner[up]])
        order = np.argsort(owners, kind="stable")
        corners = np.concatenate([[y[down], left[down]], [y[up], right[up]]], axis=1)
        self.corners = corners[:, order] * objects.steps[:, None]
        self.owner = owners[order]
        self.starts, self.sizes = starts_of(self.owner), np.bincount(self.owner)

    def feret_diameters(self) -> tuple[Floats, Floats]:
        """The least and the greatest width. The least lies across one of the sides."""
        own, first, count = np.arange(len(self.owner)), self.starts[self.owner], self.sizes[self.owner]
        side = self.corners[:, first + (own - first + 1) % count] - self.corners
        begins = np.cumsum(count) - count  # Each corner is paired with all of its polygon.
        other = np.arange(count.sum()) + np.repeat(first - begins, count)
        dy, dx = self.corners[:, other] - np.repeat(self.corners, count, axis=1)
        across = np.abs(dy * np.repeat(side[1], count) - dx * np.repeat(side[0], count))
        widths = ratio(np.maximum.reduceat(across, begins), np.hypot(*side))
        longest = np.maximum.reduceat(dy * dy + dx * dx, begins[self.starts])
        return np.nan_to_num(np.fmin.reduceat(widths, self.starts)), np.sqrt(longest)

    def enclosing_circles(self) -> tuple[Floats, Floats]:
        """The centre, as X + iY, and the radius of the smallest circle around each.

        Three corners hold a circle, and the farthest outside it takes the place of one, after Elzinga and Hearn.
        """
        points = self.corners[1] + 1j * self.corners[0]
        held = np.tile(points[self.starts], (3, 1))
        centres, radii = held[0].copy(), np.zeros(len(self.starts))
        while True:
            farthest = points[first_highest(np.abs(points - centres[self.owner]), self.starts)]
            growing = np.flatnonzero(np.abs(farthest - centres) > radii * (1 + _SLACK))
            if not len(growing):
                return centres, radii
            new, old = farthest[growing], held[:, growing]
            a, b = old[[0, 1, 2, 0, 0, 1]] - new, old[[0, 1, 2, 1, 2, 2]] - new
            through_three = 1j * (abs(b) ** 2 * a - abs(a) ** 2 * b) * ratio(0.5, (a.conj() * b).imag)
            candidates = new + np.concatenate([a[:3] / 2, through_three[3:]])
            reach = np.abs(candidates[:, None] - np.vstack([old, new])).max(axis=1)
            best = np.nanargmin(reach, axis=0), np.arange(len(growing))
            held[:, growing] = new, new + a[best], new + b[best]
            centres[growing], radii[growing] = candidates[best], reach[best]


def convex_areas(objects: Objects) -> Floats:
    """How many pixels have their centre in the hull of the middles of the sides of each flat object's pixels."""
    owner, y, left, right = _rows(objects)
    heights = objects.box_shapes[0]
    top = np.cumsum(heights + 1) - heights - 1  # The objects lie one under another, with a free row between them.
    every_row = np.arange(heights.sum()) + np.repeat(np.arange(len(objects)), heights)
    # In half pixels, a row's end has three points: its own, and those above and below it.
    half_rows = (2 * (y + top[owner])[:, None] + (-1, 0, 1)).reshape(-1)
    starts = starts_of(half_rows)
    half_rows, owners = half_rows[starts], np.repeat(owner, 3)[starts]
    widths = np.ones(len(every_row))
    for ends in (left, -right):
        x = np.minimum.reduceat((2 * ends[:, None] - (0, 1, 0)).reshape(-1), starts)
        corners = _convex_side(owners, half_rows, x)
        widths -= np.ceil(np.interp(2 * every_row, half_rows[corners], x[corners]) / 2 - _SLACK)
    return np.add.reduceat(widths, np.cumsum(heights) - heights)


def solid_hulls(objects: Objects) -> tuple[Floats, Floats]:
    """As `convex_areas`, for volumes, and their greatest Feret diameters."""
    from scipy.spatial import ConvexHull, distance

    # A voxel between two others of its object is no corner.
    is_end = np.logical_and.reduce([objects.at_rim([face, tuple(-step for step in face)]) for face in faces(3)[:3]])
    ends = np.flatnonzero(is_end)
    to_faces, volumes, diameters = np.array(faces(3)) / 2, [], []
    for voxels in np.split(objects.indices.T[ends], starts_of(objects.owner[ends])[1:]):
        hull = ConvexHull((voxels[:, None] + to_faces).reshape(-1, 3))
        volumes.append(_voxels_within(hull.equations, voxels.max(axis=0) + 1))
        corners = voxels[np.unique(hull.vertices // len(to_faces))]
        diameters.append(distance.pdist(corners * objects.steps).max(initial=0))
    return np.array(volumes), np.array(diameters)


def _voxels_within(planes: Floats, shape: Integers) -> float:
    """Each plane bounds each row of the box from the left or from the right, or else allows all of it or none."""
    along_z, along_y, along_x, offset = planes.T[:, :, None]
    left, right = along_x[:, 0] < -_SLACK, along_x[:, 0] > _SLACK
    count = 0.0
    for first, last in itertools.pairwise([*range(0, shape[0], 8), shape[0]]):  # Slabs bound the memory.
        z, y = np.mgrid[first:last, : shape[1]].reshape(2, -1)
        room = _SLACK - offset - along_z * z - along_y * y
        lengths = np.floor((room[right] / along_x[right]).min(0)) - np.ceil((room[left] / along_x[left]).max(0)) + 1
        count += lengths.clip(min=0)[(room[~left & ~right] >= 0).all(axis=0)].sum()
    return count


def _rows(objects: Objects) -> tuple[Integers, Integers, Integers, Integers]:
    """The owner, the Y, and the first and the last X of each row of each flat object."""
    y, x = objects.indices
    first = starts_of(objects.owner * objects.box_shapes[0].max() + y)
    return objects.owner[first], y[first], x[first], x[np.append(first[1:], len(x)) - 1]


def _convex_side(owner: Integers, y: Integers, x: Integers) -> Integers:
    """Of points in the order of owner and Y, the corners of the left side of each owner's hull."""
    kept = np.arange(len(y))
    while True:
        dy, dx, owners = np.diff(y[kept]), np.diff(x[kept]), owner[kept]
        is_dent = (owners[:-2] == owners[2:]) & (dx[:-1] * dy[1:] >= dx[1:] * dy[:-1])
        if not is_dent.any():
            return kept
        kept = np.delete(kept, np.flatnonzero(is_dent) + 1)
