"""Segment real nuclei, split those that touch, and find the sigma that comes closest to the hand-drawn truth."""

from collections import Counter

from bioimageflow_nb import Workflow
from bioimageflow_nb import tools as t


def study(folder, results, sigmas, pattern="*", on_progress=None):
    with Workflow(storage_path=results, on_progress=on_progress) as workflow:
        images = t.Files()(path=folder / "images", pattern=pattern)
        truth = t.Files()(path=folder / "truth", pattern=pattern)
        pairs = t.JoinOnColumn()(images, truth, join_column="stem", suffixes=("", "_truth"))
        sweep = t.CrossJoin()(pairs, t.Generate()(column_name="sigma", values=sigmas))
        smooth = t.GaussianSmooth()(image=sweep["path"], sigma=sweep["sigma"], channel=0)
        mask = t.Threshold()(image=smooth["image"])
        nuclei = t.SplitTouching()(mask=mask["mask"], min_distance=7)
        scores = t.CompareToTruth()(labels=nuclei["labels"], truth=sweep["path_truth"])
        table = t.Collect()(sweep, nuclei, scores)
    return workflow.compute(table)


def test_splitting_comes_closer_to_the_truth_than_labelling_alone(shared_data, expected, tmp_path):
    table = study(shared_data / "dsb2018_nuclei", tmp_path, [2.0]).set_index("stem")

    unsplit = expected["dsb2018_nuclei"]
    truth_counts = {stem: values["truth_count"] for stem, values in unsplit["values"].items()}
    assert (table["true_positives"] + table["false_negatives"]).to_dict() == truth_counts
    assert (table["true_positives"] + table["false_positives"] == table["count"]).all()
    assert table["true_positives"].sum() > 1.1 * sum(each["true_positives"][0] for each in unsplit["values"].values())
    assert table["mean_segmentation_accuracy"].mean() > unsplit["totals"]["mean_of_mean_segmentation_accuracy"]


def test_one_more_sigma_runs_only_its_rows(shared_data, tmp_path):
    folder, events = shared_data / "dsb2018_nuclei", []
    before = study(folder, tmp_path, [1.0, 6.0], "03*")

    after = study(folder, tmp_path, [1.0, 2.0, 6.0], "03*", events.append)

    ran = Counter(event.node_name for event in events if event.status == "row_complete")
    assert ran == {f"{tool}_1": 3 for tool in ("GaussianSmooth", "Threshold", "SplitTouching", "CompareToTruth")}
    assert after[after["sigma"] != 2].to_numpy().tolist() == before.to_numpy().tolist()
    accuracy = after.groupby("sigma")["mean_segmentation_accuracy"].mean()
    assert accuracy[6.0] < min(accuracy[1.0], accuracy[2.0])
