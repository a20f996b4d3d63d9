"""Executed notebooks as HTML that needs no network: equations become MathML, and no script runs."""

import html
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return _mathml(body, "block")

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def latex_environment(self, name: str, body: str) -> str:
        return _mathml(f"\\begin{{{name}}}{body}\\end{{{name}}}", "block")


def _mathml(latex: str, display: str) -> str:
    try:
        return convert(latex, display=display)
    except Exception:  # latex2mathml's errors share no base. A typo must not cost a finished run.
        return f"<code>{html.escape(latex)}</code>"


def _markdown(source: str) -> str:
    renderer = _MathMLRenderer(escape=False, exclude_anchor_links=True)
    return MarkdownWithMath(renderer=renderer).render(source)


@cache
def _exporter(code: bool) -> Any:
    return HTMLExporter(
        template_name="basic", exclude_input=not code, filters={"markdown2html": _markdown}
    )


def cells_html(node: Any, *, code: bool) -> str:
    return str(_exporter(code).from_notebook_node(node)[0])


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("ppce.cli"), autoescape=True)
    code_css = HtmlFormatter().get_style_defs(".highlight")
    return environment.get_template(template).render(code_css=code_css, **values)


def notebook_page(node: Any, title: str) -> str:
    return render("page.html", title=title, body=cells_html(node, code=True))
