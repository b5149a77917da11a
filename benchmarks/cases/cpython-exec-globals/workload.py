RULE = """
def total(values):
    return sum(values)

result = total(prices)
"""


def job() -> None:
    exec(RULE, {"prices": [3] * 10_000})
