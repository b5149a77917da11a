from typing import Iterable  # noqa: UP035

import pydantic


class Basket(pydantic.BaseModel):
    owner: str
    prices: Iterable[float]


def job() -> None:
    sum(Basket(owner="kim", prices=[2.5, 4.0]).prices)
