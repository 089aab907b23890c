"""XGBoost's objectives that predict as none of ours does. They come only from its files."""

from gpuboost.formulas.primitives import formula, where
from gpuboost.objectives import Objective


@formula
def hinge(margin: float) -> float:
    return where(margin > 0.0, 1.0, 0.0)


class Hinge(Objective):
    name = "binary:hinge"
    link = staticmethod(hinge)


class LogitRaw(Objective):
    name = "binary:logitraw"


class UnlinkedSquaredLogError(Objective):
    """XGBoost's objective of this name predicts the margin; ours is its reg:squaredlog1perror."""

    name = "reg:squaredlogerror"


FOREIGN: dict[str, type[Objective]] = {
    f"xgboost:{cls.name}": cls for cls in (Hinge, LogitRaw, UnlinkedSquaredLogError)
}
