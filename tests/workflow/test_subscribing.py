from bioimageflow_nb import Workflow
from bioimageflow_nb.tools import Generate
from bioimageflow_nb.workflow.inspection import runs_of


def test_a_subscriber_hears_of_edits_runs_and_events_until_it_leaves(tmp_path):
    wf, heard, running = Workflow(tmp_path), [], []
    leave = wf.subscribe(lambda news: heard.append(getattr(news, "status", news)))
    wf.subscribe(lambda news: news == "runs changed" and running.append([run.node_names for run in runs_of(wf)]))

    with wf:
        numbers = Generate()(column_name="x", values=[1, 2], name="numbers")
    wf.compute()
    leave()
    leave()
    numbers.update(values=[3])

    assert heard == ["edited", "runs changed", "started", "completed", "runs changed"]
    assert running == [[["numbers"]], []]
