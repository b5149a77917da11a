import itertools

from django.conf import settings
from django.db import connection

settings.configure(
    DEBUG=True,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
numbers = itertools.count()


def job() -> None:
    with connection.cursor() as cursor:
        cursor.execute("select %s as ticket, %s as state", [next(numbers), "waiting"])
        cursor.fetchall()
