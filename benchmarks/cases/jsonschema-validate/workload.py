import jsonschema

SCHEMA = {"type": "object", "properties": {"seats": {"type": "integer"}}}


def job() -> None:
    jsonschema.validate({"seats": 4}, SCHEMA)
