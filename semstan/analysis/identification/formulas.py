"""A formula's value and derivatives modulo the prime.

Arithmetic is exact. Any other function gets values that are random but for depending on its argument alone, since it
obeys no algebraic identity that could hide a direction.
"""

from collections.abc import Callable
from functools import reduce
from zlib import crc32

from semstan.analysis.identification.modular import PRIME, residue
from semstan.ir.expressions import Call, Expression

# A value, and its derivative by each parameter.
type Dual = tuple[int, dict[int, int]]


def differentiated(formula: Expression, value: Callable[[int], int]) -> Dual:
    if not isinstance(formula, Call):
        return (value(int(formula)), {int(formula): 1}) if isinstance(formula, str) else (residue(formula), {})
    function, parts = formula.function, [differentiated(argument, value) for argument in formula.arguments]
    first, last = parts[0][0], formula.arguments[-1]
    if function in ("+", "-"):
        signs = [-1 if function == "-" and (place or len(parts) == 1) else 1 for place in range(len(parts))]
        return _chained(sum(sign * part[0] for sign, part in zip(signs, parts, strict=True)), signs, parts)
    if function in ("*", "/"):
        factors = [parts[0], *(part if function == "*" else _power(part, -1) for part in parts[1:])]
        return reduce(lambda a, b: _chained(a[0] * b[0], [b[0], a[0]], [a, b]), factors)
    if function == "^" and len(parts) == 2 and isinstance(last, float) and last.is_integer():
        return _power(parts[0], int(last))
    result, *slopes = (crc32(repr((function, k, [part[0] for part in parts])).encode()) for k in range(len(parts) + 1))
    # These keep a change of units a change of units, so they need their true derivatives.
    if function in ("sqrt", "abs") or (function == "^" and len(parts) == 2 and isinstance(last, float)):
        power = 0.5 if function == "sqrt" else last if isinstance(last, float) else 1.0
        return _chained(result, [residue(power) * result * pow(first, PRIME - 2, PRIME)], parts[:1])
    known = {"exp": [result], "log": [pow(first, PRIME - 2, PRIME)]}
    return _chained(result, known.get(function, slopes), parts)


def _power(base: Dual, exponent: int) -> Dual:
    value, slope = (pow(base[0], power % (PRIME - 1), PRIME) for power in (exponent, exponent - 1))
    return _chained(value, [exponent * slope], [base])


def _chained(value: int, slopes: list[int], parts: list[Dual]) -> Dual:
    gradient: dict[int, int] = {}
    for slope, (_, own) in zip(slopes, parts, strict=True):
        for number, derivative in own.items():
            gradient[number] = (gradient.get(number, 0) + slope * derivative) % PRIME
    return value % PRIME, gradient
