"""Build the manual with `sphinx-build -W docs site`. It needs no network."""

import inspect

from sphinx.util.inspect import stringify_signature

import bioimageflow_nb as bif

project = html_title = "bioimageflow-nb"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "code"  # Docstrings mark code with single backticks.
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
add_module_names = False
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"


def setup(app):
    app.connect("autodoc-process-docstring", _list_fields)
    app.connect("autodoc-skip-member", _skip_workings)
    app.connect("autodoc-process-signature", _signature)


def _is_built_in(name):
    return name.startswith("bioimageflow_nb.tools.")


def _signature(_app, kind, name, member, *_):
    if _is_built_in(name):
        return "", None
    if kind == "class" and name.startswith("bioimageflow_nb.widgets."):  # Autodoc would show traitlets' `__new__`.
        bound = inspect.signature(member.__init__.__get__(member))
        return stringify_signature(bound, show_annotation=False, show_return_annotation=False), None
    return None


def _skip_workings(app, kind, *_):
    return True if kind == "class" and app.env.docname == "api/tools" else None


def _list_fields(_app, _kind, name, tool, _options, lines):
    """A built-in tool is called with its `Inputs`, which its Python signature does not show."""
    if not _is_built_in(name):
        return
    lines.append("")
    for field, facts in bif.serialize_input_schema(tool).items():
        kind = " or ".join(map(repr, facts["choices"] or [])) or facts["type"]
        default = "" if facts["required"] else f" Default: `{facts['default']!r}`."
        description = (facts["description"] or "").replace("*", r"\*")
        lines.append(f":param {field}: `{kind}`. {description}{default}")
    if columns := [f"`{column}`" for column in bif.serialize_output_schema(tool) if not column.startswith("_")]:
        lines.append(f":Columns: {', '.join(columns)}")
