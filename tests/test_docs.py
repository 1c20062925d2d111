"""The Python blocks of the README and the manual run, and print what is shown beneath them."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayeshap as bs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d*)?)")


def agrees(printed, shown):
    """The same words in the same order, and each number within 1% of the one shown.

    A decimal may also be off by one in its last place, since rounding can turn on the versions of
    numpy and of the model's library. Whole numbers under 100 must thus be equal.
    """
    found, expected = (NUMBER.split(" ".join(text.split())) for text in (printed, shown))
    return found[::2] == expected[::2] and all(map(is_close, found[1::2], expected[1::2]))


def is_close(printed, shown):
    found, expected = (float(text.replace(",", "")) for text in (printed, shown))
    decimals = len(shown.partition(".")[2])
    last_place = 1.001 * 10.0**-decimals if decimals else 0
    return abs(found - expected) <= max(0.01 * abs(expected), last_place)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("s6   44.61 0.32 after 1,004", True),
        ("s6 46.52 0.33 after 1,000", False),
        ("s6 -44.52 0.33 after 1,000", False),
        ("s6 44.52 0.35 after 1,000", False),
        ("s6 44.52 0.33 after 937", False),
        ("s5 44.52 0.33 after 1,000", False),
        ("s6 44.52 after 1,000", False),
    ],
)
def test_a_stale_block_is_noticed(printed, expected):
    assert agrees(printed, "s6 44.52 0.33 after 1,000") == expected


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.stem == "fastshap"))
        for page in PAGES
        if "```python" in page.read_text("utf-8")
    ],
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or agrees(printed, shown), f"It printed:\n{printed}"
    plt.close("all")


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    public = {*bs.__all__, *(f"fairness.{name}" for name in bs.fairness.__all__)}
    assert public - set(re.findall(r"bayeshap\.([\w.]+)", page)) == {"fairness"}


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', PAGES[0].read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_quickstart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    printed = capsys.readouterr().out
    assert "95% credible intervals" in printed
    assert "rule met" in printed
    assert (tmp_path / "quickstart.png").read_bytes().startswith(b"\x89PNG")
    plt.close("all")
