import msgspec


class Reading(msgspec.Struct, array_like=True):
    sensor: str
    celsius: float
    humidity: float


decoder = msgspec.json.Decoder(list[Reading])
BODY = b'[["cellar-north", 11.5, 0.71], ["attic-south", 27.25, 0.38]]'


def job() -> None:
    readings = decoder.decode(BODY)
    msgspec.to_builtins(readings)
