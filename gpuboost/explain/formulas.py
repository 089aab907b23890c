"""Exact path-dependent TreeSHAP as an integral, and its arithmetic for both back ends.

Let each feature be known with probability t. A row follows the splits on known features, and takes
each side of the others with that side's *share* of the cover. A feature's Shapley value is the
integral, over t from 0 to 1, of the expected leaf's derivative by that feature's t. The integrand
is a polynomial, so a Gauss-Legendre rule with one point for every two features of a path is exact.

At one point t and one split:

- `known` is the probability that the feature is known, given the path so far, and `slope` is its
  derivative. They differ from t and 1 only below another split on the same feature.
- `reach` is the probability of arriving, times the point's weight.
- A side's `mean` is the expected leaf below it.

One walk takes `reach` down and brings `mean` up. Both are averages, so depth costs no accuracy.
"""

from gpuboost.formulas.primitives import formula


@formula
def split_lean(first: float, second: float, share: float) -> float:
    """What knowing the feature adds to the chance of the first side.

    `first` or `second` is 1 for the side that the row takes. Both are 0 if the path has left the
    row's way at a split on the same feature, which therefore is not known.
    """
    return first * (1.0 - share) - second * share


@formula
def first_chance(share: float, known: float, lean: float) -> float:
    return share + known * lean


@formula
def split_mean(chance: float, first_mean: float, second_mean: float) -> float:
    return second_mean + chance * (first_mean - second_mean)


@formula
def split_effect(reach: float, slope: float, first_mean: float, second_mean: float) -> float:
    """Summed over the points and times `lean`, this is the split's part of its feature's value."""
    return reach * slope * (first_mean - second_mean)


@formula
def side_sway(chance: float, slope: float, lean: float) -> float:
    """Half the relative derivative of a side's chance, which scales every effect below that side.

    Their product is the part of an interaction that each of the two features gets. A side without
    a chance has no effects.
    """
    return 0.5 * slope * lean / (chance + (chance == 0.0))
