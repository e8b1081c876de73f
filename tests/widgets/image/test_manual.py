from ipywidgets.widgets.widget import _instances


def test_the_examples_run(manual, showing):
    before = set(_instances)

    names = manual("viewing").run()

    for key in set(_instances) - before:
        showing(_instances[key])
    assert names["mask"].constants["value"] == 700
    assert names["viewer"].position == {"Z": 20}
