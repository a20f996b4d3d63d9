"""What a run's page says first."""

import nbformat
from bs4 import BeautifulSoup

from ppce.cli.pages import notebook_page
from ppce.notebook.summary.stored_runs import headline_of
from tests.runs import cells, chose, save_run


def figure(alt, **more):
    metadata = {"image/png": {"alt": alt, **more}}
    picture = nbformat.v4.new_output("display_data", {"image/png": "AA=="}, metadata=metadata)
    return nbformat.v4.new_code_cell("draw()", outputs=[picture])


def test_a_runs_page_opens_with_its_findings_and_its_headline_figure(tmp_path):
    prose = "# Why?\n\nSee [it](../docs/api.md#a) and [that](04_lexical.ipynb).\n\n## How"
    figures = [figure("toy"), figure("main", headline=True)]
    node = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(prose), *figures])
    findings = [{"topic": "<i>", "text": "It is <u>."}]
    folder = save_run(tmp_path, cells(0.5, partial=True), facts={"findings": findings})
    page = BeautifulSoup(notebook_page(node, "mine", folder), "html.parser")
    title, finding, partial = (tag.text for tag in page.select("h1, p")[:3])
    assert (title, finding, "partial" in partial) == ("Why?", "<i>. It is <u>.", True)
    assert [image["alt"] for image in page.select("img")] == ["main", "toy", "main"]
    assert [link["href"][:13] for link in page.select("a")] == ["data:text/csv", "#section-1"]
    assert len(page.select("details.code:not([open])")) == 2


def test_a_first_figure_does_not_stand_for_several_runs():
    plain = nbformat.v4.new_notebook(cells=[figure("first")])
    marked = nbformat.v4.new_notebook(cells=[figure("first"), figure("main", headline=True)])
    assert 'alt="first"' in headline_of(plain)
    assert headline_of(plain, marked=True) == ""
    assert 'alt="main"' in headline_of(marked, marked=True)


def test_a_run_that_states_no_finding_opens_with_its_choice(tmp_path):
    folder = save_run(tmp_path, chose(layer=4, score=0.8, usual=0.7), model="<u>")
    page = BeautifulSoup(notebook_page(nbformat.v4.new_notebook(), "mine", folder), "html.parser")
    assert [cell.text for cell in page.select("td")[:3]] == ["<u>", "layer 4, raw", "0.800"]


def test_a_run_that_saved_no_results_has_a_page_too(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1, "notebook": "a", "parameters": {}}')
    node = nbformat.v4.new_notebook(cells=[figure("only")])
    page = BeautifulSoup(notebook_page(node, "mine", tmp_path), "html.parser")
    assert (page.h1.text, page.img["alt"], page.a) == ("mine", "only", None)


def test_a_page_shows_a_pasted_image_and_no_raw_cell():
    pasted = nbformat.v4.new_markdown_cell("![pasted](attachment:a%20b.png) ![gone](attachment:c)")
    pasted.attachments = {"a b.png": {"image/png": "AA=="}}
    node = nbformat.v4.new_notebook(cells=[pasted, nbformat.v4.new_raw_cell("a private note")])
    page = BeautifulSoup(notebook_page(node, "mine"), "html.parser")
    assert page.img["src"] == "data:image/png;base64,AA=="
    assert ("gone" in page.text, "private" in page.text) == (True, False)
