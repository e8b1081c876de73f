"""The reasons are spelled as in Slurm's table of them, or as the sentences that its controller puts in their place."""

import pytest

from bioimageflow_nb.execution.tasks.slurm import commands
from bioimageflow_nb.execution.tasks.slurm.reasons import Waiting, remedy_for

NEVER = [
    *[
        "QOSMinCpuNotSatisfied",
        "QOSMinGRES",
        "QOSMinMemory",
        "QOSMaxCpuPerNode",
        "AssocMaxMemPerNode",
        "QOSMaxGRESPerJob",
    ],
    *["QOSMaxWallDurationPerJobLimit", "AssocMaxCpuMinutesPerJobLimit", "QOSNotAllowed", "AccountNotAllowed"],
    *["JobHoldMaxRequeue", "InvalidQOS", "InvalidAccount", "BadConstraints", "PartitionConfig", "PartitionTimeLimit"],
    *["MaxMemPerLimit", "DependencyNeverSatisfied", "ReservationDeleted", "QOSMaxGRESPerJob"],
    "launch failed requeued held",
    "launch failure limit exceeded requeued held",
    "user_env_retrieval_failed_requeued_held",
    "Job's QOS not permitted to use this partition (main allows long not normal)",
    "uid 1000 not in group permitted to use this partition (main). groups allowed: staff",
    "Reservation course was deleted",
]
PASSING = [
    *[
        "None",
        "Priority",
        "Resources",
        "Dependency",
        "JobArrayTaskLimit",
        "BeginTime",
        "Reservation",
        "PartitionDown",
        "JobHeldUser",
    ],
    *["JobHeldAdmin", "QOSGrpCpuLimit", "AssocGrpBillingMinutes", "MaxCpuPerAccount", "Constraints", "Licenses"],
    "ReqNodeNotAvail, Reserved for maintenance",
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
]


def gives_up(reason, partitions="main", nodes=1):
    return remedy_for(Waiting(reason, partitions, nodes), []) is not None


def test_only_a_reason_that_cannot_pass_ends_the_wait():
    assert list(filter(gives_up, NEVER + PASSING)) == NEVER


def test_another_partition_may_still_take_the_job():
    assert not gives_up("PartitionTimeLimit", "short,long")
    assert gives_up("InvalidAccount", "short,long")


@pytest.mark.parametrize(
    ("sinfo", "nodes", "expected"),
    [
        ("1-infinite|drain|1", 1, False),
        ("1-4|idle|1\n1-4|down*|1", 2, False),
        ("1-infinite|idle|2", 1, True),
        ("2-8|idle|7\n2-8|drain|1", 1, True),
        ("1|drain|4", 2, True),
        ("1-infinite|drain|2", 3, True),
    ],
)
def test_a_partitions_node_limit_passes_only_if_nodes_may_come_back(monkeypatch, sinfo, nodes, expected):
    monkeypatch.setattr(commands, "run", lambda *command: sinfo)

    assert gives_up("PartitionNodeLimit", nodes=nodes) == expected


@pytest.mark.parametrize(("running", "expected"), [("", True), ("7\n", True), ("7\n8\n", False)])
def test_a_limit_on_all_of_a_users_jobs_passes_only_if_another_can_end(monkeypatch, running, expected):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(commands, "run", lambda *command: running)

    assert gives_up("QOSMaxCpuPerUserLimit") == expected
