"""Movies of labels with known links."""

import numpy as np

# A mother 7 divides after frame 1. A cell on the right misses frame 2. Ids mean nothing from frame to frame.
FAMILY = [
    {7: (10, 10), 2: (10, 40)},
    {3: (13, 14), 9: (10, 42)},
    {4: (10, 14), 5: (19, 14)},
    {6: (7, 18), 8: (19, 14), 11: (10, 46)},
]


def drawn(frames, shape=(30, 60), dtype="uint16"):
    """Each object is a box of 3 pixels to a side, around its place."""
    labels = np.zeros((len(frames), *shape), dtype)
    for frame, objects in zip(labels, frames, strict=True):
        for label, place in objects.items():
            frame[tuple(slice(at - 1, at + 2) for at in place)] = label
    return labels


def links_of(table, name="label"):
    """The pairs of (time, name) that a table of tracks joins."""
    links, last = set(), {}
    for time, own, track, parent in table.sort_values("time")[["time", name, "track", "parent_track"]].to_numpy(int):
        if before := last.get(track) or last.get(parent):
            links.add((before, (time, own)))
        last[track] = time, own
    return links
