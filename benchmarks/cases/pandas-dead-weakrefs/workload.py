import threading

import pandas as pd

prices = pd.DataFrame({"open": range(1000), "close": range(1, 1001)})
lock = threading.Lock()


def job() -> None:
    with lock:
        pd.DataFrame(prices).iloc[-20:]["close"].max()
