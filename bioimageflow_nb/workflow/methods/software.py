"""Name the software that the steps ran with, in the versions of that time."""

from collections.abc import Iterable

from bioimageflow_nb.engine.history.provenance import packages_of
from bioimageflow_nb.toolcode.identity.builds import DISTRIBUTION_OF
from bioimageflow_nb.toolcode.packages.pins import unscoped
from bioimageflow_nb.workflow.methods.sentences import listed
from bioimageflow_nb.workflow.methods.steps import Step

_OURS = "bioimageflow-nb"
_CITED = {
    "numpy": ("NumPy", "Harris et al., 2020"),
    "scipy": ("SciPy", "Virtanen et al., 2020"),
    "scikit-image": ("scikit-image", "van der Walt et al., 2014"),
    "scikit-learn": ("scikit-learn", "Pedregosa et al., 2011"),
    "pandas": ("pandas", "McKinney, 2010"),
}
# They move data about, and change no result. `provenance` lists them.
_PLUMBING = {"boto3", "botocore", "cloudpickle", "dateutil", "fsspec", "h5py", "imagecodecs", "natsort", "openpyxl"}
_PLUMBING |= {"packaging", "psutil", "pyarrow", "pydantic", "requests", "tensorstore", "tifffile", "zarr"}
CITATIONS = {
    "Harris et al., 2020": "Harris CR, Millman KJ, van der Walt SJ, et al. (2020). Array programming with NumPy. "
    "Nature 585, 357–362.",
    "McKinney, 2010": "McKinney W (2010). Data structures for statistical computing in Python. Proceedings of the "
    "9th Python in Science Conference, 56–61.",
    "Pedregosa et al., 2011": "Pedregosa F, Varoquaux G, Gramfort A, et al. (2011). Scikit-learn: machine learning "
    "in Python. Journal of Machine Learning Research 12, 2825–2830.",
    "van der Walt et al., 2014": "van der Walt S, Schönberger JL, Nunez-Iglesias J, et al. (2014). scikit-image: "
    "image processing in Python. PeerJ 2, e453.",
    "Virtanen et al., 2020": "Virtanen P, Gommers R, Oliphant TE, et al. (2020). SciPy 1.0: fundamental algorithms "
    "for scientific computing in Python. Nature Methods 17, 261–272.",
}


def software_of(steps: Iterable[Step]) -> str:
    versions: dict[str, dict[str, None]] = {}
    apart: dict[str, None] = {}
    for step in steps:
        made_from = step.record.provenance
        environment = made_from["environment"]
        used = {"python": environment["python"], **packages_of(made_from)}
        if isolated := environment.get("isolated"):
            required = [each for section in ("conda", "pip") for each in isolated.get(section, ())]
            packages = listed([f"Python {environment['python']}", *required])
            apart[f"{made_from['tool']} ran in an environment of its own, with {packages}."] = None
            used = {_OURS: used[_OURS]}
        for module, version in used.items():
            name = DISTRIBUTION_OF.get(module, unscoped(module)).lower().replace("_", "-")
            if version and name not in _PLUMBING:
                versions.setdefault(name, {})[version] = None
    named = {name: _named(name, listed(list(each))) for name, each in sorted(versions.items())}
    ours, python = named.pop(_OURS), named.pop("python", "Python").capitalize()
    libraries = f", with {listed(list(named.values()))}" if named else ""
    return " ".join([f"The analysis was run with {ours} in {python}{libraries}.", *apart])


def _named(package: str, version: str) -> str:
    name, citation = _CITED.get(package, (package, None))
    return f"{name} {version}" + (f" ({citation})" if citation else "")
