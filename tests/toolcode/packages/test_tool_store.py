import subprocess
from pathlib import Path

import pytest

from bioimageflow_nb import PackageInstallError, load_versioned_package
from bioimageflow_nb.toolcode.packages.pins import Pin
from bioimageflow_nb.toolcode.packages.tool_store import install_package, store_folder


def folders_in(folder):
    return sorted(each.name for each in folder.iterdir() if each.is_dir())


def test_where_the_store_is(tmp_path, store, monkeypatch):
    monkeypatch.setenv("BIOIMAGEFLOW_HOME", str(tmp_path))
    assert store_folder(tmp_path / "given") == tmp_path / "given"
    assert store_folder(None) == store
    monkeypatch.delenv("BIOIMAGEFLOW_TOOL_STORE")
    assert store_folder(None) == tmp_path / "tool_packages"
    monkeypatch.delenv("BIOIMAGEFLOW_HOME")
    assert store_folder(None) == (Path.home() / ".bioimageflow/tool_packages").resolve()


def test_a_package_brings_its_dependencies_but_not_what_the_kernel_provides(publish, wheel, store):
    wheel("numpy", "2.99", {"numpy/__init__.py": ""})
    wheel("lab_helper", "1.0", {"lab_helper.py": ""}, requires=["pandas", "numpy"])
    ours = ["bioimageflow>=0.1", "bioimageflow-core==0.1.7", "bioimageflow-common-tools", "bioimageflow-nb"]
    publish("1.0.0", requires=[*ours, "numpy", "lab-helper"])

    folder = install_package("Lab-Tools", "1.0.0")

    assert folder == store / "lab_tools/1.0.0"
    assert folders_in(folder) == ["lab_helper-1.0.dist-info", "lab_tools", "lab_tools-1.0.0.dist-info"]


def test_two_spellings_of_a_version_are_one_installation(publish, store):
    publish("3.0.0")

    assert install_package("lab_tools", "3.0") == install_package("lab_tools", "3") == store / "lab_tools/3.0.0"
    assert load_versioned_package("lab_tools", "3.0") is load_versioned_package("lab-tools", "3.0.0")


def test_different_versions_have_different_module_names():
    versions = ["1.0.1", "1.0+1", "1!0.1", "1.0rc1", "1.0.post1"]
    names = {Pin.of("lab_tools", version).scoped_name for version in versions}

    assert len(names) == len(versions)
    assert all(name.isidentifier() for name in names)


def test_a_failure_gives_the_reason_and_a_later_try_starts_clean(publish, wheel, store):
    publish("1.0.0", requires=["lab-helper==7"])

    with pytest.raises(PackageInstallError, match=r"(?s)lab_tools==1.0.0 could not be installed.*lab-helper"):
        install_package("lab_tools", "1.0.0")

    assert folders_in(store) == []
    wheel("lab_helper", "7", {"lab_helper.py": ""})
    assert (install_package("lab_tools", "1.0.0") / "lab_helper.py").exists()


def test_an_interrupt_leaves_nothing(publish, store, monkeypatch):
    publish("1.0.0")
    run = subprocess.run

    def interrupted(*arguments, **options):
        run(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        install_package("lab_tools", "1.0.0")

    assert folders_in(store) == []


def test_what_a_dead_process_left_is_not_loaded_and_is_swept(publish, store, start_python):
    publish("1.0.0")
    with start_python("""
        import os, platform, subprocess
        from bioimageflow_nb.toolcode.packages.tool_store import install_package
        platform.uname()  # Under Wine, its first call starts a program.
        run = subprocess.run
        subprocess.run = lambda *arguments, **options: (run(*arguments, **options), os._exit(9))
        install_package("lab_tools", "1.0.0")
    """) as process:
        assert process.wait() == 9

    assert list(store.rglob("scaling.py"))
    with pytest.raises(FileNotFoundError):
        load_versioned_package("lab_tools", "1.0.0")
    install_package("lab_tools", "1.0.0")
    assert folders_in(store) == ["lab_tools"]


def test_of_two_processes_that_ask_at_once_one_installs(publish, start_python):
    publish("1.0.0", factor=5)
    code = """
        import glob, os, platform, subprocess, time
        from bioimageflow_nb.toolcode.packages.tool_store import install_package
        from bioimageflow_nb.toolcode.packages.loading import load_versioned_package
        platform.uname()  # Under Wine, its first call starts a program.
        run = subprocess.run
        subprocess.run = lambda *a, **k: (print("installs"), time.sleep(0.3), run(*a, **k))[-1]
        os.mkdir(f"ready{os.getpid()}")
        while len(glob.glob("ready*")) < 2:
            time.sleep(0.01)
        install_package("lab_tools", "1.0.0")
        print(load_versioned_package("lab_tools", "1.0.0").constants.FACTOR)
    """

    processes = [start_python(code), start_python(code)]

    assert sorted(each.communicate()[0] for each in processes) == ["5\n", "installs\n5\n"]


def test_a_package_that_is_imported_by_another_name_is_refused(wheel, store):
    wheel("lab_tools", "1.0", {"other/__init__.py": ""})

    with pytest.raises(PackageInstallError, match=r"holds no lab_tools/__init__.py"):
        install_package("lab_tools", "1.0")

    assert folders_in(store) == []


@pytest.mark.parametrize("action", [install_package, load_versioned_package])
@pytest.mark.parametrize(
    ("package", "version", "message"),
    [
        *((name, "1.0", "name must look like") for name in ["", "../up", "--help", "two words", "a[b]", "a\n", None]),
        *(("lab_tools", version, "must be exact") for version in ["", "..", "1.*", ">=1", "1 --help", "latest", 1.0]),
        *((name, "1.0", "is no tool package") for name in ["numpy", "bioimageflow-core", "json"]),
    ],
)
def test_bad_names_and_versions_are_refused_before_anything_happens(action, package, version, message, store):
    with pytest.raises(ValueError, match=message):
        action(package, version)

    assert not store.exists()
