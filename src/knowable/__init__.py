"""Tell whether a predictive study's score can be believed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knowable.errors import CheckError, InputError, LeakError

if TYPE_CHECKING:
    from knowable.findings import Finding, Verdict
    from knowable.reports import Report
    from knowable.study import Study
    from knowable.workflows.audit import audit
    from knowable.workflows.build import build
    from knowable.workflows.demo import demo
    from knowable.workflows.explain import explain
    from knowable.workflows.gate import assert_no_temporal_leakage
    from knowable.workflows.init import init
    from knowable.workflows.probe import probe
    from knowable.workflows.score import score
    from knowable.workflows.split import split
    from knowable.workflows.splitter import Splitter
    from knowable.workflows.sql import sql
    from knowable.workflows.timeline import timeline

__all__ = [
    "CheckError",
    "Finding",
    "InputError",
    "LeakError",
    "Report",
    "Splitter",
    "Study",
    "Verdict",
    "assert_no_temporal_leakage",
    "audit",
    "build",
    "demo",
    "explain",
    "init",
    "probe",
    "score",
    "split",
    "sql",
    "timeline",
]

# Imported on first use, so that `knowable --help` does not wait for the engine.
_HOMES = {
    "Finding": "findings",
    "Report": "reports",
    "Splitter": "workflows.splitter",
    "Study": "study",
    "Verdict": "findings",
    "assert_no_temporal_leakage": "workflows.gate",
    "audit": "workflows.audit",
    "build": "workflows.build",
    "demo": "workflows.demo",
    "explain": "workflows.explain",
    "init": "workflows.init",
    "probe": "workflows.probe",
    "score": "workflows.score",
    "split": "workflows.split",
    "sql": "workflows.sql",
    "timeline": "workflows.timeline",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("knowable")
    if name == "testing":
        return import_module("knowable.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'knowable' has no attribute {name!r}")
    return getattr(import_module(f"knowable.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
