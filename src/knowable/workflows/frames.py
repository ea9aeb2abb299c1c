"""Results go back as the kind of frame that came in."""

from collections.abc import Mapping

from knowable.findings.finding import Library
from knowable.study import Study


def library_of(study: Study) -> Library:
    source = next((spec.source for spec in study.sources if spec.source is not None), None)
    first = next(iter(source.values())) if isinstance(source, Mapping) else source
    packages = {kind.__module__.partition(".")[0] for kind in type(first).__mro__}
    return "pandas" if "pandas" in packages else "polars" if "polars" in packages else "pyarrow"
