"""The family "shape"."""

import itertools
from functools import lru_cache

import numpy as np

from bioimageflow_nb.tools.measuring.features import hulls, zernike
from bioimageflow_nb.tools.measuring.features.objects import Columns, Floats, Integers, Objects, around, faces, ratio

# The length of outline at a pixel, by how many of the outline's pixels lie beside it and how many at its corners.
_OUTLINE = np.zeros((5, 5))
_OUTLINE[2:4, :3] = 1
_OUTLINE[0, 2] = _OUTLINE[1, 3] = np.sqrt(2)
_OUTLINE[1, 1:3] = (1 + np.sqrt(2)) / 2


def shape(objects: Objects, pixel: float) -> Columns:
    """`pixel` is the length of a pixel along X."""
    cell, covariances = objects.steps.prod() * pixel**objects.ndim, _covariances(objects)
    area = objects.sizes * cell
    own, convex = _flat(objects, area, covariances, pixel) if objects.ndim == 2 else _solid(objects, area, pixel)
    variances = np.linalg.eigvalsh(covariances).clip(min=0)
    depths = objects.sorted(objects.depth)
    middle = depths[objects.starts + (objects.sizes - 1) // 2] + depths[objects.starts + objects.sizes // 2]
    return {
        "convex_area": convex * cell,
        "solidity": objects.sizes / convex,
        "extent": objects.sizes / objects.box_shapes.prod(axis=0),
        "eccentricity": np.sqrt(np.nan_to_num(1 - ratio(variances[:, 0], variances[:, -1]))),
        "euler_number": _euler_numbers(objects),
        "mean_radius": objects.mean(objects.depth) * pixel,
        "median_radius": middle / 2 * pixel,
        "max_radius": objects.max(objects.depth) * pixel,
    } | own


def _flat(objects: Objects, area: Floats, covariances: Floats, pixel: float) -> tuple[Columns, Floats]:
    perimeter, polygons = _perimeters(objects) * pixel, hulls.Polygons(objects)
    narrowest, widest = polygons.feret_diameters()
    (yy, xy), (_, xx) = covariances.transpose(1, 2, 0)
    discs = zernike.Discs(objects, polygons)
    share = ratio(objects.steps.prod(), np.pi * discs.radii**2)  # That of one pixel in its object's disc
    columns = {
        "perimeter": perimeter,
        "form_factor": ratio(4 * np.pi * area, perimeter**2),
        "compactness": perimeter**2 / (4 * np.pi * area),
        "equivalent_diameter": np.sqrt(4 * area / np.pi),
        "min_feret_diameter": narrowest * pixel,
        "max_feret_diameter": widest * pixel,
        "orientation": np.degrees(np.arctan2(2 * xy, yy - xx) / 2),
        **{name: moment * share for name, moment in discs.moments(np.ones(len(objects.owner))).items()},
    }
    return columns, hulls.convex_areas(objects)


def _solid(objects: Objects, volume: Floats, pixel: float) -> tuple[Columns, Floats]:
    exits = np.array([objects.sizes - objects.sum(objects.continues(offset)) for offset in around(3)[:13]])
    surface = (_crofton_weights(tuple(objects.steps))[:, None] * exits).sum(axis=0) * pixel**2
    diameter = np.cbrt(6 * volume / np.pi)
    convex, widest = hulls.solid_hulls(objects)
    columns = {
        "surface_area": surface,
        "sphericity": np.pi * diameter**2 / surface,
        "equivalent_diameter": diameter,
        "max_feret_diameter": widest * pixel,
    }
    return columns, convex


def _covariances(objects: Objects) -> Floats:
    """From sums of whole numbers, so that a symmetric object's are exactly 0, and its orientation is no accident."""
    indices = objects.indices.astype(float)
    first, second = objects.sum(indices), objects.sum(indices[:, None] * indices)
    covariances = (second * objects.sizes - first[:, None] * first) / objects.sizes**2
    return covariances.transpose(2, 0, 1) * np.outer(objects.steps, objects.steps)


def _perimeters(objects: Objects) -> Floats:
    """The length of a line through the outermost pixels, with the weights of Benkrid and Crookes."""
    is_rim = objects.at_rim(faces(2))
    rim = np.flatnonzero(is_rim)
    links, true_length = np.zeros((2, len(is_rim)), np.int8), np.zeros(len(is_rim))
    for offset in around(2):
        here, there = objects.pairs(offset, rim)
        linked = here[is_rim[there]]
        links[int(all(offset)), linked] += 1
        true_length[linked] += np.hypot(*offset * objects.steps)
    sides, corners = links[:, rim]
    stretch = np.nan_to_num(ratio(true_length[rim], sides + np.sqrt(2) * corners))  # 1 where pixels are square
    return np.bincount(objects.owner[rim], _OUTLINE[sides, corners] * stretch).astype(float)


@lru_cache(maxsize=16)
def _crofton_weights(steps: tuple[float, ...]) -> Floats:
    """The surface for which one exit of a line from an object stands, for each direction of `around`.

    By Crofton's formula, a surface is four times the mean of its shadows. Each direction counts by its share of the
    sphere, and each line covers the voxel's volume over the length of its step.
    """
    from scipy.spatial import SphericalVoronoi

    directions = np.array(around(3)) * steps
    lengths = np.linalg.norm(directions, axis=1)
    shares = SphericalVoronoi(directions / lengths[:, None], threshold=1e-12).calculate_areas() / (2 * np.pi)
    return (4 * shares * np.prod(steps) / lengths)[:13]


def _euler_numbers(objects: Objects) -> Integers:
    """Corners less edges plus faces less cubes. Each counts at the first pixel in scan order that it belongs to."""
    origin = (0,) * objects.ndim
    total = np.zeros(len(objects), np.int64)
    for part in itertools.product((-1, 0, 1), repeat=objects.ndim):
        earlier = [offset for offset in itertools.product(*({0, step} for step in part)) if offset < origin]
        taken = objects.sum(np.logical_or.reduce([objects.continues(each) for each in earlier])) if earlier else 0
        total += (-1) ** part.count(0) * (objects.sizes - taken)
    return total
