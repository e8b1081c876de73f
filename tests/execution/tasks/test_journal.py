from contextlib import closing

from bioimageflow_nb.execution.tasks.journal import RESULT, SENTINEL, JournalWriter, read_records

ENTRIES = [(0, b""), (5, b"abc"), (2**40, bytes(20))]


def write(path, entries):
    with closing(JournalWriter(path)) as journal:
        for item, data in entries:
            journal.append(RESULT, item, data)


def read(path):
    return [(record.item, record.data) for record in read_records(path)]


def test_a_journal_cut_or_damaged_anywhere_keeps_the_records_before_and_can_be_continued(tmp_path):
    path = tmp_path / "journal"
    write(path, ENTRIES)
    whole, ends = path.read_bytes(), [record.end for record in read_records(path)]

    for at in range(len(whole)):
        kept = ENTRIES[: sum(end <= at for end in ends)]
        flipped = whole[:at] + bytes([whole[at] ^ 0x80]) + whole[at + 1 :]
        for damaged in whole[:at], flipped:
            path.write_bytes(damaged)
            assert read(path) == kept
            write(path, [(9, b"next")])
            assert read(path) == [*kept, (9, b"next")]


def test_zeros_that_a_crash_leaves_are_no_records(tmp_path):
    (tmp_path / "journal").write_bytes(bytes(4096))

    assert read(tmp_path / "journal") == read(tmp_path / "absent") == []


def test_a_second_attempt_knows_what_the_first_has_done(tmp_path):
    write(tmp_path / "journal", ENTRIES)
    with closing(JournalWriter(tmp_path / "journal")) as second:
        assert (second.recorded, second.has_ended) == ({0, 5, 2**40}, False)
        second.append(SENTINEL)
    with closing(JournalWriter(tmp_path / "journal")) as third:
        assert third.has_ended
