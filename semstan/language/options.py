"""Keywords to `Options`, each checked."""

from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import fields
from datetime import timedelta
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np

from semstan.errors import SemstanError, did_you_mean, mapped, whole
from semstan.ir.families import LINKS, family_named
from semstan.ir.nesting import Cluster
from semstan.language.distributions import parse_prior
from semstan.language.prior_sets import key_text
from semstan.language.rotation import checked_rotation
from semstan.language.shrinkage import checked_shrinkage
from semstan.options import Centre, Options, duration

CHOICES = {
    "identification": ("marker", "standardized", "effects"),
    "kind": ("sem", "growth", "lavaan"),
    "link": LINKS,
    "missing": ("model", "listwise"),
    "form": ("marginal", "conditional"),
    "latent_covariance": ("cholesky", "correlation", "covariance"),
}
CENTRES = ("grand", "cluster")
EQUALITY_WORDS = (
    *("loadings", "intercepts", "means", "thresholds", "regressions"),
    *("residuals", "residual.covariances", "lv.variances", "lv.covariances"),
)
LOCATION_WORDS = ("intercepts", "thresholds", "means")  # what differs between classes by default
# lavaan's and blavaan's keywords that have another name here, or no counterpart.
_FOREIGN = {
    "sampling_weights": "Write weights=.",
    "ids": "Write psu=.",
    "tinterval": "Write time_step=.",
    "std_lv": 'Write identification="standardized".',
    "effect_coding": 'Write identification="effects".',
    **dict.fromkeys(
        ("auto_var", "auto_fix_first", "auto_fix_single", "auto_cov_lv_x", "auto_cov_y", "int_ov_free", "int_lv_free"),
        'Write kind="sem" for all defaults of sem(), or kind="lavaan" for free observed intercepts and no others.',
    ),
    "rotation_args": 'A target is rotation={"f1": ["x1", "x2"], ...}, and uncorrelated factors orthogonal=True.',
    "center": "Write centre=.",
    "meanstructure": "Every model has a mean structure.",
    "estimator": "Estimation is always Bayesian.",
    "parameterization": "Ordinal items always use the theta parameterization.",
    "n_chains": "Write chains=.",
    "burnin": "Write warmup=.",
    "sample": "Write draws=.",
    "dp": "Write priors=.",
    "wiggle": 'Write group_similar={"intercepts": 0.1}.',
}


def require_known(keywords: Iterable[str], others: Iterable[str] = ()) -> None:
    """`others` are the keywords that the caller takes beside those of `Options`."""
    known = [*(option.name for option in fields(Options)), *others]
    for name in keywords:
        if name not in known:
            hint = _FOREIGN.get(name.replace(".", "_")) or did_you_mean(name, known).strip()
            raise SemstanError(f"There is no option called {name}. {hint}".rstrip())


def checked(**keywords: Any) -> Options:
    require_known(keywords)
    given = {name: value for name, value in keywords.items() if value is not None or name in CHOICES.keys() - {"kind"}}
    options = Options(**{name: _value(name, value) for name, value in given.items()})
    if options.latent_covariance != "cholesky" and options.form != "conditional":
        raise SemstanError(f'latent_covariance="{options.latent_covariance}" needs form="conditional".')
    if options.centred is not None and options.form != "conditional":
        raise SemstanError(
            f'centred={options.centred} needs form="conditional", where latents are parameters. To centre predictors, '
            'write centre="grand".'
        )
    if options.group is not None and options.group == options.cluster:
        raise SemstanError(f"{options.group} cannot be both the group= and the cluster= column.")
    if options.time is None and options.time_step is not None:
        raise SemstanError("time_step= needs time=, the column that has each row's time.")
    if options.time is not None and options.time in (options.group, *options.id_columns((options.time,))):
        raise SemstanError(f"{options.time} is the time= column, so it cannot name the groups or the clusters too.")
    if isinstance(options.weights, Mapping) and options.cluster is None:
        raise SemstanError('Weights by level need a two-level model, and cluster=. With one level, write weights="w".')
    if isinstance(options.weights, str) and isinstance(options.cluster, str):
        raise SemstanError(
            f'A two-level model needs the level of each weight: weights={{"between": "{options.weights}"}} for those '
            'of clusters, and "within" for those of rows given their cluster, or both. A total weight is their product.'
        )
    for word in sorted(set(options.group_equal) & set(options.group_similar)):
        raise SemstanError(f"{word} is in both group_equal and group_similar. Choose one.")
    for option in ("class_varying", "class_equal"):
        if getattr(options, option) and options.classes is None:
            raise SemstanError(f"{option}= needs classes=, the number of latent classes.")
    for word in sorted(set(options.class_varying) & set(options.class_equal)):
        raise SemstanError(f"{word} is in both class_varying and class_equal. Choose one.")
    for name in sorted(set(options.families) & set(() if isinstance(options.ordered, bool) else options.ordered)):
        raise SemstanError(f"{name} is in both ordered and families. Choose one.")
    return options


def _value(name: str, value: Any) -> Any:
    if name in CHOICES:
        return _word(name, value, CHOICES[name])
    if name in ("orthogonal", "orient", "centred", "ordered") and isinstance(value, bool | np.bool_):
        return bool(value)
    if name == "centre":
        return _centre(value)
    if name == "centred":
        raise SemstanError(
            f"centred must be True or False, not {value!r}: it says how the conditional form writes latent variables. "
            "Predictors are centred by centre=."
        )
    if name in ("orthogonal", "orient"):
        raise SemstanError(f"{name} must be True or False, not {value!r}.")
    if name == "weights" and isinstance(value, Mapping) and value:
        return {_word(name, level, ("within", "between")): _value(name, column) for level, column in value.items()}
    if name == "cluster" and not isinstance(value, str):
        return _cluster(value)
    if name == "time_step":
        return _time_step(value)
    if name in ("weights", "strata", "psu", "group", "cluster", "time"):
        if not isinstance(value, str):
            raise SemstanError(f"{name} must be the name of one column, not {type(value).__name__}.")
        return value
    if name == "rotation":
        return checked_rotation(value)
    if name in ("cross_loadings", "residual_covariances"):
        return checked_shrinkage(name, value)
    if name == "classes":
        return whole(name, value)
    if name == "class_equal":
        return tuple(_word(name, word, LOCATION_WORDS) for word in _texts(name, value))
    if name in ("group_equal", "class_varying"):
        return tuple(_word(name, word, EQUALITY_WORDS) for word in _texts(name, value))
    if name in ("group_partial", "ordered", "auxiliary"):
        return _texts(name, value)
    if name == "missing_codes":
        if isinstance(value, Mapping):
            return {column: _codes(codes) for column, codes in mapped(name, value, '{"age": [999]}').items()}
        return _codes(value)
    if name == "group_similar":
        pairs = mapped(name, value, '{"intercepts": 0.1}').items()
        return {_word(name, word, EQUALITY_WORDS): _sd(word, sd) for word, sd in pairs}
    if name == "families":
        pairs = mapped(name, value, '{"visits": "poisson"}').items()
        return {column: family_named(str(family)).text for column, family in pairs}
    if isinstance(value, Mapping):
        value = {_key(key): text for key, text in value.items()}
    return {key: _prior(key, text) for key, text in mapped(name, value, '{"loadings": "normal(0, 1)"}').items()}


def _cluster(value: Any) -> Cluster:
    """The order of a list numbers the levels, so a set won't do."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping | Set) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise SemstanError(
            'cluster must be the name of one column, nested columns as in "school/class", or a list of crossed ones, '
            f"not {type(value).__name__}{' of other things' if names else ''}."
        )
    for name in (name for name in names if names.count(name) > 1):
        raise SemstanError(f"cluster= has {name} twice.")
    return str(names[0]) if len(names) == 1 else tuple(map(str, names))


def _time_step(value: Any) -> float | str:
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 < float(value) < inf:
            return float(value)
    duration(str(value))
    return str(value)


def _centre(value: Any) -> Centre:
    if isinstance(value, bool | np.bool_):
        raise SemstanError(
            f'centre takes "grand", "cluster" or {{"x": "grand"}}, not {value}. It centres predictors, while centred= '
            "says how the conditional form writes latent variables."
        )
    if isinstance(value, str):
        return _word("centre", value, CENTRES)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return dict.fromkeys(_texts("centre", value), "grand")
    return {name: _word("centre", kind, CENTRES) for name, kind in mapped("centre", value, '{"x": "grand"}').items()}


def _key(key: Any) -> Any:
    """A tuple of names as one string, which is how the command line and files have it."""
    return key_text(key) if isinstance(key, tuple) and key and all(isinstance(name, str) for name in key) else key


def _word(option: str, word: Any, choices: Collection[str]) -> str:
    if not isinstance(word, str) or word not in choices:
        hint = did_you_mean(str(word), choices)
        raise SemstanError(f"{option} does not take {word!r}.{hint} The choices are {', '.join(choices)}.")
    return word


def _texts(option: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        raise SemstanError(f"{option} takes a list, even of one: {option}=[{value!r}].")
    texts = tuple(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else (None,)
    if not all(isinstance(text, str) for text in texts):
        raise SemstanError(f"{option} takes a list of names, not {value!r}.")
    return tuple(dict.fromkeys(map(str, texts)))


def _codes(value: Any) -> tuple[float, ...]:
    codes = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (None,)
    if not all(isinstance(code, Real) and not isinstance(code, bool) and isfinite(code) for code in codes):
        raise SemstanError(
            f'missing_codes takes a list of numbers, or lists by column as in {{"age": [999]}}, not {value!r}.'
        )
    return tuple(dict.fromkeys(map(float, codes)))


def _sd(word: str, sd: Any) -> float:
    if isinstance(sd, bool) or not isinstance(sd, Real) or not 0 < float(sd) < inf:
        raise SemstanError(f"group_similar needs a positive SD for the differences in {word}, not {sd!r}.")
    return float(sd)


def _prior(key: str, text: Any) -> str:
    if not isinstance(text, str):
        raise SemstanError(f'The prior for {key} must be text such as "normal(0, 1)", not {text!r}.')
    parse_prior(text)
    return text
