import pytest

import bioimageflow_nb
from tests.formats.signatures import LISTING, broken, listing, public_words


def test_nothing_public_was_removed_or_changed():
    promised = LISTING.read_text(encoding="utf-8").splitlines()

    assert "Workflow.cancel()" in promised
    assert broken(promised, listing()) == []


def test_the_top_level_has_only_names_that_the_docs_or_the_specifications_show():
    assert set(bioimageflow_nb.__all__) - public_words() == set()


@pytest.mark.parametrize(
    "now", ["f(a, b=1, d=0, *, c=2)", "f(a, b=1, c=2)", "f(a=0, b=1, *, d=0, c=2)", "f(a, b=1, *rest, c=2, **more)"]
)
def test_additions_are_allowed(now):
    assert broken(["f(a, b=1, *, c=2)"], [now, "g()"]) == []


@pytest.mark.parametrize(
    "now",
    [
        *("g(a, b=1, *, c=2)", "f", "f(a, b=1)", "f(a, b=2, *, c=2)", "f(a, b, *, c=2)", "f(x, b=1, *, c=2)"),
        *("f(a, d=0, b=1, *, c=2)", "f(a, *, b=1, c=2)", "f(a, /, b=1, *, c=2)", "f(a, b=1, *, c=2, d)"),
    ],
)
def test_a_change_that_breaks_a_call_is_found(now):
    assert broken(["f(a, b=1, *, c=2)"], [now]) == ["f(a, b=1, *, c=2)"]
