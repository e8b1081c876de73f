"""Tell the reasons for a wait that will pass from those that never do. In doubt, a job goes on waiting.

For some, `squeue` prints a sentence in place of the code. A hold that a person has put on a job is theirs to lift,
and a group's used-up minutes come back as its usage decays.
"""

import contextlib
import getpass
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from bioimageflow_nb.execution.tasks.backend import Unreachable
from bioimageflow_nb.execution.tasks.slurm import commands

_LESS = "Ask for less, or for another partition or qos."
_OF_THE_JOB = {
    r"(Assoc|QOS)Max\w*Per(Job|Node)|BadConstraints|DeadLine": _LESS,
    r"QOSMin": "The qos has a minimum, such as one GPU. Ask for that much, or for another partition or qos.",
    r"Invalid(Account|QOS)": "Set another account or qos.",
    r"Reservation(Deleted|Invalid)|Reservation.\S+.was.deleted": "Leave out the reservation, or name another.",
    r"DependencyNeverSatisfied": "A job that it depends on has failed. Run it again.",
    r"JobHoldMaxRequeue|.*requeued.(held|in.held|in.special)|BurstBufferOperation": (
        "Slurm has put it on hold after it failed to start or was requeued. "
        "Run it again, and tell the cluster's staff if this repeats."
    ),
}
_OF_A_PARTITION = {
    r"Partition(Config|TimeLimit)|MaxMemPerLimit": _LESS,
    r"(QOS|Account)NotAllowed|.*(not.permitted|not.in.group.permitted).to.use.this.partition": (
        "This partition is closed to you, or to this account or qos. Set another."
    ),
}
_OF_ALL_OWN_JOBS = re.compile(r"QOSMax\w*PerUser|Max\w*RunMinsPerUser|AssocMaxJobsLimit")
_IN_SERVICE = ("idle", "mix", "alloc", "comp", "plnd")


class Waiting(NamedTuple):
    reason: str
    partitions: str
    nodes: int


def remedy_for(job: Waiting, cluster: Sequence[str]) -> str | None:
    """What to do about a job that will never start. None for one that still may."""
    # Of several partitions, the reason tells only of the one that was tried last.
    has_one_partition = "," not in job.partitions
    for pattern, remedy in (_OF_THE_JOB | _OF_A_PARTITION if has_one_partition else _OF_THE_JOB).items():
        if re.match(pattern, job.reason):
            return remedy
    with contextlib.suppress(Unreachable):
        if job.reason == "PartitionNodeLimit" and has_one_partition and not _awaits_nodes(job, cluster):
            return _LESS
        if _OF_ALL_OWN_JOBS.match(job.reason) and has_no_other_jobs(cluster, "--states=RUNNING,COMPLETING,SUSPENDED"):
            return f"It passes the limit on all your jobs, with no other running but perhaps this notebook. {_LESS}"
    return None


def has_no_other_jobs(cluster: Sequence[str], *options: str) -> bool:
    """The job that this notebook may be will not end before it."""
    listing = commands.run("squeue", *cluster, "-h", "-a", f"--user={getpass.getuser()}", "-o", "%A", *options)
    return set(re.findall(r"^\d+$", listing, re.MULTILINE)) <= {os.environ.get("SLURM_JOB_ID")}


def _awaits_nodes(job: Waiting, cluster: Sequence[str]) -> bool:
    """Whether the partition takes jobs of this many nodes, and some of its nodes are down or drained."""
    listing = commands.run("sinfo", *cluster, "-h", f"--partition={job.partitions}", "-o", "%s|%t|%D")
    rows = re.findall(r"^(\d+)(?:-(\w+))?\|(\S+)\|(\d+)$", listing, re.MULTILINE)
    if not rows:
        return True
    least, most = rows[0][0], rows[0][1] or rows[0][0]
    nodes = sum(int(count) for *_, count in rows)
    fits = int(least) <= job.nodes <= (min(int(most), nodes) if most.isdigit() else nodes)
    return fits and any(state not in _IN_SERVICE for _, _, state, _ in rows)
