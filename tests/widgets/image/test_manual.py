from ipywidgets.widgets.widget import _instances


def test_the_examples_run(manual, showing):
    before = set(_instances)

    names = manual("viewing").run()

    for key in set(_instances) - before:
        showing(_instances[key])
    assert names["smooth"].constants["sigma"] == 4
    assert names["bright"]["area"].min() > 150
