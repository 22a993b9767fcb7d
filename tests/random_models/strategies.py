"""Hypothesis strategies for tests of the language: valid models without data, and damaged versions of them."""

from hypothesis import strategies as st

from random_models import RandomModel, random_model

DEBRIS = (
    *"+-*/^:;,()[]|~=<>#!?`\"'\n\r\t \0\\%é“",
    *("=~", "~~", ":=", "==", "<~", "~*~", "NA", "0", "1", "-1", "1e999", "1e300", "1e-320", "t0", "t3", "df", "shape"),
    *("f1", "f2", "fb", "y1", "y2", "x1", "b1", "s", "d", "level:", "level: 2\n", "group: 2\n", "\ngroup: C\n"),
    *("c(", "c(1, NA)*", "c(a, b)*", "0*", "1*", "NA*", "-1*", "b1*", "start(0)*", "upper(0)*", "efa(", "sqrt("),
    *('rv("s")*', 'rv("f1")*', 'equal("f1=~y2")*', 'prior("lkj(2)")*', 'prior("gamma(1,1)[sd]")*', 'label("")*'),
    *("\nf1 ~ f2\n", "\nf1 =~ 0\n", "\ny1 ~~ 0*y1\n", "\ny1 | t2\n", "\nb1 == 0\n", "\nx1 ~ y1\n", "\nf1 ~~ x1\n"),
)


def models():
    return st.integers(0, 2**32).map(lambda seed: random_model(seed, with_data=False))


@st.composite
def damaged_models(draw):
    """A valid model after a few random cuts, insertions and repeats. It may or may not still be valid."""
    text, options, *_ = draw(models())
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from((0, 0, 1, 2, 5, 30)))
        insert = draw(st.sampled_from(("", text[start:end] * 2)) | st.sampled_from(DEBRIS) | st.text(max_size=2))
        text = text[:start] + insert + text[end:]
    return RandomModel(text, options)
