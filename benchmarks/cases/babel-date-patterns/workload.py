import datetime
import itertools

from babel.dates import format_date

DAY = datetime.date(2023, 3, 14)
numbers = itertools.count()


def job() -> None:
    format_date(DAY, f"'Order {next(numbers)},' d MMMM y", locale="en_GB")
