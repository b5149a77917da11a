import sympy

rate, years = sympy.symbols("rate years")
GROWTH = (1 + rate) ** years


def job() -> None:
    sympy.lambdify((rate, years), GROWTH, "math")(0.03, 10)
