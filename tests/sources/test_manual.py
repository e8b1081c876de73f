def test_the_examples_run(manual):
    assert manual("sources").run()["projection"].sum() == 900 * 50 * 50
