"""The arithmetic of definitions and constraints in Stan."""

from collections.abc import Callable
from functools import reduce

from semstan.ir.expressions import Call, Expression

# Forms that give NaN outside their domain, where Stan's atanh and Phi would throw. There is none for inv_Phi.
FUNCTIONS = {
    **{name: name + "({})" for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")},
    "atanh": "(logit(0.5 + 0.5 * ({})) / 2)",
    "plogis": "inv_logit({})",
    "qlogis": "logit({})",
    "pnorm": "(erfc(-({}) / sqrt(2.0)) / 2)",
    "qnorm": "inv_Phi({})",
}
INFIX = ("+", "-", "*", "/")
BINARY = {"^": "pow", "min": "fmin", "max": "fmax"}


def stan_formula(expression: Expression, name: Callable[[str], str]) -> str:
    if not isinstance(expression, Call):
        return name(expression) if isinstance(expression, str) else real(expression)
    function, arguments = expression.function, expression.arguments
    if function in FUNCTIONS:
        return FUNCTIONS[function].format(stan_formula(arguments[0], name))
    operands = [stan_operand(argument, name) for argument in arguments]
    if function in BINARY:
        return reduce(lambda a, b: f"{BINARY[function]}({a}, {b})", operands)
    return f"-{operands[0]}" if function == "-" and len(operands) == 1 else f" {function} ".join(operands)


def stan_operand(expression: Expression, name: Callable[[str], str]) -> str:
    text = stan_formula(expression, name)
    return f"({text})" if isinstance(expression, Call) and expression.function in INFIX else text


def real(value: float) -> str:
    """Never an integer, which Stan would divide as one."""
    text = repr(float(value))
    return f"({text})" if text.startswith("-") else text
