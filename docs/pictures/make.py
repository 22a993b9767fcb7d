"""Make the pictures in this folder, and the Stan program in the README. It needs the extra `diagram`."""

import re
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import semstan

HERE = Path(__file__).parent
README = HERE.parents[1] / "README.md"
PANEL = """
RIx =~ 1*x1 + 1*x2 + 1*x3; RIy =~ 1*y1 + 1*y2 + 1*y3
wx1 =~ 1*x1; wx2 =~ 1*x2; wx3 =~ 1*x3; wy1 =~ 1*y1; wy2 =~ 1*y2; wy3 =~ 1*y3
wx2 ~ a*wx1 + b*wy1; wx3 ~ a*wx2 + b*wy2; wy2 ~ c*wx1 + d*wy1; wy3 ~ c*wx2 + d*wy2
RIx ~~ RIx + RIy; RIy ~~ RIy; wx1 ~~ wx1 + wy1; wy1 ~~ wy1
wx2 ~~ u*wx2 + r*wy2; wx3 ~~ u*wx3 + r*wy3; wy2 ~~ v*wy2; wy3 ~~ v*wy3
"""


def with_few_colours(png: BytesIO) -> bytes:
    """A palette makes a chart's file a third of the size."""
    small = BytesIO()
    Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(small, "png", optimize=True)
    return small.getvalue()


def save(name: str, figure: Figure) -> None:
    png = BytesIO()
    figure.savefig(png, format="png", dpi=100)
    (HERE / f"{name}.png").write_bytes(with_few_colours(png))


def for_the_readme() -> None:
    model = semstan.example("factor").model(form="conditional")
    program = f"```stan\n{model.stan_code.rstrip()}\n```"
    page = re.sub(r"```stan\n.*?```", lambda _: program, README.read_text("utf-8"), count=1, flags=re.DOTALL)
    README.write_text(page, "utf-8")
    model.sample(seed=1).diagram(HERE / "factor.svg", standardized=False)


def for_the_docs() -> None:
    semstan.example("sem").fit(seed=1).diagram(HERE / "sem.svg")
    semstan.example("nonlinear_multilevel").model().diagram(HERE / "nonlinear_multilevel.svg")
    semstan.Model(PANEL, kind="lavaan").diagram(HERE / "panel.svg")

    sceptic = semstan.example("regression").fit(priors={"y ~ x1:x2": "normal(0, 0.15)"}, seed=1)
    save("prior_likelihood", sceptic.plot_prior_posterior(["y ~ x1", "y ~ x1:x2"], likelihood=True))
    mirrored = semstan.example("factor").fit(identification="standardized", tuned=False, warmup=200, draws=300, seed=1)
    save("mirror_modes", mirrored.plot_trace(["ability =~ x1", "x1 ~1"], first=250))
    save("simple_slopes", semstan.example("interaction").fit(seed=1).plot_simple_slopes("y", "xi1"))
    save("smooth", semstan.example("smooth").fit(seed=1).plot_smooth())
    save("cluster_lines", semstan.example("random_slope").fit(seed=1).plot_cluster_lines("score", "homework"))
    save("items", semstan.example("ordinal").fit(seed=1).plot_items(["u1", "u3"]))


if __name__ == "__main__":
    for_the_readme()
    for_the_docs()
