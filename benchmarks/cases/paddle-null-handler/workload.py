from paddle_billing import Client


def job() -> None:
    Client("placeholder")
