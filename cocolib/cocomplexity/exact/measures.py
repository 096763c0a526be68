"""The results of exact computations."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple


@dataclass(frozen=True)
class Measures:
    """Measures for samples of size `m`. With one orbit, those across orbits are None."""

    m: int
    rademacher: Fraction
    """R(F), equation 1."""
    generator_rademacher: Fraction
    """R(G)."""
    product_rademacher: Fraction
    """R(FG), for the class of all products fg."""
    correlated: Fraction
    """R^C(F), equation 2."""
    generator_correlated: Fraction
    """R^C(G)."""
    co_complexity: Fraction
    """R(F, G), equation 3."""
    invariance: Fraction
    """R^I, equation 6."""
    signed_invariance: Fraction
    """R^I' of Proposition 1, which is equation 2 on pairs within an orbit."""
    expected_gap: Fraction
    """The mean, over samples, of the largest true error less training error over f and g."""
    expected_reverse_gap: Fraction
    """The mean, over samples, of the largest training error less true error over f and g."""
    dissociation: Fraction | None = None
    """R^D, equation 7."""
    anchored_dissociation: Fraction | None = None
    """R^{D,1}, equation 8."""
    generator_dissociation: Fraction | None = None
    """R^{C,D}(G) of Lemma 1."""
    outside_co_complexity: Fraction | None = None
    """Equation 3 on pairs from different orbits."""

    @property
    def mutual(self) -> Fraction:
        """I(F, G) of property P4."""
        return self.correlated + self.generator_correlated - self.co_complexity

    @property
    def smoothness(self) -> Fraction | None:
        """The weight α of equation 9, with the supremum over f and g, or None if there is none.

        Where every weight would do, it is 1.
        """
        return _weight(self.co_complexity, self.signed_invariance, self.outside_co_complexity)

    @property
    def fixed_smoothness(self) -> Fraction | None:
        """The weight α with the supremum over f alone. It does not depend on which g is fixed."""
        return _weight(self.correlated, self.signed_invariance, self.dissociation)


def _weight(mixed: Fraction, inside: Fraction, outside: Fraction | None) -> Fraction | None:
    """The α in [0, 1] with ``mixed = α inside + (1 - α) outside``, or None if there is none."""
    if mixed == inside or outside is None:
        return Fraction(1)
    between = min(inside, outside) <= mixed <= max(inside, outside)
    return (mixed - outside) / (inside - outside) if between else None


class Growth(NamedTuple):
    """The most sign patterns that the classifiers show: A, B and C of Proposition 1."""

    plain: int
    """On m points."""
    invariance: int
    """On the 2m points of m pairs, each within an orbit."""
    dissociation: int | None
    """On the 2m points of m pairs, each across two orbits."""
