import numpy as np
import pytest

from semstan.errors import SemstanError
from semstan.language.options import checked
from semstan.options import Options


def test_none_and_any_kind_of_list_are_taken():
    found = checked(priors=None, families=None, group=None, ordered=np.array(["a", "b"]), orthogonal=np.True_)
    assert found == Options(ordered=("a", "b"), orthogonal=True)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"identifcation": "marker"}, "Did you mean identification?"),
        ({"group.equal": []}, "Did you mean group_equal?"),
        ({"sampling_weights": "w"}, "Write weights="),
        ({"std_lv": True}, "standardized"),
        ({"identification": "standardised"}, "Did you mean standardized?"),
        ({"missing": ["model"]}, "The choices are"),
        ({"group_equal": "loadings"}, "takes a list"),
        ({"group_equal": ["loadngs"]}, "Did you mean loadings?"),
        ({"ordered": "u1"}, "takes a list"),
        ({"ordered": [1]}, "list of names"),
        ({"group": ["a", "b"]}, "one column"),
        ({"orient": "yes"}, "True or False"),
        ({"families": {"y": "poison"}}, "Did you mean poisson?"),
        ({"families": "poisson"}, "takes a mapping"),
        ({"families": {"y": "poisson"}, "ordered": ["y"]}, "both ordered and families"),
        ({"priors": {"loadings": 3}}, "must be text"),
        ({"group_similar": {"intercepts": 0}}, "positive SD"),
        ({"group_similar": {"intercepts": 0.1}, "group_equal": ["intercepts"]}, "Choose one"),
        ({"group": "a", "cluster": "a"}, "cannot be both"),
        ({"latent_covariance": "covariance"}, 'form="conditional"'),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(SemstanError) as caught:
        checked(**keywords)
    assert words in str(caught.value)
