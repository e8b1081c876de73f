def test_the_examples_of_workflows_run(manual):
    names = manual("workflows").run()

    assert (names["run"].status, names["files"]["source"].nunique()) == ("completed", 3)


def test_the_examples_of_tools_run(manual):
    assert manual("writing-tools").run()["ranked"]["rank"].sum() == 1 + 2 + 3


def test_the_plan_in_the_page_on_the_cache_is_the_one_that_is_printed(manual, capsys):
    (page := manual("cache")).run()

    assert f"```text\n{capsys.readouterr().out}```" in page.text
