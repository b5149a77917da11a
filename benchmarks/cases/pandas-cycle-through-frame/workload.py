import pandas as pd


class Order:
    def __init__(self):
        self.lines = pd.DataFrame({"quantity": [2, 5], "order": [self, self]})


def job() -> None:
    Order().lines["quantity"].sum()
