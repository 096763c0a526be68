"""Read a problem's probabilities, signs and orbits, or say what is wrong with them."""

import numbers
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from cocolib.cocomplexity.exact.sums import Vector

_SIGNS = {"+": 1, "-": -1, "−": -1}


def _listed(values: Any, name: str) -> list[Any]:
    """An array, a tensor or any other sequence as a list."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | dict) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list; got {values!r}")
    return list(values)


def _fraction(value: Any, name: str) -> Fraction:
    """A float stands for the simple fraction that it rounds: 0.1 is 1/10, and 1/3 is a third."""
    try:
        exact = Fraction(value if isinstance(value, numbers.Rational) else str(value).strip())
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{name} must be a number, such as '1/3'; got {value!r}") from None
    simple = exact.limit_denominator(10**6)
    if isinstance(value, float) and abs(simple - exact) < 1e-15:
        return simple
    return exact


def probabilities(p: Any) -> tuple[Fraction, ...]:
    """The points' probabilities as fractions, which are positive and sum to 1."""
    masses = []
    for index, value in enumerate(_listed(p, "p")):
        mass = _fraction(value, f"p[{index}]")
        if mass <= 0:
            raise ValueError(f"p[{index}] is {mass}. Each point needs a positive probability.")
        masses.append(mass)
    if sum(masses) != 1:
        raise ValueError(f"p must sum to 1, but sums to {sum(masses)}. Write a third as '1/3'.")
    return tuple(masses)


def functions(rows: Any, name: str, points: int) -> tuple[Vector, ...]:
    """Distinct rows of signs, in the order given. A row may be written as ``"+-+"``."""
    found = []
    for index, row in enumerate(_listed(rows, name)):
        where = f"{name}[{index}]"
        if isinstance(row, str):
            row = [_SIGNS.get(character, character) for character in row if character not in " ,"]
        row = _listed(row, where)
        if len(row) != points:
            raise ValueError(f"{where} has {len(row)} signs, but p has {points} points")
        wrong = [sign for sign in row if sign not in (1, -1)]
        if wrong:
            raise ValueError(f"{where} holds {wrong[0]!r}; every value must be +1 or -1")
        found.append(tuple(map(int, row)))
    if not found:
        raise ValueError(f"{name} is empty; give at least one function")
    return tuple(dict.fromkeys(found))


def _is_name(value: Any) -> bool:
    """Whether a value can name an orbit: it is text, or a number other than NaN."""
    return isinstance(value, str | numbers.Real) and value == value


def orbit_numbers(orbits: Any, generators: tuple[Vector, ...]) -> Vector:
    """Each point's orbit, numbered in order of first appearance."""
    points = len(generators[0])
    names = _listed(range(points) if orbits is None else orbits, "orbits")
    if len(names) != points or not all(map(_is_name, names)):
        raise ValueError(
            f"orbits must give the orbit of each of the {points} points, as [0, 0, 1] puts the "
            f"first two of three together; got {orbits!r}"
        )
    for generator in generators:
        for point, name in enumerate(names):
            first = names.index(name)
            if generator[point] != generator[first]:
                raise ValueError(
                    f"the generator {list(generator)} gives points {first} and {point} "
                    f"different labels, but both are in orbit {name!r}. Equation 4 forbids that."
                )
    order = list(dict.fromkeys(names))
    return tuple(map(order.index, names))
