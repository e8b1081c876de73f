"""How many times less CPU time than each peer we mean to take."""

from dataclasses import dataclass

from meters import OURS

NEAR_FLOOR = 1.3  # Within this of only decoding and encoding, there is little left to gain.
TARGETS = {
    "max": {"bioimage-py": 1},
    "mean_and_std": {"bioimage-py": 1.5},
    "gaussian": {"bioimage-py": 2, "dask-image": 2},
    "label": {"bioimage-py": 2.5, "dask-image": 2.5},
    "measure": {"bioimage-py": 8, "whole array": 8},
    "variation_of_information": {"bioimage-py": 5},
    "pipeline": {"bioimage-py": 6, "whole array": 2},
    "matching": {"bioimage-py": 25},
    "watershed": {"bioimage-py": 1},
    "cold": {"bioimageflow": 30},
    "cached": {"bioimageflow": 15},
    "plan()": {"bioimageflow": 25},
    "one more file": {"bioimageflow": 75},
    "main job": {"plain loop": 1},
    "import": {"pandas": 1 / 1.3},
}


@dataclass(frozen=True)
class Verdict:
    data: str
    work: str
    against: str
    ratio: float
    target: float
    over_floor: float | None

    @property
    def reaches_ratio(self):
        return self.ratio >= self.target

    @property
    def reaches_floor(self):
        return self.over_floor is not None and self.over_floor <= NEAR_FLOOR


def verdicts(results):
    cpu = {(result.data, result.work, result.contender): result.cpu for result in results}
    for (data, work, contender), ours in cpu.items():
        if contender == OURS:
            floor = cpu.get((data, work, "floor"))
            for against, target in TARGETS[work].items():
                yield Verdict(data, work, against, cpu[data, work, against] / ours, target, floor and ours / floor)
