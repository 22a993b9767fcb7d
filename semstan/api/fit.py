"""A model with its posterior."""

from semstan.api.refusals import refusals
from semstan.api.subjects.checks import Checks
from semstan.api.subjects.classes import Classes
from semstan.api.subjects.core import ModelLike
from semstan.api.subjects.effects import Effects
from semstan.api.subjects.estimates import Estimates
from semstan.api.subjects.files import Files
from semstan.api.subjects.hypotheses import Hypotheses
from semstan.api.subjects.interactions import Interactions
from semstan.api.subjects.items import Items
from semstan.api.subjects.moderation import Moderated
from semstan.api.subjects.pictures import Pictures
from semstan.api.subjects.revision import Revision
from semstan.api.subjects.series import TimeSeries
from semstan.api.subjects.surveys import Surveys
from semstan.api.subjects.writing import Writing
from semstan.inference.posterior import Posterior
from semstan.output.summary import run_line


class Fit[M: ModelLike](
    Checks,
    Classes,
    Effects,
    Estimates,
    Files,
    Hypotheses,
    Interactions,
    Items,
    Moderated,
    Pictures,
    Revision,
    Surveys,
    TimeSeries,
    Writing,
):
    """What `semstan.fit` returns. Start with `summary()`. Intervals are central, with probability `prob`."""

    model: M

    def __init__(self, model: M, posterior: Posterior, stan_code: str) -> None:
        super().__init__(model, posterior, stan_code)
        vars(self).update(refusals(type(self), self.fitted))

    def __repr__(self) -> str:
        return f"{run_line(self.fitted)} See fit.summary().\n{self.diagnostics!r}"
