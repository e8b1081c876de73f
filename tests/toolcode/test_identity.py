import importlib
import itertools
import os
import shutil
import sys
import textwrap

import pytest

from bioimageflow_nb import EnvironmentSpec, MemoError, UncapturableValueError
from bioimageflow_nb.engine.nodes.software import environment_identity, normalized_dependencies
from bioimageflow_nb.toolcode.identity.tools import identify

TIMES = itertools.count(2 * 10**18, 10**9)
HEAD = """
import collections, dataclasses, enum, functools, logging, re, threading, types, typing
from pathlib import Path
import numpy as np
from bioimageflow_nb import GUIMeta, IOModel, ProcessingTool, Template
"""
TOOL = """
class Tool(ProcessingTool):
    class Outputs(IOModel):
        result: int
    def process_row(self, arguments):
        return self.Outputs(result=thing)
"""
# Each says `1` where an edit must be noticed.
THINGS = {
    "constant": "thing = 1",
    "nested containers": "thing = {'a': [({1},)]}",
    "helper of a helper": "def inner(): return 1\ndef thing(): return inner()",
    "recursive helper": "def thing(n): return thing(n - 1) if n else 0",
    "constant of a helper": "LIMIT = 1\ndef thing(): return [LIMIT for _ in 'ab']",
    "default": "def thing(a=1): return a",
    "keyword default": "def thing(*, a=1): return a",
    "keyword name": "def thing(f): return f(a1=0)",
    "closure": "def make(a): return lambda: a\nthing = make(1)",
    "function attribute": "def thing(): return thing.scale\nthing.scale = 1",
    "format": "def thing(a): return f'{a:.1f}'",
    "except clause": "def thing(f):\n try: f()\n except OSError: return 1",
    "partial": "thing = functools.partial(np.clip, a_min=1)",
    "cached helper": "@functools.cache\ndef thing(): return 1",
    "cached special method": "class thing:\n @functools.cache\n def __call__(self): return 1",
    "constant in a query": "LIMIT = 1\ndef thing(table): return table.query('area > @LIMIT')",
    "decorator": "def deco(f): return functools.wraps(f)(lambda: f() + 1)\n@deco\ndef thing(): return 0",
    "vectorized helper": "thing = np.vectorize(lambda a: a + 1)",
    "compiled functions": "import math, scipy.special\nthing = [len, math.sqrt, np.clip, np.log, scipy.special.erf, 1]",
    "bound method": "thing = {'a': 1}.get",
    "array": "thing = np.full((3, 3), 1)",
    "array of objects": "thing = np.array([None, 1])",
    "array subclass": "class Kernel(np.ndarray): pass\nthing = np.full(3, 1).view(Kernel)",
    "dtype": "thing = np.dtype('u1')",
    "regex": "thing = re.compile('a1')",
    "path": "thing = Path('a1')",
    "class attribute": "class thing: size = 1",
    "base class": "class Base:\n def size(self): return 1\nclass thing(Base): pass",
    "property": "class thing:\n size = property(lambda self: 1)",
    "static method": "class thing:\n @staticmethod\n def size(): return 1",
    "class method": "class thing:\n @classmethod\n def size(cls): return 1",
    "instance": "class Box: pass\nthing = Box()\nthing.size = 1",
    "namespace": "thing = types.SimpleNamespace(size=1)",
    "dataclass": "@dataclasses.dataclass\nclass B:\n a: list = dataclasses.field(default_factory=list)\nthing = B([1])",
    "dataclass default": "@dataclasses.dataclass(frozen=True, slots=True)\nclass thing:\n a: int = 1",
    "pydantic default": "import pydantic\nclass thing(pydantic.BaseModel):\n a: int\n b: int = 1",
    "named tuple": "thing = collections.namedtuple('Box', 'a')(1)",
    "typed named tuple": "class thing(typing.NamedTuple):\n a: int = 1",
    "enum": "class Mode(enum.Enum):\n A = 1\nthing = Mode.A",
    "name of a helper": "def a1(): pass\nthing = [a1]",
    "decorator that is a class": "class Add:\n def __init__(self, f, n): functools.update_wrapper(self, f).n = n\n"
    " def __call__(self): pass\nthing = Add(len, 1)",
    "dispatched helper": "@functools.singledispatch\ndef thing(a): pass\n@thing.register\ndef _(a: int): return 1",
    "method of a dict subclass": "class Box(dict):\n def size(self): return 1\nthing = Box()",
    "attribute of a list subclass": "class Box(list): pass\nthing = Box()\nthing.size = 1",
    "float subclass": "class Size(float):\n def __repr__(self): return 'size'\nthing = Size(1)",
    "attribute added to a dataclass": "@dataclasses.dataclass\nclass B:\n size = 0\nthing = B()\nthing.size = 1",
    "slot": "class Base: __slots__ = ('size',)\nclass Box(Base): pass\nthing = Box()\nthing.size = 1",
    "property of an enum": "class Mode(enum.Enum):\n A = 0\n size = property(lambda self: 1)\nthing = Mode.A",
    "private names": "class thing: _names = ['a1']",
    "metaclass": "class Meta(type): size = 1\nclass thing(metaclass=Meta): pass",
    "generic class": "class Box[T]: size = 1\nthing = Box[int]",
    "type alias": "type thing = typing.Literal[1]",
    "strided array": "thing = np.array([[0, 1], [0, 0]], 'datetime64[s]').T[:, 0]",
    "masked array": "thing = np.ma.masked_equal([1, 3], 3)",
    "object of a package": "from pandas import NA\nthing = [NA, 1]",
    "lock beside a value": "thing = [threading.Lock(), 1]",
    "marker beside a value": "thing = [object(), logging.getLogger(), 1]",
}


def cell(code, names=None):
    names = {"__name__": "__main__"} if names is None else names
    exec(HEAD + textwrap.dedent(code), names)
    return names


def digest(code, names=None, **options):
    return identify(cell(code, names)["Tool"](), **options).digest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Importable, and `site-packages` within it too."""
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    sys.modules.pop("lab_code", None)


def save_module(folder, code, version=None):
    """As in a new kernel, the next import reads the file."""
    if version:
        folder /= "site-packages"
        for earlier in folder.glob("*.dist-info"):
            shutil.rmtree(earlier)
        (about := folder / f"lab_code-{version}.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: lab_code\nVersion: {version}\n")
        os.utime(folder, ns=(0, next(TIMES)))  # Two installations may fall into one tick of the clock.
    (folder / "lab_code.py").write_text(HEAD + code)
    sys.modules.pop("lab_code", None)
    importlib.invalidate_caches()


@pytest.mark.parametrize("thing", THINGS.values(), ids=THINGS)
def test_an_edit_to_what_a_tool_uses_is_noticed_and_running_the_cell_again_is_not(thing):
    first = cell(thing + TOOL)

    assert identify(first["Tool"]()).digest == digest(thing + TOOL) != digest(thing.replace("1", "2") + TOOL)


def test_code_run_with_no_module_name_is_keyed_by_its_content():
    assert digest("thing = 1" + TOOL, {}) != digest("thing = 2" + TOOL, {})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def thing():", "\n\n# A comment\ndef thing():  # and another"),
        ("def thing():\n", 'def thing():\n    """A docstring."""\n'),
        ("return 1", "return (\n        1\n    )"),
        ("class Tool(ProcessingTool):", "class Tool(ProcessingTool):\n    display_name = 'Mine'"),
        ("result: int", "result: typing.Annotated[int, GUIMeta('Result', min=0)]"),
        ("def thing", "unused = 5\ndef thing"),
    ],
)
def test_what_cannot_change_a_result_does_not_count(old, new):
    code = "def thing():\n    return 1" + TOOL

    assert digest(code) == digest(code.replace(old, new))


@pytest.mark.parametrize(
    "field", ["result: float", "result: int = 3", "result: Path = Template('a.tif')", "other: int"]
)
def test_the_outputs_count(field):
    assert digest(TOOL) != digest(TOOL.replace("result: int", field))


def test_a_label_counts_once_the_code_reads_it():
    code = TOOL.replace("thing", "self.category") + "    category = 'a1'"

    assert digest(code) != digest(code.replace("a1", "a2"))


def test_the_attributes_of_the_instance_count():
    tool = cell(TOOL)["Tool"]()
    before = identify(tool).digest
    tool.scale = 2

    assert identify(tool).digest != before


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        ("import pandas\nthing = pandas.DataFrame()", "global 'thing', which holds a DataFrame"),
        ("rng = np.random.default_rng()\ndef thing(): return rng.random()", "global 'rng', which holds a Generator"),
        ("thing = np.frompyfunc(lambda a: a, 1, 1)", "global 'thing', which holds a ufunc"),
        ("class Line(collections.deque): pass\nthing = Line([1])", "global 'thing', which holds a Line"),
        ("thing = {'lines': iter([])}", "global 'thing', which holds a list_iterator"),
    ],
)
def test_a_global_that_cannot_be_captured_is_named(thing, message):
    with pytest.raises(UncapturableValueError, match=f"Tool uses the {message}.*Make it an input"):
        digest(thing + TOOL)


@pytest.mark.parametrize(
    ("state", "change"),
    [
        ("log = []", "log.append(1)"),
        ("log = {'calls': []}", "log['calls'].append(1)"),
        ("log = collections.Counter()", "log['calls'] += 1"),
        ("log = types.SimpleNamespace(calls=0)", "log.calls += 1"),
        ("log = 0", "global log; log += 1"),
        ("log = set()", "log.add(1)"),
    ],
)
def test_what_a_tool_only_writes_to_does_not_count(state, change):
    names = cell(f"{state}\ndef thing():\n    {change}{TOOL}")
    identity = identify(names["Tool"]())

    names["thing"]()

    assert identity.is_current()
    assert (identify(names["Tool"]()).digest, identity.changed_by_runs) == (identity.digest, {"log"})


@pytest.mark.parametrize("use", ["return np.add(a, LIMITS[0])", "return LIMITS[0].add(a)", "a.append(LIMITS[0])"])
def test_what_only_looks_like_a_change_still_counts(use):
    code = f"LIMITS = [1]\ndef thing(a): {use}{TOOL}"

    assert digest(code) != digest(code.replace("1", "2"))


@pytest.mark.parametrize(
    "memo",
    [
        "kept = {}\ndef thing():\n if 'a' not in kept: kept['a'] = load()\n return kept['a']",
        "kept = {}\ndef thing(): return kept.setdefault('a', load())",
        "kept = None\ndef thing():\n global kept\n kept = kept or load()\n return kept",
        "kept = []\ndef thing():\n if not kept: kept.append(load())\n return kept[0]",
        "kept = types.SimpleNamespace(a=None)\ndef thing():\n kept.a = kept.a or load()\n return kept.a",
        "def make(kept=None):\n def get():\n  nonlocal kept\n  kept = kept or load()\n  return kept\n return get\n"
        "thing = make()",
    ],
    ids=["dict", "setdefault", "global", "list", "namespace", "closure"],
)
def test_a_handwritten_memo_is_refused_with_its_cure(memo):
    with pytest.raises(MemoError, match=r"(?s)Tool keeps values in the .* 'kept'.*@functools\.cache"):
        digest(f"def load(): return [1]\n{memo}{TOOL}")


@pytest.mark.parametrize(
    ("thing", "edit"),
    [
        ("{'sigma': 1}", "thing['sigma'] = 2"),
        ("[1]", "thing.append(2)"),
        ("types.SimpleNamespace(sigma=1)", "thing.sigma = 2"),
        ("type('Box', (), {})(); thing.sigma = 1", "thing.sigma = 2"),
        ("lambda: 1", "thing.__code__ = (lambda: 2).__code__"),
    ],
)
def test_settings_that_are_edited_in_place_during_a_run_are_noticed(thing, edit):
    names = cell(f"thing = {thing}{TOOL}")
    identity = identify(names["Tool"]())
    assert identity.is_current()

    cell(edit, names)

    assert not identity.is_current()


def test_what_an_objects_own_method_changes_is_no_edit_during_a_run():
    names = cell("class Log:\n def note(self): self.calls += 1\nthing = Log()\nthing.calls = 0" + TOOL)
    identity = identify(names["Tool"]())
    names["thing"].note()

    assert identity.is_current()


def test_a_global_edited_during_a_run_is_noticed_though_an_attribute_has_its_name():
    names = cell("size = 1\ndef thing(tool):\n    tool.size = size" + TOOL)
    identity = identify(names["Tool"]())

    names["size"] = 2

    assert not identity.is_current()
    assert identify(names["Tool"]()).digest != identity.digest


@pytest.mark.parametrize(
    "use",
    [
        "import lab_code\ndef thing(): return lab_code.scale()",
        "from lab_code import scale as thing",
        "def thing():\n from lab_code import scale\n return scale()",
        "import lab_code\ndef thing(name): return getattr(lab_code, name)()",
        "import lab_code\ndef thing(name): return vars(lab_code)[name]()",
    ],
)
def test_a_helper_in_a_loose_file_counts(folder, use):
    save_module(folder, "FACTOR = 1\ndef scale(): return FACTOR")
    before = digest(use + TOOL)
    save_module(folder, "FACTOR = 2\ndef scale(): return FACTOR")

    assert digest(use + TOOL) != before


@pytest.mark.parametrize(
    ("code", "edit"),
    [
        (TOOL + "    def __init__(self):\n        self.size = 1", "tool.size = 2"),
        ("size = 1\ndef other():\n size = 0\n return lambda: size\ndef thing(): return other, size" + TOOL, "size = 2"),
    ],
    ids=["set by a constructor", "also the name of a local"],
)
def test_an_edit_during_a_run_is_not_taken_for_the_tools_own(code, edit):
    names = cell(f"{code}\ntool = Tool()")
    identity = identify(names["tool"])

    cell(edit, names)

    assert not identity.is_current()
    assert identify(names["tool"]).digest != identity.digest


MODEL = "SETTINGS = {'size': 1, 'model': np.random.default_rng(1)}\nLATER = None\n"


def test_an_object_that_a_loose_file_has_loaded_is_named_since_its_text_does_not_say_what_it_holds(folder):
    save_module(folder, MODEL)

    with pytest.raises(UncapturableValueError, match="'SETTINGS', which holds a Generator"):
        digest("import lab_code\ndef thing(): return lab_code.SETTINGS" + TOOL)


@pytest.mark.parametrize("version", [None, "1.0"])
def test_an_object_that_a_cell_hands_to_a_factory_is_named(folder, version):
    save_module(folder, "def lookup(table): return lambda key: table[key]", version)

    with pytest.raises(UncapturableValueError, match="closure variable 'table', which holds a Series"):
        digest("import lab_code, pandas\nthing = lab_code.lookup(pandas.Series([1]))" + TOOL)


def test_an_object_that_a_cell_puts_in_a_loose_file_is_named(folder):
    save_module(folder, MODEL + "def later(): return LATER")

    with pytest.raises(UncapturableValueError, match="'LATER', which holds a Generator"):
        digest("import lab_code\nlab_code.LATER = np.random.default_rng(1)\nthing = lab_code.later" + TOOL)


@pytest.mark.parametrize("decorated", ["@times(1)\ndef thing(): return 3", "thing = times(1)(np.indices)"])
def test_the_arguments_of_an_installed_decorator_count(folder, decorated):
    save_module(folder, "def times(n): return lambda f: functools.wraps(f)(lambda: n * f())", "1.0")
    use = f"from lab_code import times\n{decorated}{TOOL}"

    assert digest(use) == digest(use) != digest(use.replace("1", "2"))


def test_calling_a_dispatched_helper_is_no_edit():
    names = cell(THINGS["dispatched helper"] + TOOL)
    before = identify(names["Tool"]()).digest
    names["thing"](True)

    assert identify(names["Tool"]()).digest == before


def test_the_rest_of_a_loose_file_does_not_count(folder):
    use = "import lab_code\ndef thing(): return lab_code.scale()"
    save_module(folder, "def scale(): return 1\ndef other(): return 1")
    before = digest(use + TOOL)
    save_module(folder, "def scale(): return 1\ndef other(): return 2")

    assert digest(use + TOOL) == before


def test_an_installed_tool_is_keyed_by_its_build(folder):
    def built(thing, version):
        save_module(folder, f"thing = {thing}{TOOL}", version)
        return digest("from lab_code import Tool")

    first, again, edited, upgraded = built(1, "1.0"), built(1, "1.0"), built(2, "1.0"), built(2, "1.1")

    assert first == again != edited != upgraded


def test_in_dev_mode_an_installed_tool_is_keyed_by_its_code_in_memory(folder):
    save_module(folder, f"thing = 1{TOOL}", "1.0")
    use = "import lab_code\nlab_code.thing = {}\nTool = lab_code.Tool"

    assert digest(use.format(1), dev_mode=True) != digest(use.format(2), dev_mode=True)


def test_the_version_of_a_package_that_a_method_imports_counts_and_it_is_not_imported(folder):
    def with_version(version):
        save_module(folder, "raise SystemExit", version)
        return digest("def thing():\n import lab_code" + TOOL)

    assert with_version("1.0") != with_version("1.1")


def test_the_arguments_of_an_installed_factory_count(folder):
    save_module(folder, "def scaler(factor): return lambda value: value * factor", "1.0")
    use = "from lab_code import scaler\nthing = scaler(1)" + TOOL

    assert digest(use) != digest(use.replace("1", "2"))


def test_an_installed_tool_cannot_hide_an_object_in_an_attribute(folder):
    save_module(folder, TOOL, "1.0")
    tool = cell("from lab_code import Tool")["Tool"]()
    tool.model = iter([])

    with pytest.raises(UncapturableValueError, match="attribute 'model'"):
        identify(tool)


def test_order_spacing_and_spelling_of_pip_pins_do_not_count():
    one = EnvironmentSpec("a", {"pip": ["numpy==3.0", "Scikit_Image == 0.25"]})
    other = EnvironmentSpec("a", {"pip": ["scikit-image==0.25.0", "numpy==3.0.0"], "conda": []})

    assert normalized_dependencies(one) == normalized_dependencies(other)


def test_a_conda_prefix_stays_as_typed():
    one, other = (EnvironmentSpec("a", {"conda": [pin]}) for pin in ("numpy=3.0", "numpy=3.0.0"))

    assert normalized_dependencies(one) != normalized_dependencies(other)


def test_the_general_environment_is_keyed_by_what_is_really_installed():
    names = cell(TOOL)

    assert environment_identity(names["Tool"]())["numpy"] == names["np"].__version__
