"""The plots of the HTML report and of MLflow runs, as PNG images."""

import io
import warnings
from collections.abc import Sequence
from functools import lru_cache

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from tracker.report.data import CostComparison, ReportData, SearchTrajectory
from tracker.report.effects import Effect, estimate_effects

_DEFAULT_COLOUR, _TUNED_COLOUR = "#777777", "#0b6fb8"
_MAX_EFFECTS = 15
_STYLE = {
    "text.parse_math": False,  # a $ in a name must not start math mode
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


@lru_cache(maxsize=2)  # the MLflow runs of a `tune` and of its model version share their plots
def draw_plots(data: ReportData) -> dict[str, bytes]:
    """Return the PNG of each plot that has data, by plot name."""
    figures = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if comparison := data.comparison:
            figures["instances"] = _plot_cost_scatter(comparison)
            figures["profile"] = _plot_performance_profile(comparison)
            if comparison.curves:
                figures["bounds"] = _plot_bounds(comparison)
        if data.search:
            figures["progress"] = _plot_trajectory(data.search)
        if len(effects := estimate_effects(data.gains, data.changes)) > 1:
            figures["effects"] = _plot_effects(effects)
        return {name: _render_png(figure) for name, figure in figures.items()}


def _render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    return buffer.getvalue()


def _create_figure(width: float, height: float, left: float = 0.7) -> tuple[Figure, Axes]:
    """Sizes are in inches. The margins are fixed, since automatic layout renders twice."""
    figure = Figure((width, height))
    margins = {"left": left / width, "right": 1 - 0.2 / width}
    figure.subplots_adjust(bottom=0.55 / height, top=1 - 0.15 / height, **margins)
    return figure, figure.subplots()


def _set_decimal_ticks(axis: Axis, low: float, high: float, suffix: str = "") -> None:
    """Label a logarithmic `axis` from `low` to `high` with decimal numbers."""
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(5))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{suffix}"))


def _truncate_left(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"…{text[1 - max_length :]}"


def _plot_cost_scatter(comparison: CostComparison) -> Figure:
    figure, axes = _create_figure(4.4, 4.0)
    costs = np.array([comparison.default_costs, comparison.tuned_costs])
    limits = costs.min() / 1.3, costs.max() * 1.3
    axes.plot(limits, limits, color=_DEFAULT_COLOUR, linewidth=1)
    axes.scatter(
        costs[0],
        costs[1],
        s=18 if costs.size < 400 else 6,
        color=_TUNED_COLOUR,
        alpha=0.6,
        linewidths=0,
    )
    objective_label = comparison.objective.replace("_", " ") + (
        " (s)" if comparison.unit == "s" else ""
    )
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    axes.set(xlabel=f"default: {objective_label}", ylabel=f"{comparison.label}: {objective_label}")
    for axis in axes.xaxis, axes.yaxis:
        _set_decimal_ticks(axis, *limits)
    axes.text(0.97, 0.03, f"{comparison.label} is better", ha="right", transform=axes.transAxes)
    axes.text(0.03, 0.97, "default is better", va="top", transform=axes.transAxes)
    return figure


def _plot_performance_profile(comparison: CostComparison) -> Figure:
    figure, axes = _create_figure(4.4, 4.0)
    costs = np.array([comparison.default_costs, comparison.tuned_costs])
    ratios = np.sort(costs / costs.min(axis=0))
    x_max = 1.1 * ratios.max()
    percentages = np.linspace(0, 100, ratios.shape[1] + 1)
    for line, label, colour in zip(
        ratios, ("default", comparison.label), (_DEFAULT_COLOUR, _TUNED_COLOUR), strict=True
    ):
        axes.step([1, *line, x_max], [*percentages, 100], where="post", label=label, color=colour)
    axes.set(xscale="log", xlim=(1, x_max), ylim=(0, 102), ylabel="% of cases")
    axes.set_xlabel("cost ratio to the better of the two")
    _set_decimal_ticks(axes.xaxis, 1, x_max, "×")
    axes.legend(loc="lower right")
    return figure


def _plot_bounds(comparison: CostComparison) -> Figure:
    figure = Figure((8.8, 3.1))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.25, top=0.9, wspace=0.35)
    panels = figure.subplots(1, len(comparison.curves), squeeze=False)[0]
    for axes, case in zip(panels, comparison.curves, strict=True):
        late_bounds = []
        for policy, colour in ("default", _DEFAULT_COLOUR), ("tuned", _TUNED_COLOUR):
            points = np.array([list(point.values()) for point in case[f"{policy}_curve"]], float)
            points = np.vstack(
                [points, [max(case[f"{policy}_seconds"], points[-1, 0]), *points[-1, 1:]]]
            )
            for column, name, style in (1, "primal bound", "-"), (2, "dual bound", "--"):
                label = f"{policy}: {name}"
                axes.step(*points[:, [0, column]].T, style, where="post", color=colour, label=label)
            axes.plot(*points[-1, :2], "o", color=colour, markersize=4)
            is_late = np.append(points[1:, 0], np.inf) > 0.2 * points[-1, 0]
            late_bounds += points[is_late, 1:].ravel().tolist()
        # The y-range ignores the first 20% of each run, whose bounds are often far too loose.
        finite_bounds = np.array(late_bounds)[np.isfinite(late_bounds)]
        if len(finite_bounds) and (span := np.ptp(finite_bounds)):
            axes.set_ylim(finite_bounds.min() - 0.15 * span, finite_bounds.max() + 0.15 * span)
        axes.set(title=_truncate_left(case["name"], 32), xlabel="seconds", xlim=(0, None))
        axes.locator_params(nbins=4)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.6g}"))
    panels[0].set_ylabel("objective value")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="lower center", ncols=4)
    return figure


def _plot_trajectory(search: SearchTrajectory) -> Figure:
    figure, axes = _create_figure(8.8, 2.6)
    seconds, speedups = np.transpose([list(row.values()) for row in search.incumbents])
    axes.axhline(1, color=_DEFAULT_COLOUR, linewidth=1)
    axes.step(
        [*seconds, search.seconds], [*speedups, speedups[-1]], where="post", color=_TUNED_COLOUR
    )
    axes.plot(seconds, speedups, "o", color=_TUNED_COLOUR, markersize=3)
    axes.set(
        xlabel="elapsed time (s)",
        ylabel="estimated ratio of shifted costs",
        xlim=(0, None),
    )
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    return figure


def _plot_effects(effects: Sequence[Effect]) -> Figure:
    top_effects = effects[:_MAX_EFFECTS]
    figure, axes = _create_figure(8.8, 0.9 + 0.27 * len(top_effects), left=3.7)
    low, speedup, high = np.transpose([(e.low, e.speedup, e.high) for e in top_effects])
    y_positions = -np.arange(len(top_effects))
    axes.axvline(1, color=_DEFAULT_COLOUR, linewidth=1)
    axes.hlines(y_positions, low, high, color=_TUNED_COLOUR, alpha=0.4, linewidth=3)
    axes.plot(speedup, y_positions, "o", color=_TUNED_COLOUR)
    axes.set_yticks(
        y_positions,
        [f"{_truncate_left(e.change, 46)} ({e.configuration_count})" for e in top_effects],
    )
    axes.set(xscale="log", ylim=(y_positions[-1] - 0.6, 0.6))
    axes.set_xlabel("estimated speed-up from this change alone, with a 95% interval")
    _set_decimal_ticks(axes.xaxis, *axes.get_xlim(), "×")
    return figure
