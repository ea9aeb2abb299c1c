"""Which model a study is priced with."""

from typing import Any

from knowable.stats import pixel_model, pricing_models, refitting
from knowable.stats.matrix_estimator import on_a_matrix
from knowable.stats.sample import Sample
from knowable.study.arrays import came_as_matrix, came_as_vector
from knowable.tables import Data


def pricing_model(data: Data, estimator: Any, sample: Sample) -> refitting.Model:
    if (pixels := data.sources.pixels()) is not None:
        return pixel_model.on_pixels(pixels, estimator)
    if estimator is None:
        return pricing_models.blend
    source = data.study.examples.source
    if came_as_matrix(source):
        wrapped = on_a_matrix(estimator, flat=came_as_vector(source))
        return pricing_models.user_estimator(wrapped, source, sample)
    is_frame = data.study.library != "pyarrow" and hasattr(source, "shape")
    return pricing_models.user_estimator(estimator, source if is_frame else None, sample)


def model_name(data: Data, estimator: Any) -> str:
    if estimator is not None:
        return type(estimator).__name__
    if data.sources.image_examples:
        return "small model of the pixels"
    return "blend of trees and a linear model"
