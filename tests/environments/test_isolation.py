import logging
import re
import subprocess
import sys
import traceback

import numpy as np
import pytest
import scipy.ndimage
import tifffile

from bioimageflow_nb import EnvironmentBuildError, WorkerError, open_source, samples
from bioimageflow_nb.sources import write_tiff

pytestmark = pytest.mark.timeout(600)
RAMP = np.arange(37 * 50, dtype="uint16").reshape(37, 50)


def test_python_39_feeds_python_312_and_a_program_from_conda(notebook):
    write_tiff("a.tif", RAMP, pixel_size={"Y": 0.5, "X": 0.5})
    notebook.run("""
        import json, subprocess
        import numpy as np
        from typing import NamedTuple

        class Doubled(NamedTuple):
            image: Image
            versions: str

        def versions() -> str | None:
            return "%d.%d " % sys.version_info[:2] + np.__version__

        @tool(environment=OLD)
        def double(image: Image, factor: int | None = 2) -> Doubled:
            return Doubled(image * np.float_(factor), versions())  # NumPy 2 has no float_.

        @tool(environment=NEW)
        def describe(image: Image) -> str:
            return json.dumps({"total": float(np.trapezoid(image[0])), "versions": versions()})  # NumPy 1 lacks it.

        class Query(ProcessingTool):
            environment = NEW

            class Inputs(IOModel):
                text: str

            class Outputs(IOModel):
                total: float
                program: str

            def process_row(self, arguments, *, context):
                import shutil

                printed = subprocess.check_output(["jq", ".total"], input=arguments.text.encode(), cwd=context.row_dir)
                return self.Outputs(total=float(printed), program=shutil.which("jq"))

        with Workflow("results") as wf:
            doubled = double(image=Files()(path="a.tif")["path"])
            described = describe(image=doubled["image"])
            table = wf.compute(Collect()(doubled, described, Query()(text=described["describe"])))
    """)

    row = notebook["table"].iloc[0]
    np.testing.assert_array_equal(tifffile.imread(row["image"]), RAMP * 2.0)
    assert open_source(row["image"]).pixel_size == {"Y": 0.5, "X": 0.5}
    assert row["versions"] == "3.9 1.26.4"
    assert '"3.12 2.' in row["describe"]
    assert row["total"] == 49 * 49
    assert "/environments/new-" in row["program"]


def test_what_a_cell_defines_travels_with_the_values_that_it_has_now(notebook):
    notebook.run("""
        import dataclasses, enum, functools, math, threading, xml.dom.minidom
        import numpy as np

        class Mode(str, enum.Enum):
            FAST = "fast"
            SLOW = "slow"

            def weight(self):
                return 100 if self is Mode.SLOW else 0

        @dataclasses.dataclass(frozen=True)
        class Settings:
            offset: int
            extra: list = dataclasses.field(default_factory=lambda: [3])

        @functools.lru_cache
        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        def adder(step):
            def add(value, times=1):
                return value if times == 0 else add(value + step, times - 1)
            return add

        scale, KERNEL, SETTINGS, add = 10, np.array([1, 2]), Settings(5), adder(7)
        first, second = lambda x: x + 1, lambda x: x + 2

        class Family(ProcessingTool):
            environment = OLD
            lock = threading.Lock()
            factor = scale

            def base(self):
                return self.factor

        class Member(Family):
            class Inputs(IOModel):
                mode: Mode

            class Outputs(IOModel):
                values: list[int]
                mode: Mode

            def __init__(self, own):
                self.own = own

            @property
            def twice(self):
                return 2 * self.own

            @staticmethod
            def root(value):
                return math.isqrt(value)

            def base(self):
                return super().base() + 1

            def process_row(self, arguments):
                with self.lock:
                    tags = len(xml.dom.minidom.parseString("<a><b/></a>").getElementsByTagName("b"))
                values = [self.base(), self.twice, self.root(81), factorial(4), add(1, 2), second(0), tags]
                values += [int(KERNEL.sum()), SETTINGS.offset, Settings(0).extra[0], arguments.mode.weight()]
                return self.Outputs(values=values, mode=Mode.FAST)

        scale = -1
        with Workflow("results"):
            table = Member(4)(mode="slow").compute()
    """)

    assert notebook["table"].iloc[0].to_dict() == {"values": [11, 8, 9, 24, 15, 2, 1, 3, 5, 3, 100], "mode": "fast"}


@pytest.mark.parametrize("job_type", ["local", "subprocess"])
def test_rows_flow_through_an_environment_and_its_temporary_images_are_made_again(notebook, tmp_path, job_type):
    notebook.update(job_type=job_type, events=[])
    notebook.run("""
        from bioimageflow_nb import samples

        @tool(environment=OLD)
        def halve(image: Image) -> Image:
            return image / 2

        @tool(environment=OLD)
        def python(image: Image, offset: int) -> int:
            return sys.version_info.minor + offset

        with Workflow("results", job_type=job_type, max_workers=1, on_progress=events.append) as wf:
            halves = halve(image=Files()(path=samples.write_nuclei(".", 2))["path"]).temporary()
            node = python(image=halves["image"], offset=0)
        first = node.compute()["python"].tolist()
        order = [event.node_name for event in events if event.status == "row_complete"]
        second = node.update(offset=1).compute()["python"].tolist()
    """)

    assert (notebook["first"], notebook["second"]) == ([9, 9], [10, 10])
    assert notebook["order"] == ["halve_1", "python_1"] * 2
    assert not list((tmp_path / "results").rglob("*.tif"))


def test_an_edited_cell_takes_effect_on_a_warm_worker(notebook):
    cell = """
        def scale(value):
            return value * {}

        @tool(environment=OLD)
        def work(value: int) -> list[int]:
            return [scale(value), os.getpid()]

        with Workflow("results", keep_workers=True) as wf:
            node = work(value=3)
        was_cached, (result, process) = wf.plan()[node.name].cached, node.compute()["work"]
    """
    seen = [dict(notebook.run(cell.format(body))) for body in ("2", "2  # Twice.", "3")]

    assert [(each["was_cached"], each["result"]) for each in seen] == [(False, 6), (True, 6), (False, 9)]
    assert seen[0]["process"] == seen[2]["process"]


def test_a_loose_module_is_importable_and_its_edits_are_noticed(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "code")
    (tmp_path / "code").mkdir()
    results = []
    for factor in (2, 3):
        (tmp_path / "code" / "lab_helpers.py").write_text(f"def scale(value):\n    return value * {factor}\n")
        notebook.run("""
            @tool(environment=OLD)
            def work(value: int) -> int:
                from lab_helpers import scale
                return scale(value)

            with Workflow("results", keep_workers=True) as wf:
                result = work(value=5).compute()["work"].item()
        """)
        results.append(notebook["result"])
    del sys.modules["lab_helpers"]

    assert results == [10, 15]


def test_blocks_and_batches_run_in_the_environment(notebook):
    write_tiff("a.tif", RAMP)
    notebook.run("""
        import numpy as np

        class Shift(BlockTool):
            environment, halo, block_shape = OLD, 1, (16, 16)

            class Inputs(IOModel):
                image: Image

            class Outputs(IOModel):
                image: Image

            def process_block(self, arguments):
                padded = np.pad(arguments.image, 1, "edge").astype(np.float_)
                return self.Outputs(image=padded[2:, 1:-1] + padded[:-2, 1:-1])

        class Rank(ProcessingTool):
            environment = OLD

            class Inputs(IOModel):
                value: int

            class Outputs(IOModel):
                rank: int

            def process_batch(self, arguments_list):
                return [self.Outputs(rank=each) for each in np.argsort(np.argsort([a.value for a in arguments_list]))]

        with Workflow("results", max_workers=2):
            shifted = Shift()(image="a.tif").compute()
            ranks = Rank()(value=Generate()(column_name="value", values=[30, 10, 20])).compute()
    """)

    expected = scipy.ndimage.correlate1d(RAMP.astype(float), [1, 0, 1], axis=0, mode="nearest")
    np.testing.assert_array_equal(open_source(notebook["shifted"]["image"].item()), expected)
    assert notebook["ranks"]["rank"].tolist() == [2, 0, 1]


def test_progress_logs_and_prints_cross_over(notebook, capfd, caplog):
    caplog.set_level(logging.INFO, "bioimageflow")
    notebook.run("""
        import logging

        @tool(environment=OLD)
        def chatty(task) -> int:
            print("from Python")
            os.system("echo from a program")
            logging.getLogger("mine").info("%d things", 3)
            task.update("halfway", current=1, maximum=2)
            return len(os.listdir(task.checkpoint_dir))

        events = []
        with Workflow("results", on_progress=events.append):
            chatty(name="talk").compute()
    """)

    printed = capfd.readouterr()
    assert "from Python\n" in printed.out
    assert "from a program\n" in printed.err
    assert ("bioimageflow.node.talk", logging.INFO, "talk at '0': 3 things") in caplog.record_tuples
    assert ("halfway", 1, 2) in [(each.message, each.current, each.maximum) for each in notebook["events"]]


def test_an_exception_keeps_its_type_and_shows_the_cells_lines(notebook):
    notebook.run("""
        class TooDim(ValueError):
            pass

        def check(value):
            raise TooDim(f"only {value}")  # The line to show.

        @tool(environment=OLD)
        def work(value: int) -> int:
            return check(value)

        with Workflow("results"):
            node = work(value=3)
    """)

    with pytest.raises(notebook["TooDim"], match="only 3") as caught:
        notebook["node"].compute()

    shown = "".join(traceback.format_exception(caught.value))
    assert 'line 6, in check\n    raise TooDim(f"only {value}")  # The line to show.' in shown
    assert "In node 'work_1', row '0'" in shown


@pytest.mark.parametrize(
    ("statement", "kind", "message"),
    [
        ("import scipy", ModuleNotFoundError, "tool's own environment"),
        ("import pandas", ModuleNotFoundError, "pandas"),
        ("match 1:\n                case 1: pass", SyntaxError, "version of Python"),
        ("sys.exit(3)", WorkerError, "SystemExit: 3"),
    ],
)
def test_what_the_environment_lacks_is_an_error(notebook, statement, kind, message):
    with pytest.raises(kind, match=message):
        notebook.run(f"""
        @tool(environment=OLD)
        def work() -> int:
            {statement}
            return 1

        with Workflow("results"):
            work().compute()
        """)


def test_an_unsolvable_environment_names_the_tool_and_the_reason(notebook):
    cell = """
        events = []

        @tool(environment=EnvironmentSpec("mine", {{"python": "3.9", "conda": ["jq={}"]}}))
        def needy() -> int:
            return 1

        with Workflow("results", on_progress=events.append):
            table = needy().compute()
    """
    with pytest.raises(EnvironmentBuildError, match=r"(?s)needy \(node 'needy_1'\).*No candidates were found for jq"):
        notebook.run(cell.format("99"))

    assert notebook.run(cell.format("1"))["table"]["needy"].item() == 1
    assert "Environment 'mine': installing" in [event.message for event in notebook["events"]]


def test_two_kernels_may_ask_for_one_environment_at_once(script, tmp_path):
    kernel = script("""
        @tool(environment=EnvironmentSpec("raced", {"python": "3.9", "pip": ["six==1.16.0"]}))
        def version() -> str:
            import six
            return six.__version__

        with Workflow(sys.argv[1]):
            print(version().compute()["version"].item())
    """)

    kernels = [subprocess.Popen([sys.executable, kernel, name], cwd=tmp_path, stdout=subprocess.PIPE) for name in "ab"]

    assert [each.communicate()[0] for each in kernels] == [b"1.16.0\n"] * 2


SPEC_STYLE_TOOL = """
from bioimageflow_core import EnvironmentSpec, IOModel, ProcessingTool

class Scale(ProcessingTool):
    environment = EnvironmentSpec("old", {"python": "3.9", "pip": ["numpy==1.26.4"]})

    class Inputs(IOModel):
        value: int

    class Outputs(IOModel):
        scaled: str

    def process_row(self, arguments):
        import sys
        from .factor import FACTOR
        return self.Outputs(scaled=f"{arguments.value * FACTOR} on 3.{sys.version_info.minor}")
"""


def test_two_versions_of_a_package_share_a_worker(notebook, tmp_path):
    for factor in (1, 2):
        (package := tmp_path / "store" / "lab_tools" / f"{factor}.0.0" / "lab_tools").mkdir(parents=True)
        (package / "__init__.py").write_text(SPEC_STYLE_TOOL)
        (package / "factor.py").write_text(f"FACTOR = {factor}")
    notebook.run("""
        versions = [load_versioned_package("lab_tools", version, "store") for version in ("1.0.0", "2.0.0")]
        with Workflow("results") as wf:
            tables = wf.compute(*[each.Scale()(value=5) for each in versions])
        for version in ("1.0.0", "2.0.0"):
            unload_versioned_package("lab_tools", version)
    """)

    assert [table["scaled"].item() for table in notebook["tables"].values()] == ["5 on 3.9", "10 on 3.9"]


def test_a_shared_array_goes_from_one_environment_to_another(notebook):
    notebook.run("""
        class Make(ProcessingTool):
            environment = OLD

            class Outputs(IOModel):
                array: ImageShared()

            def process_row(self, arguments):
                import numpy as np
                from bioimageflow_core.shm import create_shared_output

                with create_shared_output(np.eye(3)) as array:
                    return self.Outputs(array=array)

        class Use(ProcessingTool):
            environment = NEW

            class Inputs(IOModel):
                array: ImageShared()

            class Outputs(IOModel):
                total: float
                segment: str

            def process_row(self, arguments):
                with open_shared_array(arguments.array) as array:
                    return self.Outputs(total=array.sum(), segment=arguments.array.name)

        with Workflow("results"):
            total, segment = Use()(array=Make()()).compute().iloc[0]
    """)

    assert notebook["total"] == 3
    assert not notebook["Path"]("/dev/shm", notebook["segment"]).exists()


def test_a_tiled_segmenter_loads_its_model_once(notebook):
    stripes = np.zeros((37, 50), "uint8")
    stripes[5], stripes[20, 10:40] = 1, 2
    write_tiff("a.tif", stripes)
    notebook.run("""
        from functools import cache

        @cache
        def model():
            with open("loads", "a") as loads:
                loads.write(".")
            return lambda image: image * 7

        @tool(environment=OLD, halo=4, block_shape=(16, 16), stitch=True)
        def segment(image: Image) -> Labels:
            return model()(image)

        with Workflow("results"):
            table = segment(image="a.tif").compute()
    """)

    np.testing.assert_array_equal(open_source(notebook["table"]["labels"].item()), stripes)
    assert notebook["Path"]("loads").read_text() == "."


def test_the_manuals_examples_run(notebook, manual):
    image = tifffile.imread(next(samples.write_nuclei(".", 1).iterdir()))
    first, workers = re.findall(r"```python notest\n(.*?)```", manual("environments").text, re.DOTALL)

    notebook.run(first).run(workers)

    result = notebook["wf"].compute(notebook["normalized"])["image"].item()
    np.testing.assert_allclose(open_source(result), image / image.max(), rtol=1e-6)
