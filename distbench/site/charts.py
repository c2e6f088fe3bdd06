"""The charts, as Altair specifications without data. The pages' scripts fill in the named datasets and the widths.

Colours are variables of the style sheet, so that the charts follow the light and the dark theme.
"""

from typing import Any

import altair as alt
from altair.utils.schemapi import debug_mode

from distbench.site.looks import LOOKS

Spec = dict[str, Any]

_TEXT, _MUTED, _GRID, _ACCENT, _DANGER = (f"var(--{name})" for name in ("text", "muted", "grid", "accent", "danger"))
_DASH = [4, 3]
_PANEL_HEIGHT = 140
_SPEED_TICKS = [0.01, 0.1, 0.25, 0.5, 1, 2, 4, 10, 100]
_FORMATS = {"throughput": ".3~s", "loss": ".3~g", "accuracy": ".1~%"}


def _themed_spec(chart: Any) -> Spec:
    """Applies the site's theme to a chart, and returns its Vega-Lite specification."""
    colours = {"labelColor": _MUTED, "titleColor": _MUTED, "gridColor": _GRID, "domainColor": _GRID, "tickColor": _GRID}
    chart.config = {
        "background": "transparent",
        "font": "system-ui, sans-serif",
        "padding": 4,
        "view": {"stroke": None},
        "axis": {**colours, "labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
        "title": {"color": _TEXT, "anchor": "start", "frame": "group", "fontSize": 13, "fontWeight": 600},
    }
    spec: Spec = chart.to_dict(validate=False)
    return spec


def specifications() -> dict[str, Spec]:
    """The Vega-Lite specification of each chart, under the name by which the scripts look it up."""
    with debug_mode(False):  # Altair would validate every part as it is made; the tests validate the whole
        return {
            "scatter": _speed_against_accuracy(),
            "history": _case_history(),
            "curve": _loss_curve(),
            "commits": _along_commits(),
        }


def _data(name: str) -> alt.Chart:
    return alt.Chart(alt.NamedData(name))


def _verdict_points(chart: alt.Chart, *tooltip: str, size: int = 130) -> Any:
    """Draws points in each verdict's own shape and colour."""
    names = list(LOOKS)
    shapes = alt.Scale(domain=names, range=[look.shape for look in LOOKS.values()])
    colours = alt.Scale(domain=names, range=[f"var(--{look.style})" for look in LOOKS.values()])
    return chart.mark_point(filled=True, opacity=1, size=size, strokeWidth=0, cursor="pointer").encode(
        shape=alt.Shape("verdict:N", scale=shapes, legend=None),
        color=alt.Color("verdict:N", scale=colours, legend=None),
        tooltip=[alt.Tooltip(f"{name}:N") for name in tooltip],
    )


def _speed_against_accuracy() -> Spec:
    """The overview's scatter plot of the change in speed against the change in accuracy.

    The dataset `points` has a row for each case on each stack. `extent` holds invisible points that set the range of
    the axes, and `danger` is the lower right corner of the shaded region.
    """
    x = alt.X("speed:Q", title="speed change").scale(type="log", nice=False)
    x = x.axis(labelExpr="format(datum.value, '.2~f') + 'x'", values=_SPEED_TICKS, labelOverlap="greedy")
    y = alt.Y("accuracy:Q", title="accuracy change, in points").scale(nice=False).axis(format="~f", tickCount=6)
    danger = _data("danger").encode(x, y)
    points = _data("points").encode(x, y)
    layers = [
        _data("extent").mark_point(opacity=0, aria=False).encode(x, y),
        danger.mark_rect(color=_DANGER, opacity=0.12, aria=False).encode(x2=alt.datum(1), y2=alt.datum(0)),
        danger.mark_text(text="faster, and less accurate", align="right", dx=-8, dy=-12, color=_DANGER, fontSize=12),
        _verdict_points(points, "case", "stack", "verdict", "against", "speed change", "accuracy change"),
        points.transform_filter("datum.label")
        .mark_text(align="right", dx=-10, color=_TEXT)
        .encode(alt.Text("label:N")),
    ]
    return _themed_spec(alt.layer(*layers).properties(height=320, autosize={"type": "fit-x", "contains": "padding"}))


def _case_history() -> Spec:
    """A case's throughput, loss and accuracy, as panels that share the version axis.

    The page leaves out the panels that have no figures. The last has only verdicts, for a case that has none at all.

    The dataset `rows` has a row for every stack of the track, measured or not. `room` holds invisible points that widen
    the value axes, which would otherwise magnify a rounding difference into a visible gap.
    """
    x_without_axis = alt.X("label:O").scale(domain=alt.ExprRef("labels")).axis(None)
    x_with_axis = x_without_axis.axis(
        title=None, offset=22, labelAngle=-45, labelOverlap="parity", labelSeparation=2, labelLimit=120
    )
    tooltip = ("stack", "verdict", "samples a second", "loss", "accuracy", "what changed")

    def marks(x: alt.X) -> list[alt.Chart]:
        return [
            _data("picked").mark_rule(color=_ACCENT, opacity=0.16, strokeWidth=18, aria=False).encode(x),
            _data("events").mark_rule(color=_MUTED, strokeDash=_DASH, aria=False).encode(x),
        ]

    def panel(name: str, title: str, x: alt.X = x_without_axis, *, interval: bool = False) -> Any:
        scale = alt.Scale(
            type="log" if interval else "linear", zero=alt.Undefined if interval else False, nice=False, padding=20
        )
        y = alt.Y(f"{name}_case:Q", title=None, scale=scale).axis(
            tickCount=4, gridOpacity=0.5, labelOverlap="greedy", format=_FORMATS[name]
        )
        rows = _data("rows").encode(x)
        absent = rows.transform_filter(f"!isValid(datum.{name}_case)")
        present = rows.transform_filter(f"isValid(datum.{name}_case)")
        lines = rows.encode(alt.Detail("stretch:N"))
        error_bars = present.mark_rule(color=_ACCENT, opacity=0.6, aria=False).encode(alt.Y("low:Q"), alt.Y2("high"))
        layers = [
            *marks(x),
            _data("room").mark_point(opacity=0, aria=False).encode(y),
            lines.mark_line(color=_MUTED, strokeDash=[2, 3], aria=False).encode(alt.Y(f"{name}_reference:Q")),
            rows.mark_tick(color=_MUTED, size=8, thickness=2, aria=False).encode(alt.Y(f"{name}_reference:Q")),
            lines.mark_line(color=_ACCENT, strokeWidth=1.5, aria=False).encode(y),
            *([error_bars] if interval else []),
            _verdict_points(present, *tooltip, size=110).encode(y),
            _verdict_points(absent, *tooltip, size=110).encode(alt.YValue(_PANEL_HEIGHT + 12)),
        ]
        return alt.layer(*layers, name=name).properties(height=_PANEL_HEIGHT, title=title)

    verdicts = _verdict_points(_data("rows").encode(x_with_axis), *tooltip, size=110)
    panels = [
        panel("throughput", "Samples a second, with intervals", interval=True),
        panel("accuracy", "Accuracy"),
        panel("loss", "Final loss", x_with_axis),
        alt.layer(*marks(x_with_axis), verdicts, name="verdicts").properties(height=24, title="Verdicts"),
    ]
    chart = alt.vconcat(*panels, spacing=10).add_params(alt.param(name="labels", value=[]))
    return _themed_spec(chart)


def _along_commits() -> Spec:
    """A case's throughput, accuracy and verdict along a branch, over the commits' numbers within `extent`.

    The dataset `stretches` has a row for each run of commits with one result, `timings` one for each timed commit, and
    `changes` one for each change. `dates` gives the axis its labels.
    """
    x = alt.X("number:Q").scale(domain=alt.ExprRef("extent"), nice=False, zero=False).axis(None)
    x_with_axis = x.axis(
        title=None,
        labelExpr="dates[datum.value] || ''",
        tickMinStep=1,
        tickCount=6,
        labelOverlap="greedy",
        labelSeparation=8,
        labelBound=True,
    )
    colours = alt.Scale(domain=list(LOOKS), range=[f"var(--{look.style})" for look in LOOKS.values()])
    of_stretch = [alt.Tooltip(f"{name}:N") for name in ("verdict", "accuracy ", "commits", "first commit")]
    of_change = [alt.Tooltip(f"{name}:N") for name in ("commit", "date", "what changed")]

    def panel(name: str, title: str, x: alt.X, *layers: Any, height: int = _PANEL_HEIGHT) -> Any:
        changes = _data("changes").encode(x)
        rules = changes.mark_rule(color=_MUTED, strokeDash=_DASH, aria=False)
        targets = changes.mark_rule(opacity=0, strokeWidth=8, cursor="pointer").encode(tooltip=of_change)
        return alt.layer(rules, *layers, targets, name=name).properties(height=height, title=title)

    def y(name: str, figure: str, **scale: Any) -> alt.Y:
        axis = alt.Axis(tickCount=4, gridOpacity=0.5, format=_FORMATS[figure])
        return alt.Y(f"{name}:Q", title=None, scale=alt.Scale(**scale), axis=axis)

    stretches = _data("stretches").encode(x, alt.X2("end"))
    timings = _data("timings").encode(x, y("throughput", "throughput", zero=True))
    of_timing = [alt.Tooltip(f"{name}:N") for name in ("commit", "date", "samples a second")]
    accuracy = y("accuracy", "accuracy", zero=False, nice=False)
    verdicts = _data("stretches").encode(x_with_axis, alt.X2("end"), alt.Color("verdict:N", scale=colours, legend=None))
    panels = [
        panel(
            *("throughput", "Samples a second", x),
            timings.mark_line(color=_ACCENT, strokeWidth=1, interpolate="step-after", aria=False),
            timings.mark_point(color=_ACCENT, filled=True, opacity=1, size=36).encode(tooltip=of_timing),
        ),
        panel(
            *("accuracy", "Accuracy", x),
            _data("room").mark_point(opacity=0, aria=False).encode(accuracy),
            stretches.mark_rule(color=_MUTED, strokeDash=[2, 3], aria=False).encode(alt.Y("reference:Q")),
            stretches.mark_rule(color=_ACCENT, strokeWidth=3).encode(accuracy, tooltip=of_stretch),
        ),
        panel("verdicts", "Verdict", x_with_axis, verdicts.mark_rect().encode(tooltip=of_stretch), height=24),
    ]
    parameters = alt.param(name="extent", value=[0, 1]), alt.param(name="dates", value={})
    spec = _themed_spec(alt.vconcat(*panels, spacing=10).add_params(*parameters))
    # Altair would move these to the top level, where they would outlive a panel that the page leaves out.
    for each in spec["vconcat"]:
        each["layer"][0]["params"] = [
            {"name": f"drag_{each['name']}", "select": {"type": "interval", "encodings": ["x"], "zoom": False}}
        ]
    return spec


def _loss_curve() -> Spec:
    """A case's loss curve beside that of its reference.

    The dataset `curve` has a row for each stored step, and `bad` holds the first bad step, if there is one.
    """
    x = alt.X("step:Q", title="step").scale(nice=False).axis(tickMinStep=1, tickCount=8)
    curve, bad = _data("curve").encode(x), _data("bad").encode(x)
    tooltip = [alt.Tooltip("step:Q"), *(alt.Tooltip(f"{name}:Q", format=".5~g") for name in ("case", "reference"))]
    y = (
        alt.Y("reference:Q", title="reported loss")
        .scale(domain=alt.ExprRef("extent"), nice=False, zero=False)
        .axis(tickCount=5)
    )
    layers = [
        curve.mark_area(color=_MUTED, opacity=0.3, clip=True, aria=False).encode(alt.Y("low:Q"), alt.Y2("high")),
        curve.mark_line(color=_ACCENT, strokeWidth=3, clip=True, aria=False).encode(alt.Y("case:Q")),
        curve.mark_line(color=_TEXT, strokeWidth=1.5, strokeDash=_DASH, clip=True, aria=False).encode(y),
        bad.mark_rule(color=_DANGER, strokeWidth=1.5),
        bad.mark_text(color=_DANGER, dy=-8, fontSize=12, align=alt.ExprRef("datum.align")).encode(
            alt.YValue(0), alt.Text("label:N")
        ),
        curve.mark_rule(opacity=0, strokeWidth=8, aria=False).encode(tooltip=tooltip),
    ]
    chart = alt.layer(*layers).add_params(alt.param(name="extent", value=[0, 1]))
    return _themed_spec(chart.properties(height=240, autosize={"type": "fit-x", "contains": "padding"}))
