import numpy as np
import pandas as pd
import pytest
from prepared import prepared
from scipy.stats import norm

from semstan import Model, SemstanError

CUTS = "a*t1 + b*t2 + c*t3 + d*t4"
TIED = f"before | {CUTS}; after | {CUTS}; after ~ NA*1"
WORDS = ["never", "rarely", "at times", "often", "always"]


def waves(before=(1, 2, 3, 4), after=(2, 3, 4, 5), scale=None):
    frame = pd.DataFrame({"before": np.resize(before, 120), "after": np.sort(np.resize(after, 120))})
    return frame.astype(pd.CategoricalDtype(scale, ordered=True)) if scale else frame


@pytest.mark.parametrize("scale", [None, range(1, 6)])
def test_tied_thresholds_are_the_same_cuts_where_each_wave_lacks_a_category(scale):
    frame, cuts, shift = waves(scale=scale), np.array([-1, -0.3, 0.4, 1.2]), 0.7
    model = Model(TIED + "; before ~~ 0*after", frame)
    values = model.parameters.assign(est=lambda table: table.label.map(dict(zip("abcd", cuts, strict=True))))
    values["est"] = values.est.fillna(values.value).fillna(shift)
    shares = [np.diff(norm.cdf([-np.inf, *(cuts - mean), np.inf])) for mean in (0, shift)]
    assert model.log_likelihood(values) == pytest.approx(30 * np.log([*shares[0][:4], *shares[1][1:]]).sum())


@pytest.mark.parametrize(
    "text",
    [
        "before | a*t1 + b*t2; after | a*t1 + b*t2",
        "before | a*t2; after | b*t2; a == b",
        'before | t2; after | equal("before|t2")*t2',
    ],
)
def test_every_way_of_tying_lines_up_plain_codes(text):
    spec, dataset = prepared(text, waves(before=(1, 2, 3, 4, 5)))
    assert spec.categories["after"] == (1, 2, 3, 4, 5) and dataset.column("after")[0] == 2


@pytest.mark.parametrize("scale", [None, range(1, 6)])
def test_thresholds_tied_by_their_numbers_are_never_different_cuts(scale):
    text = "before | t1 + t2 + t3; after | t1 + t2 + t3; .p2. == .p5."
    with pytest.raises(SemstanError, match=r"Thresholds of .*after are tied"):
        prepared(text, waves(scale=scale))
    assert Model(text, waves(after=(1, 2, 3, 4), scale=scale)).n_parameters == 5


def test_words_are_lined_up_even_if_each_wave_declares_only_its_own():
    frame = waves(WORDS[:4], WORDS[1:])
    own = {"before": pd.CategoricalDtype(WORDS[:4], True), "after": pd.CategoricalDtype(WORDS[1:], True)}
    for declared in (frame.astype(own), frame.astype(pd.CategoricalDtype(WORDS, True))):
        assert prepared(TIED, declared)[0].categories == dict.fromkeys(frame, tuple(WORDS))


def test_a_written_threshold_is_the_declared_cut():
    assert prepared("after | 0*t2", waves(scale=range(1, 7)))[0].categories["after"] == (1, 2, 3, 4, 5)


@pytest.mark.parametrize(
    ("text", "frame", "after"),
    [
        (TIED, waves(scale=range(7)), (1, 2, 3, 4, 5)),
        ("before | a*t1 + b*t2 + c*t3; after | b*t1 + c*t2 + d*t3", waves(scale=range(1, 6)), (2, 3, 4, 5)),
        ("before | a*t1; after | a*t1", waves((0, 1), (1, 2)), (1, 2)),
        ("before | a*t1; after | a*t1", waves((1, 2, 3, 4, 5), (1, 2, 3)), (1, 2, 3)),
        ("before | a*t1 + b*t2; after | a*t1 + b*t2", waves((1, 2, 3), (10, 20, 30)), (10, 20, 30)),
    ],
)
def test_no_category_is_added_that_the_text_does_not_need(text, frame, after):
    assert prepared(text, frame)[0].categories["after"] == after


def test_codes_that_may_be_one_scale_or_two_are_refused():
    with pytest.raises(SemstanError, match="share the scale 1, 2, 3, 4, 5, write its thresholds t1 to t4"):
        prepared("before | a*t1 + b*t2 + c*t3; after | a*t1 + b*t2 + c*t3", waves())
