"""The driver: model text and data in, each stage in turn, a fit out."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semstan.analysis.priors.listing import prior_records
from semstan.api.reading import ModelText, kept, read_problem
from semstan.data.dataset import Dataset
from semstan.engines.export import export
from semstan.errors import SemstanError, whole
from semstan.inference.inits import Start
from semstan.inference.posterior import Change, Posterior
from semstan.inference.problem import Problem
from semstan.inference.settings import checked_code, checked_settings
from semstan.ir.shared import shared
from semstan.ir.table import Spec
from semstan.ir.turning import turning_rows
from semstan.ir.values import parameter_frame
from semstan.language.options import require_known
from semstan.options import Options
from semstan.output.highlighting import StanCode
from semstan.planning.plan import Plan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from semstan.api.fit import Fit
    from semstan.output.diagrams.diagram import Diagram
    from semstan.output.equations.document import Latex
    from semstan.output.labels import LabelsLike

type Code = str | os.PathLike[str]  # a Stan program, or its file


class Model:
    """A checked model with its data, priors and Stan program. Nothing is sampled until `sample` is called.

    `model` is lavaan-style syntax, or the path of a file of it. `data` is a data frame or anything that pandas can
    make one of, a file's path, `Moments`, or a list of imputed frames. The options are `identification`, `kind`,
    `orthogonal`, `group`, `group_equal`, `group_partial`, `group_similar`, `classes`, `class_varying`,
    `class_equal`, `cluster`, `time`, `time_step`, `ordered`, `link`, `families`,
    `priors`, `missing`, `missing_codes`, `auxiliary`, `centre`, `form`, `latent_covariance`, `centred`, `orient`,
    `weights`, `strata`, `psu`, `rotation`, `cross_loadings` and `residual_covariances`.
    """

    text: str
    options: Options
    spec: Spec
    datasets: tuple[Dataset, ...]

    source: Any = None  # a mixture's data as they were given, which have its distal outcomes
    _has_edited_priors = False

    def __init__(self, model: ModelText, data: Any = None, **options: Any) -> None:
        text, problem = read_problem(model, data, options)
        if problem.unidentified:
            raise problem.unidentified
        vars(self).update(text=text, options=problem.options, datasets=problem.datasets)
        vars(self).update(_problem=problem, spec=problem.reported, source=kept(data) if self.options.classes else None)
        _ = problem.program  # what can't be written in Stan is refused now

    def __setattr__(self, name: str, value: object) -> None:
        if name in Model.__annotations__ or hasattr(type(self), name):
            raise AttributeError(
                f"A model's {name} can't be changed: what is sampled follows from its text, data and options. Make a "
                "new Model, or run an edited copy of the program with model.sample(code=...)."
            )
        super().__setattr__(name, value)

    @cached_property
    def _problem(self) -> Problem:
        return Problem.of(self.spec, self.options, self.datasets)

    @property
    def dataset(self) -> Dataset | None:
        """The rows that are used; of the first frame, if there are imputed ones."""
        return self.datasets[0] if self.datasets else None

    @property
    def parameters(self) -> "pd.DataFrame":
        """A row for each parameter: `lhs op rhs group level latent_class label free value prior`."""
        frame = parameter_frame(self.spec)
        return frame.assign(prior="") if self._has_edited_priors else frame

    @property
    def n_parameters(self) -> int:
        return self.spec.n_parameters

    @cached_property
    def priors(self) -> "pd.DataFrame":
        """Each free parameter's prior with its numbers, and a note on its scale and any truncation."""
        import pandas as pd

        records = prior_records(shared(self._problem.spec), self._problem.stated, self._problem.widened)
        table = pd.DataFrame(list(records), columns=["parameter", "prior", "note"])
        turning = table["parameter"].isin([self.spec.row_name(self.spec.rows[at]) for at in turning_rows(self.spec)])
        return table.assign(note=table["note"].mask(turning, ("before rotation; " + table["note"]).str.rstrip("; ")))

    @property
    def plan(self) -> Plan:
        """Which latent variables the program integrates out exactly, which by quadrature, and which it samples."""
        return self._problem.plan

    @property
    def plan_description(self) -> str:
        """The plan in a sentence or two."""
        return self.plan.description

    @cached_property
    def stan_code(self) -> StanCode:
        """The plain program, which is written to be read and edited. A fit's `stan_code` is the one that ran."""
        return StanCode(self._problem.plain.code)

    @cached_property
    def stan_data(self) -> dict[str, Any]:
        """The data for `stan_code`, with the quadrature nodes that the mode calls for; of the first imputed frame."""
        from semstan.inference.sampling import program_data

        self._require_data("Stan data")
        return program_data(self._problem)

    def log_likelihood(self, values: "pd.DataFrame") -> float:
        """At a frame of `lhs op rhs group level latent_class est`, with all constants and no latent variable left.

        The result has an attribute `error`, which is 0 where it is exact. Imputed frames give their mean.
        """
        from semstan.numerics.total import total_log_likelihood

        self._require_data("A log-likelihood")
        return total_log_likelihood(self.spec, values, self.datasets)

    def equations(self, priors: bool = False) -> "Latex":
        """The equations and distributions as LaTeX, in the symbols of `stan_code`. A notebook typesets them."""
        from semstan.output.equations.document import equations

        if priors:
            self._require_own_priors("equations(priors=True)")
        return equations(self._problem.plain, priors, self.spec.exploratory)

    def diagram(
        self,
        path: str | os.PathLike[str] | None = None,
        group: str | None = None,
        labels: "LabelsLike" = None,
        positions: Mapping[str, tuple[float, float]] | None = None,
        latent_class: int | None = None,
    ) -> "Diagram":
        """A path diagram with labels, symbols and fixed values, written to a .svg, .png or .pdf `path` if given."""
        from semstan.output.diagrams.diagram import View, model_diagram
        from semstan.output.equations.symbols import Symbols
        from semstan.output.labels import labels_for

        view = View(group, labels_for(labels, self.datasets), positions, latent_class)
        return model_diagram(self.spec, Symbols(self._problem.plain).spelled(), view).saved(path)

    def export(self, folder: str | os.PathLike[str], code: Code | None = None) -> Path:
        """Write the program (or your edited `code`), its data and starts, and the commands that run them in CmdStan."""
        from semstan.inference.exporting import fingerprint, plain_run

        self._require_one_run()
        self._require_unedited(code is not None)
        return export(folder, *plain_run(self._problem, checked_code(code)), fingerprint(self._problem))

    def read(self, folder: str | os.PathLike[str]) -> "Fit[Model]":
        """The fit from the draws that CmdStan wrote into a folder of `export`. Its program may have been edited."""
        from semstan.inference.reading import read_run

        self._require_one_run()
        return self._fit(*read_run(self._problem, Path(folder).expanduser()))

    def sample(
        self,
        chains: int = 4,
        draws: int = 1000,
        warmup: int | None = None,
        thin: int = 1,
        seed: int | None = None,
        inits: Start | Sequence[Start] | None = None,
        target_accept: float | None = None,
        prior_only: bool = False,
        progress: bool = True,
        backend: str = "stanli",
        tuned: bool = True,
        code: Code | None = None,
        starts: int | None = None,
    ) -> "Fit[Model]":
        """Keep `draws` draws of each chain. `warmup` and `target_accept` are chosen to suit the posterior.

        `tuned=False` is Stan as it comes: `stan_code` itself, random starts, Stan's own warmup, and no second try.
        `code` is an edited copy of `stan_code`, or its file, to be run in its place.
        `starts` is the number of partitions from which a mixture's modes are searched for.
        """
        from semstan.inference.sampling import sample

        run = chains, draws, warmup, thin, seed, inits, target_accept, prior_only, progress, backend, tuned, code
        settings = checked_settings(self._problem.spec, *run, starts)
        self._require_unedited(code is not None)
        if not prior_only:
            self._require_data("A posterior")
            if self.options.is_survey:  # other models need not wait for SciPy
                from semstan.inference.survey.rescaling import require_rescalable

                require_rescalable(self._problem)
        return self._fit(*sample(self._problem, settings))

    def _fit(self, problem: Problem, posterior: Posterior, code: str) -> "Fit[Model]":
        from semstan.api.fit import Fit
        from semstan.inference.rotated import rotated_posterior

        self._require_unedited(bool(posterior.edited))
        if self.options.is_survey:
            from semstan.inference.survey.rescaling import rescaled_posterior

            posterior = rescaled_posterior(problem, posterior)
        if problem.written:
            posterior = rotated_posterior(problem.reported, problem.datasets, posterior)
        model = self
        if problem is not self._problem:  # with wider priors, or auxiliary variables
            model = copy.copy(self)
            vars(model).update(_problem=problem, spec=problem.reported, datasets=problem.datasets)
            for outdated in ("priors", "stan_code", "stan_data"):
                vars(model).pop(outdated, None)
        return Fit(model._as_edited(posterior), posterior, code)

    def _as_edited(self, posterior: Posterior) -> "Model":
        """A fit's model must not list priors that its program didn't have."""
        from semstan.results.edits import has_changed, priors_table

        if (changed := has_changed(posterior, Change.PRIORS)) == self._has_edited_priors:
            return self
        model = copy.copy(self)
        vars(model).update(priors=priors_table(), _has_edited_priors=changed)
        if not changed:  # the model of an edited fit was sampled again, as it is written
            del vars(model)["priors"]
        return model

    def plot_prior_predictive(
        self,
        names: Sequence[str] | str | None = None,
        kind: str = "distributions",
        group: str | None = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> "Figure":
        """Data sets drawn from the priors, beside the data if there are any."""
        self._require_own_priors("plot_prior_predictive()")
        prior = self.sample(2, max(500, whole("draws", draws or 1, 1)), seed=seed, prior_only=True, progress=False)
        return prior.plot_predictive(names, kind, group=group, prob=prob, draws=draws)

    def __str__(self) -> str:
        rows = f", {len(self.datasets[0]):,} rows" if self.datasets else ""
        records = self.priors.to_numpy().tolist()
        left, middle = (max((len(record[column]) for record in records), default=0) for column in (0, 1))
        priors = [f"  {name:{left}}  {prior:{middle}}  {note}".rstrip() for name, prior, note in records]
        equations = [f"  {line}" for line in self.spec.equations]
        title = f"semstan model: {self.n_parameters} free parameters{rows}"
        return "\n".join([title, *equations, "", self.plan_description, "", "Priors", *priors])

    __repr__ = __str__

    def _require_one_run(self) -> None:
        self._require_data("An export")
        if len(self.datasets) > 1:
            raise SemstanError("An export is one run on one data set. Export a model of each imputed frame in turn.")
        if not self.n_parameters:
            raise SemstanError("Every parameter of this model is fixed, so there is no run to export.")

    def _require_unedited(self, edited: bool) -> None:
        if edited and self.options.is_survey:
            raise SemstanError(
                "A model with weights=, strata= or psu= can't run an edited program, since what that adds or changes "
                "could not be rescaled to the design. Use := for new quantities, and priors= for other priors."
            )
        if edited and self.spec.exploratory:
            raise SemstanError(
                "A model with efa() can't run an edited program, since what that adds or changes could not be rotated. "
                "Write the unrotated model that model.stan_code shows as an ordinary one, and edit its program."
            )

    def _require_own_priors(self, what: str) -> None:
        if self._has_edited_priors:
            from semstan.results.edits import refuse

            refuse(Change.PRIORS, f"fit.model.{what}")

    def _require_data(self, what: str) -> None:
        if not self.datasets:
            raise SemstanError(f"{what} needs data: pass them as the second argument, after the model.")


SAMPLING_DEFAULTS = {name: one.default for name, one in signature(Model.sample).parameters.items() if name != "self"}


def pop_sampling(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of `Model.sample` out of `options`."""
    return {name: options.pop(name) for name in SAMPLING_DEFAULTS if name in options}


def fit(model: ModelText, data: Any = None, **options: Any) -> "Fit[Model]":
    """Fit a model to data. The options are those of `Model` and of `Model.sample`."""
    require_known(options, SAMPLING_DEFAULTS)
    sampling = pop_sampling(options)
    return Model(model, data, **options).sample(**sampling)


def stan_code(model: ModelText, data: Any = None, **options: Any) -> StanCode:
    """The Stan program, also of a fragment that is not identified. Data are needed only for categories and groups."""
    return StanCode(read_problem(model, data, options)[1].plain.code)


def load(path: str | os.PathLike[str]) -> "Fit[Model]":
    """Read a file that `Fit.save` wrote. Nothing is sampled, and nothing in the file is run."""
    from semstan.api.fit import Fit
    from semstan.output.saved.storage import read

    fitted, provenance = read(path)
    model = Model.__new__(Model)  # as it was fitted, whatever the defaults have become since
    vars(model).update(spec=fitted.spec, options=fitted.options, datasets=fitted.datasets)
    vars(model).update(text=provenance.text, priors=provenance.priors)
    loaded = Fit(model._as_edited(fitted.posterior), fitted.posterior, provenance.stan_code)
    loaded.versions = dict(provenance.versions)
    return loaded
