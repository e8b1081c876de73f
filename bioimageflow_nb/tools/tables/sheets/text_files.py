"""A CSV or TSV file as lines of text cells."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

from bioimageflow_nb.tools.tables.sheets.formulas import unguarded
from bioimageflow_nb.tools.tables.sheets.header import starts_with_title
from bioimageflow_nb.tools.tables.sheets.lines import Sheet, check_bytes, sheet_of

# Of two that fit equally well, the first is taken.
_SEPARATORS = "\t;,|"
_ONE_COLUMN = "\0"
_QUOTED = re.compile(rf'(?<![^{_SEPARATORS}\n ])"(?:[^"]|"")*+"')
_PROSE = re.compile(r"([^\t;,|]|[;,] )*+")
_SAMPLE_LINES, _SAMPLE_LETTERS = 200, 20_000
# Russian or Japanese read as Western text is more of a mess than this, on charset-normalizer's scale.
_MOST_CHAOS = 0.5


def read_text_file(path: Path, encoding: str | None, separator: str | None, header_row: int | None) -> Sheet:
    check_bytes(path.stat().st_size, path)
    text = _decoded(path, encoding)
    # Excel's own hint, on a first line of its own.
    if hint := re.match(r'"?sep=([^" \r\n])"?(?=[\r\n])', text):
        separator, text = separator or hint[1], text[hint.end() :]
    if separator is not None:
        return _split(text, _checked(separator), path)
    lines = itertools.islice(io.StringIO(text, newline=None), (header_row or 1) - 1, None)
    sample = "".join(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))[:_SAMPLE_LETTERS]
    bare = _QUOTED.sub("x", sample)
    first, _, rest = bare.partition("\n")
    # A title such as `Screen, day 3` would speak for the comma.
    for each in _likely_separators(rest if rest and _PROSE.fullmatch(first) else bare):
        sheet = _split(text, each, path)
        if each in first or (header_row is None and starts_with_title(sheet, path)):
            return sheet
    return _split(text, _ONE_COLUMN, path)


def _decoded(path: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    known = ["utf_8", "utf_16", "cp1252"]
    try:
        if encoding:
            texts = [path.read_bytes().decode(encoding)]
        else:
            found = from_bytes(path.read_bytes(), cp_isolation=known, threshold=math.inf, preemptive_behaviour=False)
            # Its own choice would turn a `±` of sound UTF-8 into `Â±`.
            texts = [str(each) for each in found if each.encoding != "cp1252"]
            texts = texts or [str(each) for each in found if each.chaos < _MOST_CHAOS]
    except UnicodeError:
        texts = []
    if texts and (place := texts[0].find("\0")) >= 0:
        line = texts[0].count("\n", 0, place) + 1
        raise ValueError(
            f"Line {line} of {path} holds a NUL character, so the file is damaged, or no text. Save it again as "
            "'CSV UTF-8', or name its encoding, such as encoding='utf-16-le'."
        )
    if not texts:
        raise ValueError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Western Windows'} encoding. Save it as 'CSV UTF-8', "
            "or name its encoding, such as encoding='cp1252' (Western), 'cp1251' (Cyrillic) or 'cp932' (Japanese)."
        )
    return texts[0].removeprefix("\ufeff")


def _checked(separator: str) -> str:
    separator = separator.replace(r"\t", "\t")  # As it is typed into a form.
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(rf"separator= takes one character, such as ',', ';' or '\t'; got {separator!r}.")
    return separator


def _likely_separators(sample: str) -> list[str]:
    """Those that occur in it, with the one that CleverCSV finds to give the most regular table first."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = {each: SimpleDialect(each, "", "") for each in _SEPARATORS if each in sample}
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, list(dialects.values()))
    # CleverCSV prefers more columns, and so would split `dose, µM;area, px` and `0,5;1,5` at their commas.
    commas = {line: line.count(",") for line in sample.split("\n")}
    most = max(commas.values())
    is_punctuation = all(re.search("[\t;]", line) for line, count in commas.items() if count == most)
    return sorted(dialects, key=lambda each: (each == "," and is_punctuation, -(scores[dialects[each]].Q or 0)))


def _split(text: str, separator: str, path: Path) -> Sheet:
    sheet = sheet_of(_rows(text, separator, path), separator, path)
    for line in sheet.lines if "'" in text else ():
        line.cells[:] = map(unguarded, line.cells)
    return sheet


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    file = io.StringIO(text.replace("\r\n", "\n"), newline="")
    reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {start} of {path} cannot be read: {error}. Check its quotation marks, or name the separator=."
        ) from None
