import platformdirs
import pytest

from bioimageflow_nb import RunnerConfig, SlurmConfig
from bioimageflow_nb.execution.config import config_for, tmp_root_of


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    for kind in "site", "user":
        (tmp_path / kind).mkdir()
        monkeypatch.setattr(platformdirs, f"{kind}_config_path", lambda _, kind=kind: tmp_path / kind)


def test_an_argument_wins_over_the_users_file_which_wins_over_the_sites(tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "ada")
    site = f'partition = "short"\nmem = "2G"\nqos = "low"\ntmp_root = "{tmp_path.as_posix()}/$USER"'
    (tmp_path / "site" / "slurm.toml").write_text(site)
    (tmp_path / "user" / "slurm.toml").write_text('mem = "4G"\nqos = "high"', encoding="utf-8-sig")

    config = SlurmConfig(qos=None)

    assert (config.partition, config.mem, config.qos) == ("short", "4G", None)
    assert tmp_root_of(config_for("slurm", None)) == tmp_path / "ada"


@pytest.mark.parametrize(("text", "message"), [('memory = "2G"', "sets 'memory'"), ("mem = 2G", "not valid TOML")])
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "site" / "slurm.toml").write_text(text)

    with pytest.raises(ValueError, match=f"slurm.toml.* {message}"):
        SlurmConfig()


@pytest.mark.parametrize(
    "setting",
    [
        {"mem": "lots"},
        {"mem": 8},
        {"time": "2h"},
        {"tasks_per_worker": 0},
        {"cpus_per_task": 1.5},
        {"poll_interval": 0},
        {"latency_wait": float("nan")},
        {"sbatch_options": "--nice"},
        {"max_array_size": 0},
    ],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        SlurmConfig(**setting)


def test_a_variable_that_is_not_set_makes_no_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.delenv("SCRATCH", raising=False)

    with pytest.raises(ValueError, match=r"\$SCRATCH is not set"):
        tmp_root_of(RunnerConfig(tmp_root=tmp_path / "$SCRATCH" / "runs"))
    assert not (tmp_path / "$SCRATCH").exists()


def test_slurm_needs_its_own_config_and_a_shared_folder():
    with pytest.raises(TypeError, match="must be a SlurmConfig"):
        config_for("slurm", RunnerConfig(tmp_root="runs"))
    with pytest.raises(ValueError, match="tmp_root"):
        config_for("slurm", None)


@pytest.mark.parametrize(
    ("time", "minutes"), [("10", 20), ("1:30", 3), ("2:00:30", 241), ("1-2", 3120), ("1-0:30", 2940), ("0-0:0:30", 1)]
)
def test_a_retry_raises_what_ran_out(time, minutes):
    config = SlurmConfig(mem="3G", time=time)

    assert config.for_retry({"TIMEOUT"}) == SlurmConfig(mem="3G", time=str(minutes))
    assert config.for_retry({"OUT_OF_MEMORY", "FAILED"}) == SlurmConfig(mem="6G", time=time)
