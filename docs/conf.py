"""Sphinx settings. Build with `sphinx-build -W docs build/docs`; pytest runs the examples."""

from importlib.metadata import version as installed_version

project = "fairlearn_partial"
release = installed_version(project)
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

templates_path = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_show_copyright = html_show_sourcelink = False
html_title = project
smartquotes = False
