"""The JSON of `score`."""

from dataclasses import asdict
from typing import Any

from knowable.findings import Disclosure
from knowable.findings.scorecard import BySite, Scorecard, Subgroup
from knowable.findings.scores import LeadTime
from knowable.reports.score_layout import COUNTINGS
from knowable.stats.estimates import Compared, MetricScore, View
from knowable.study.durations import SECOND


def to_document(scores: Scorecard, view: Disclosure) -> dict[str, Any]:
    metrics = [_metric(metric) for metric in scores.metrics]
    return {
        **(metrics[0] if metrics else {"metric": None}),
        "rows": scores.rows,
        "entities": scores.entities,
        "method": scores.method,
        "metrics": metrics,
        "lead_time": scores.lead_time and _lead_time(scores.lead_time),
        "notes": [view.words(note) for note in scores.notes],
        "warnings": [view.words(warning) for warning in scores.all_warnings()],
        "target": scores.target,
        "prediction": scores.prediction,
        "against": scores.against,
        "side": scores.side,
        "threshold": scores.threshold,
        "horizon": scores.horizon,
        "aggregate": scores.aggregate,
        "interval_unit": scores.interval_unit,
        "classes": [_subgroup("class", one, view) for one in scores.classes],
        "calibration": [
            {"prediction": curve.prediction, "bins": list(map(asdict, curve.bins))}
            for curve in scores.curves
        ],
        "sites": [_sites(by_site, view) for by_site in scores.sites],
        "targets": [to_document(part, view) for part in scores.targets],
        "external": [to_document(part, view) for part in scores.external],
    }


def _metric(metric: MetricScore) -> dict[str, Any]:
    return {"metric": metric.metric} | {key: _view(getattr(metric, key), key) for key in COUNTINGS}


def _view(view: View | None, key: str) -> dict[str, Any] | None:
    if view is None:
        return None
    rest = {name: value for name, value in asdict(view).items() if name != "estimate"}
    return asdict(view.estimate) | rest | {"question": COUNTINGS[key][1]}


def _sites(by_site: BySite, view: Disclosure) -> dict[str, Any]:
    return {
        "column": by_site.column,
        "sites": [_subgroup("site", site, view) for site in by_site.sites],
        "spread": by_site.spread and asdict(by_site.spread),
    }


def _subgroup(kind: str, group: Subgroup, view: Disclosure) -> dict[str, Any]:
    return {
        kind: view.cell(group.name),
        "rows": group.rows,
        "entities": group.entities,
        "metrics": list(map(_compared, group.metrics)),
        "remark": group.remark,
    }


def _compared(score: Compared) -> dict[str, Any]:
    return {
        "metric": score.metric,
        **asdict(score.estimate),
        "against": score.against and asdict(score.against),
        "difference": score.difference and asdict(score.difference),
    }


def _lead_time(lead: LeadTime) -> dict[str, Any]:
    lengths = {"median": lead.median, "low": lead.low, "high": lead.high}
    return {
        **asdict(lead),
        **{name: None if length is None else length / SECOND for name, length in lengths.items()},
        "unit": "seconds",
        "too_late_share": lead.too_late / lead.alerted if lead.alerted else None,
    }
