import threading

from google.protobuf.wrappers_pb2 import StringValue

status = StringValue()
lock = threading.Lock()


def job() -> None:
    with lock:
        status.value = "pump 4: pressure within its normal range"
        status.SerializeToString()
