"""Link points from frame to frame with laptrack, in pieces of a bounded size, and number the tracks.

laptrack compares every pair of points, and holds a graph of all that it is given. So it is given a few frames of one
neighbourhood at a time, with a margin, and answers only for the points inside the margin.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array

POINTS_AT_ONCE = 1500  # In one frame.
MOST_POINTS = 10_000
_MARGIN = 4  # Times the longest link. Rivals for a point have rivals of their own, which seldom matter from further.


@dataclass(frozen=True)
class Linker:
    """The LAP tracker of Jaqaman et al. (2008), as in TrackMate. `max_gap` is how many frames an object may miss."""

    max_distance: float
    max_gap: int
    divisions: bool

    @property
    def reach(self) -> int:
        """How many frames a link may span."""
        return self.max_gap + 1

    @cached_property
    def _tracker(self) -> Any:
        try:
            from laptrack import LapTrack
        except ImportError:
            raise ImportError("TrackObjects needs laptrack: pip install 'bioimageflow-nb[tracking]'.") from None
        cutoff = self.max_distance**2
        # The costs of no link, at which any link within the cutoff is better. By default they are taken from the
        # links in sight, which refuses the longest tenth of divisions and makes each link depend on its piece.
        unlinked: dict[str, Any] = dict.fromkeys(("track_start", "track_end"), 0.525)
        unlinked |= dict.fromkeys(("segment_start", "segment_end", "no_splitting", "no_merging"), 1.05)
        return LapTrack(
            cutoff=cutoff,
            gap_closing_cutoff=cutoff if self.max_gap else False,
            gap_closing_max_frame_count=self.reach,
            splitting_cutoff=cutoff if self.divisions else False,
            **{f"{name}_cost": factor * cutoff for name, factor in unlinked.items()},
        )

    def link(self, times: Array, points: Array) -> Array:
        """For each point, the position of the one that it comes from, or -1. `times` must ascend."""
        sources = np.full(len(times), -1)
        for seen, own in self._neighbourhoods(times, points, np.arange(len(times)), np.ones(len(times), bool)):
            found = self._link_at_once(times[seen], points[seen])
            sources[seen[own]] = np.where(found < 0, -1, seen[found])[own]
        return sources

    def settle(self, times: Array, points: Array, sources: Array) -> Array:
        """The links of a whole movie, without the divisions that are none.

        A daughter that is never seen again was debris, or a cell that one frame cut in two. Neighbouring pieces may
        also have given one point too many successors, of which the nearest stay.
        """
        linked = np.flatnonzero(sources >= 0)
        vanishes = (np.bincount(sources[linked], minlength=len(sources)) == 0) & (times < times.max(initial=0))
        lengths = np.linalg.norm(points[linked] - points[sources[linked]], axis=1)
        linked = linked[np.lexsort((lengths, vanishes[linked], sources[linked]))]
        ranks = np.arange(len(linked)) - np.searchsorted(sources[linked], sources[linked])
        settled = sources.copy()
        settled[linked[ranks > (self.divisions & ~vanishes[linked])]] = -1
        return settled

    def _neighbourhoods(self, times: Array, points: Array, seen: Array, own: Array) -> Iterator[tuple[Array, Array]]:
        """The positions of the points in each piece, and which of those it answers for."""
        if not own.any():
            return
        crowd = np.bincount(times[seen] - times[seen[0]]).max()
        if crowd > POINTS_AT_ONCE:
            along = points[seen, np.ptp(points[seen[own]], axis=0).argmax()]
            along, margin = along - np.median(along[own]), _MARGIN * self.max_distance
            halves = (along < margin, along < 0), (along >= -margin, along >= 0)
            if all(near.mean() < 0.85 for near, _ in halves):
                for near, side in halves:
                    yield from self._neighbourhoods(times, points, seen[near], (own & side)[near])
                return
        if crowd > MOST_POINTS:
            raise ValueError(
                f"{crowd:,} objects of one frame lie within a few times max_distance ({self.max_distance:g} pixels) of "
                f"one another, and at most {MOST_POINTS:,} can compete for links. Lower max_distance."
            )
        yield seen, own

    def _link_at_once(self, times: Array, points: Array) -> Array:
        tracker, sources = self._tracker, np.full(len(times), -1)
        starts = np.searchsorted(times, np.arange(times[0], times[-1] + 1))
        if len(starts) > 1:
            for (before, source), (after, target) in tracker.predict(np.split(points, starts[1:])).edges:
                sources[starts[after] + target] = starts[before] + source
        return sources


def number_tracks(times: Array, sources: Array) -> dict[str, Array]:
    """`track`, `parent_track` and `lineage` of each point. A track ends where it divides, and tracks count from 1.

    >>> number_tracks(np.array([0, 1, 2, 2]), np.array([-1, 0, 1, 1]))
    {'track': array([1, 1, 2, 3]), 'parent_track': array([0, 0, 1, 1]), 'lineage': array([1, 1, 1, 1])}
    """
    is_linked = sources >= 0
    goes_on = is_linked & (np.bincount(sources[is_linked], minlength=len(sources))[sources] == 1)
    track, parent, lineage = np.cumsum(~goes_on), np.zeros_like(sources), np.cumsum(~goes_on)
    linked = np.flatnonzero(is_linked)
    for frame in np.split(linked, np.flatnonzero(np.diff(times[linked])) + 1):
        before, same = sources[frame], goes_on[frame]
        parent[frame] = np.where(same, parent[before], track[before])
        track[frame] = np.where(same, track[before], track[frame])
        lineage[frame] = lineage[before]
    return {"track": track, "parent_track": parent, "lineage": lineage}
