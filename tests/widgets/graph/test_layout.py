import itertools

from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb.widgets.graph.layout import CARD_HEIGHT, lay_out


def graph(inputs):
    names = [f"{number}{'n' * 4 * number}" for number in range(len(inputs))]
    return {names[at]: {names[each]: "" for each in sorted(sources) if each < at} for at, sources in enumerate(inputs)}


def is_inside(card, x, y):
    return abs(x - card.x) < card.width / 2 and abs(y - card.y) < CARD_HEIGHT / 2


@given(st.lists(st.sets(st.integers(0, 10), max_size=3), max_size=12))
def test_nothing_overlaps_and_links_pass_between_the_cards(inputs):
    nodes = graph(inputs)
    diagram = lay_out(nodes)
    cards = diagram.cards.values()
    for first, second in itertools.combinations(cards, 2):
        assert abs(first.x - second.x) > (first.width + second.width) / 2 or abs(first.y - second.y) > CARD_HEIGHT
    for card in cards:
        assert card.width / 2 < card.x < diagram.width - card.width / 2
        assert CARD_HEIGHT / 2 < card.y < diagram.height - CARD_HEIGHT / 2
    assert len(diagram.links) == sum(map(len, nodes.values()))
    for link in diagram.links:
        assert is_inside(diagram.cards[link.source], link.points[0][0] - 1, link.points[0][1])
        assert is_inside(diagram.cards[link.target], link.points[-1][0] + 1, link.points[-1][1])
        for (x0, y0), (x1, y1) in itertools.pairwise(link.points):
            along = [(x0 + (x1 - x0) * step / 16, y0 + (y1 - y0) * step / 16) for step in range(17)]
            assert x0 < x1
            assert not any(is_inside(card, *point) for card in cards for point in along)


def test_a_chain_stays_straight_beside_a_link_that_passes_it():
    diagram = lay_out(graph([set(), {0}, {1}, {2}, {0, 3}]))
    assert len({card.y for card in diagram.cards.values()}) == 1


def test_two_chains_do_not_cross():
    a, b, after_b, after_a = lay_out(graph([set(), set(), {1}, {0}])).cards.values()
    assert (a.y, b.y) == (after_a.y, after_b.y)
