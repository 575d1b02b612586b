import base64
import re

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

Figure = pytest.importorskip("matplotlib.figure").Figure

NASTY = r"<b>$x$ $\nope$"


@pytest.fixture
def report(data):
    groups = data.recorded.replace({"A": NASTY})
    return fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=groups, X=data.X)


def test_the_page_is_whole_and_keeps_text_as_text(report, tmp_path):
    report.to_html(tmp_path / "audit.html", title="<script>é")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    for html in (page, report._repr_html_()):
        assert not re.search("<b>|<script|href=", html)
        assert "&lt;b&gt;$x$" in html
        assert f"{report.gap('equalized_odds').high:.3f}]" in html
    assert all(part in page for part in ("Assumptions", "Worst-case", "calibration error"))
    images = [
        base64.b64decode(s.partition(",")[2]).decode() for s in re.findall('src="(.*?)"', page)
    ]
    assert len(images) == 5
    assert "&lt;b&gt;$x$" in images[1]
    assert "&lt;b&gt;$x$" in images[-1]


def test_the_page_withholds_what_would_expose_a_person(data):
    groups, score = np.r_[["Z"], data.sensitive_features[1:]], np.r_[777.125, data.X[1:, 0]]
    report = fp.audit(None, score, sensitive_features=groups)
    assert "777.125" in repr(report)
    page = re.sub('src=".*?"', "", report.to_html())
    assert not re.search(r"77\d\.\d", page)
    assert "withheld" in page
    assert "&#39;Z&#39;</td>" in page
    assert f"{report.gap('mean_prediction', groups=['A', 'B']).high:.3f}]" in page


def test_the_plot_shows_the_intervals(report):
    ax = Figure().subplots()
    assert report.plot("selection_rate", ax=ax) is ax
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, report.by_group[["selection_rate_low", "selection_rate_high"]])


def test_comparisons_are_with_the_reference(report):
    row = report.compare("B").loc["ratio", "precision", NASTY]
    assert row.to_dict() == vars(report.ratio("precision", NASTY, "B"))


def test_bounds_on_the_page_do_not_give_away_a_single_unknown_row(data):
    groups = np.r_[[None], data.sensitive_features[1:]]
    assert "Worst-case" not in fp.audit(None, data.X[:, 0], sensitive_features=groups).to_html()


def test_displays_say_why_a_gap_is_missing_and_do_not_round_one_to_zero(data):
    assert "only one group" in repr(fp.audit(None, [0, 1], sensitive_features=["a", "a"]))
    tiny = fp.audit(None, 1e-6 * data.X[:, 0], sensitive_features=data.recorded)
    assert f"{tiny.gap('mean_prediction').value:.2g} [" in repr(tiny)


def test_a_report_opens_with_who_fares_worst(report):
    ratio = report.ratio("selection_rate", "B", NASTY)
    text = " ".join(repr(report).split())
    assert text.startswith("The selection rate is lowest for B")
    assert f"ratio is {ratio.value:.3f}, with a 95% interval from {ratio.low:.3f} to" in text[:200]
    assert f"{ratio.n_known} have their group on record and {ratio.n_unknown:,} do not" in text
    assert text.partition("Gaps")[0].count(f"{ratio.n_unknown:,}") == 1


def test_bounds_a_missing_estimate_and_a_change_open_with_their_finding(data):
    y_pred, groups = data.X[:, 0] > 0, data.recorded
    bounds = fp.audit(None, y_pred, sensitive_features=groups, infer_groups=False)
    high = bounds.gap("demographic_parity").high
    assert repr(bounds).startswith(
        f"The demographic parity gap has bounds from 0.000 to {high:.3f}"
    )
    blank = fp.audit(None, y_pred, sensitive_features=groups.where(y_pred))
    assert repr(blank).startswith("Selection rate: rows with some label and decision never")
    both = fp.compare_models(None, {1: y_pred, 2: data.X[:, 0] > 0.2}, sensitive_features=groups)
    moved = both.change(2, 1).ratio("selection_rate", "B")
    assert f"interval from {moved.low:.3f} to {moved.high:.3f}." in " ".join(
        repr(both)[:200].split()
    )


def test_the_page_has_a_section_for_each_question_and_keeps_all_names_as_text(data):
    X, score = data.X, expit(data.X[:, 0])
    halves = np.where(X[:, 1] > 0, NASTY, "z")
    both = fp.compare_models(
        data.y,
        {"now": score > 0.5, NASTY: score > 0.55},
        y_score={"now": score, NASTY: score},
        sensitive_features={"kind": data.sensitive_features, NASTY: np.resize(["u", "v"], 1500)},
        metrics=["selection_rate", "calibration", {NASTY: X[:, 2]}],
        control_features=halves,
        periods=halves[::-1],
    )
    given = {"sensitive_features": data.sensitive_features, "n_points": 2}
    frontier = fp.fairness_frontier(LogisticRegression(), X, data.y, **given)
    drivers = both["now"].drivers({NASTY: X[:, 0]}, "B,u")
    page = both.to_html(date="1 May", drivers=drivers, frontier=frontier)
    headings = " ".join(re.findall("<h2>(.*?)</h2>", page))
    for part in "By kind", "similar", "drives", "time", "The score", "From now to", "The search":
        assert part in headings
    assert "Model: now · 1 May · fairlearn_partial" in page
    assert not re.search("<b>|<script|href=|compliant", page)
    assert f"{both.change(NASTY, 'now').ratio('selection_rate', 'B,u').low:.3f}," in page
    with pytest.raises(ValueError, match="that this report is from"):
        both["now"].marginal("kind").to_html(comparison={"now": None})


def test_plots_have_their_reference_lines(report):
    ax = report.plot_ratios(ax=Figure().subplots())
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [1, 0.8]
    sensitivity = report.sensitivity("demographic_parity")
    mark = sensitivity.plot(Figure().subplots()).lines[-1].get_xydata()
    np.testing.assert_array_equal(mark, [[sensitivity.tipping_point, 0]])
