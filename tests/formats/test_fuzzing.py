"""Our parsers give a value or a clear error for any input."""

import copy
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bioimageflow_nb import IOModel, Workflow
from bioimageflow_nb.core.disk.journal import journal_line, read_journal
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.execution.tasks.journal import RESULT, JournalWriter, read_records
from bioimageflow_nb.graph.errors import TemplateError
from bioimageflow_nb.graph.templates import TIMESTAMP, OutputTemplate
from bioimageflow_nb.store.journal import Journal
from bioimageflow_nb.toolcode.packages.scripts import _pins, _requirements
from tests.formats.fixtures import WRITTEN

SAVED = json.loads((WRITTEN / "0.1.0" / "workflow.json").read_bytes())
SPLICES = st.lists(st.tuples(st.integers(0, 150), st.integers(0, 4), st.binary(max_size=4)), max_size=3)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


def spliced(data, splices):
    for at, length, new in splices:
        data = data[:at] + new + data[at + length :]
    return data


def test_one_damaged_byte_costs_a_journal_at_most_two_entries(tmp_path):
    entries = [["a", 1.5], {"b": None}, "µ\n", []]
    whole = b"".join(map(journal_line, entries))

    for at in range(len(whole)):
        for byte in {b"\0", b"\n", b"7", b""} - {whole[at : at + 1]}:
            (tmp_path / "journal").write_bytes(whole[:at] + byte + whole[at + 1 :])
            kept = read_journal(tmp_path / "journal")
            assert kept == [entry for entry in entries if entry in kept]
            assert len(kept) >= 2


@settings(max_examples=50)
@given(SPLICES)
@example([(0, 0, b"00000000 \n")])
def test_a_damaged_segment_invents_nothing_and_can_be_continued(splices):
    entries = [[key, [key * 3]] for key in "abcdef"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "0.journal").write_bytes(spliced(b"".join(map(journal_line, entries)), splices))
        journal = Journal(folder)
        journal.append("next")
        journal.close()
        *kept, last = journal.read()

    assert last == "next"
    assert kept == [entry for entry in entries if entry in kept]
    assert len(kept) >= len(entries) - 2 * len(splices)


@settings(max_examples=50)
@given(SPLICES)
@example([(9, 8, b"\xff" * 8)])
def test_a_damaged_task_journal_keeps_a_beginning(splices):
    with tempfile.TemporaryDirectory() as folder:
        journal = JournalWriter(path := Path(folder, "0.journal"))
        for item in range(5):
            journal.append(RESULT, item, b"data" * item)
        journal.close()
        path.write_bytes(spliced(path.read_bytes(), splices))
        kept = [(record.item, record.data) for record in read_records(path)]

    assert kept == [(item, b"data" * item) for item in range(len(kept))]


class Inputs(IOModel):
    image: Path | None
    value: object


@settings(max_examples=50)
@given(
    joined(*"{}:./\\\0 ", "{value}", "{value:", "{image", ".stem}", "{ext}", "{timestamp}", "!r}", "d}", "c}", "9999"),
    st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.dates() | st.sampled_from(["..", "NUL", "/"]),
)
@example("{value:.1f}", None)
@example("{value:c}", -1)
@example("{value:999999999999}", 1)
def test_a_template_gives_a_harmless_name_or_a_template_error(pattern, value):
    try:
        name = OutputTemplate(pattern, fields_of(Inputs), "a tool").render({"image": "/a/b.tif", "value": value})
    except TemplateError as error:
        assert repr(pattern) in str(error)  # noqa: PT017
    else:
        assert not {"", ".", "..", "NUL"} & set(name.split("/"))
        assert not set(name) & set('<>:"\\|?*')
        assert name.count(TIMESTAMP) <= pattern.count("{timestamp")


@settings(max_examples=50)
@given(
    joined(*"a1.=;[]()'<~@ \\", "==1", "a==1", "os_name", "python_version", "extras", " in ", "~=", "'x'", '", "'),
    joined("# ", "#\n", "\n", "# ///\n", "# /// script\n", "a = 1", "[", "dependencies"),
)
@example("a; os_name ~= 'x'", "")
@example("a; 'x' in extras", "")
@example("a; 'x' == 'x'", "")
@example("a==1", "# /// script\n" * 20_000 + "\n")
@example("a==1; " + "(" * 5000, "")
@example("a==1", "# a = " + "[" * 5000 + "\n")
def test_a_script_header_gives_pins_or_names_the_script(requirement, rest):
    text = f'# /// script\n# dependencies = ["{requirement}"]\n{rest}# ///\n'
    try:
        pins = _pins(_requirements(text, "study.py"), "study.py")
    except ValueError as error:
        assert "study.py" in str(error) or "name must look like" in str(error)  # noqa: PT017
    else:
        assert all(pin.package.isidentifier() for pin in pins)


def places(data, path=()):
    children = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, child in children:
        yield (*path, key), child
        yield from places(child, (*path, key))


PLACES = dict(places(SAVED))
ODD_VALUES = [None, True, -1, 10**400, 1.5, "", "/", "\0", "\ud800", "name", [], [[]], {}, {"a": 1}, "dict", "float"]


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([place for place in PLACES if not str(place[-1]).startswith("tool_")]),
            st.sampled_from(ODD_VALUES) | st.sampled_from(list(PLACES.values())) | st.just(...),
        ),
        min_size=1,
        max_size=2,
    )
)
def test_an_edited_workflow_loads_or_is_refused_and_its_faults_can_be_listed(edits):
    data = copy.deepcopy(SAVED)
    for (*path, last), value in edits:
        present = {(): data} | dict(places(data))
        if (*path, last) in present:
            holder = present[tuple(path)]
            if value is ...:
                del holder[last]
            else:
                holder[last] = copy.deepcopy(value)

    faults = Workflow.from_dict(data, validate_only=True, partial=True, auto_install=False)[1]

    if faults:
        with pytest.raises(ValueError):  # noqa: PT011
            Workflow.from_dict(data, auto_install=False)
    else:
        assert Workflow.from_dict(data, auto_install=False).validate() == []


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 400), st.just(1), st.binary(min_size=1, max_size=1)), min_size=1, max_size=3))
def test_a_damaged_zip_is_named_or_whole(splices):
    with tempfile.TemporaryDirectory() as folder:
        Workflow(name="empty").export(file := Path(folder, "flow.zip"))
        file.write_bytes(spliced(file.read_bytes(), splices))
        try:
            assert Workflow.inspect(file).name == "empty"
        except ValueError as error:
            assert "flow.zip cannot be read" in str(error)  # noqa: PT017
