def test_the_examples_run(manual):
    names = manual("cluster").run()

    assert names["scaled"].shape == (64, 64)
    assert names["where"]["job_type"] == "slurm"
