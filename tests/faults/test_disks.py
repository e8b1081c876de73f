"""Disks that are full or read-only, or that lack links, permissions and locks."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from bioimageflow_nb import Storage
from tests.abilities import WINDOWS
from tests.faults.disk import intercepted, refusing
from tests.faults.scenes import PARTS, build, numbers, resumable, streaming
from tests.toys import CALLS, calls_of, write


def filling_up(room):
    steps = itertools.count()

    def take_room(kind):
        if kind == "write" and next(steps) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return intercepted(take_room)


def test_a_disk_that_fills_up_at_any_write_gives_the_table_or_advice_and_loses_no_row(used_store):
    for room in itertools.count():
        store, events = shutil.copytree(used_store, used_store.with_name(f"store-{room}")), []
        try:
            with filling_up(room), warnings.catch_warnings(record=True, action="always") as warned:
                assert numbers(build(store, on_progress=events.append)) == [2, 4]
        except OSError as error:
            message = "\n".join([str(error), *getattr(error, "__notes__", ())])
        else:
            if not warned:
                break
            message = str(warned[0].message)

        assert "No space left" in message
        assert "wf.clean()" in message or "The results are stored" in message
        assert not list(store.rglob("*.tmp"))
        CALLS.clear()
        assert numbers(build(store)) == [2, 4]
        finished = {f"{event.node_name.title()} b" for event in events if event.status == "row_complete"}
        assert set(CALLS) <= {"Scale b", "Read b"} - finished
    assert room > 15


def test_a_disk_that_fills_up_under_a_chain_gives_the_table_or_advice_and_loses_no_row(stream):
    first, is_temporary = stream
    for room in itertools.count():
        store, events = shutil.copytree(first, first.with_name(f"store-{room}")), []
        try:
            with filling_up(room), warnings.catch_warnings(record=True, action="always") as warned:
                assert numbers(streaming(store, is_temporary, on_progress=events.append)) == [2, 4]
        except OSError as error:
            assert "wf.clean()" in "\n".join([str(error), *getattr(error, "__notes__", ())])  # noqa: PT017
        else:
            if not warned:
                break

        CALLS.clear()
        assert numbers(streaming(store, is_temporary)) == [2, 4]
        read = {
            Path(each.row_index).stem for each in events if (each.node_name, each.status) == ("read", "row_complete")
        }
        assert read.isdisjoint(call.split()[1] for call in CALLS)
    assert room > 15


def test_a_full_disk_can_be_cleaned(used_store):
    wf = build(used_store)
    wf.compute()

    with refusing(errno.EDQUOT, "write"):
        wf.clean()

    assert sorted(path.read_text() for path in used_store.rglob("*.txt")) == ["2", "4"]
    assert calls_of(wf) == []
    write(used_store.parent, b=7)
    assert numbers(wf) == [2, 14]


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC], ids=errno.errorcode.get)
def test_a_store_that_cannot_be_written_to_serves_what_it_has_and_refuses_to_run_more(used_store, code):
    build(used_store).compute()
    wf = build(used_store, output_view="copy")

    with refusing(code):
        assert all(entry.cached for entry in wf.plan().values())
        assert numbers(wf) == [2, 4]
        wf.nodes["scale"].update(factor=3)
        CALLS.clear()
        with pytest.raises(OSError, match=r"Node 'scale' has to run, but nothing can be written to .*store: "):
            wf.compute()

    assert CALLS == []


@contextlib.contextmanager
def memory_stick(monkeypatch, code):
    def no_locks(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("msvcrt.locking" if WINDOWS else "fcntl.flock", no_locks)
    with refusing(errno.EPERM, "link", "symlink", "chmod"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "flock not supported")
        yield


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def test_everything_works_without_links_permissions_and_locks(tmp_path, monkeypatch, code):
    write(tmp_path, a=1, b=7)
    wf = build(tmp_path / "store", output_view="copy")

    with memory_stick(monkeypatch, code):
        wf.compute()
        write(tmp_path, b=2)
        assert calls_of(wf) == ["Read b", "Scale b"]
        assert wf.clean().rows == 2
        assert numbers(wf) == [2, 4]
        assert resumable(tmp_path / "store").compute()["number"].item() == PARTS

    assert [path.read_text() for path in sorted(wf.storage_path.glob("outputs/latest/scale/*.txt"))] == ["2", "4"]


def test_without_locks_the_lease_of_a_process_that_has_ended_stops_no_run(used_store, monkeypatch):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    leases = Storage(used_store).leases
    with memory_stick(monkeypatch, errno.ENOLCK), leases.held("clean", "ours"):
        monkeypatch.setattr(os, "getpid", lambda: ended.pid)
        with leases.held("clean", "theirs"):
            assert [lease["name"] for lease in leases.live("clean")] == ["ours"]


def test_read_only_outputs_are_cleaned_where_they_cannot_simply_be_deleted(used_store, monkeypatch):
    def unlink_as_windows_does(path, *, dir_fd=None, unlink=os.unlink):
        if not os.stat(path, dir_fd=dir_fd).st_mode & 0o200:
            raise PermissionError(errno.EACCES, "Access is denied", path)
        unlink(path, dir_fd=dir_fd)

    wf = build(used_store)
    wf.compute()
    monkeypatch.setattr(os, "unlink", unlink_as_windows_does)

    wf.clean()

    assert sorted(path.read_text() for path in used_store.rglob("*.txt")) == ["2", "4"]
