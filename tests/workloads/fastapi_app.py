from fastapi import FastAPI
from handlers import handle

app = FastAPI()


@app.get("/{kind}")
def serve(kind: str, key: str = ""):
    return handle(kind, key)
