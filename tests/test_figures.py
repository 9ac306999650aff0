"""The manual's figures are those that the benchmarks last printed."""

import subprocess

import figures
import pytest
from figures import ROOT


@pytest.mark.parametrize("page", figures.pages(ROOT), ids=lambda page: page.name)
def test_a_page_shows_the_stored_results(page):
    text = page.read_text()
    assert len(figures.PLACE.findall(text)) == text.count("<!-- figures"), "a place has no end"
    assert text == figures.filled(ROOT, text), "run python benchmarks/figures.py"
    assert "Not measured yet" not in text


def test_every_stored_result_is_shown():
    shown = [figures.result_file(ROOT, command) for command in figures.commands(ROOT)]
    assert sorted(ROOT.glob("benchmarks/results/*")) == sorted(shown)


def test_a_result_goes_from_its_command_to_its_places_and_outlives_a_failure(tmp_path):
    (script := tmp_path / "bench.py").write_text("print('| 1 |\\n\\n| 2 |')")
    (page := tmp_path / "README.md").write_text(
        "<!-- figures: python bench.py #2 -->\ntyped\n<!-- end -->\nprose\n"
        "<!-- figures: python bench.py #1 -->\n<!-- end -->\n"
    )
    (command,) = figures.commands(tmp_path)
    figures.measure(tmp_path, command)
    script.write_text("print('| 3 |'); 1 / 0")
    with pytest.raises(subprocess.CalledProcessError):
        figures.measure(tmp_path, command)
    figures.write(tmp_path)
    shown = [line for line in page.read_text().splitlines() if line and line[0] != "<"]
    assert shown == ["| 2 |", "prose", "| 1 |"]
    assert page.read_text().count("`python bench.py`, 20") == 2
