import re
import runpy
from pathlib import Path

import pytest

import isl_jax as isl

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(EXAMPLES[page], names)
    assert "isl" in names


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["reference"]()
    assert page == (ROOT / "docs" / "api.md").read_text(), "Run make docs."
    assert {name for name in isl.__all__ if f"### {name}\n" not in page} == {"plot", "targets"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", title.replace(" ", "-")) for title in titles]
