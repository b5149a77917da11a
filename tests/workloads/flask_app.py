from flask import Flask, request
from handlers import handle

app = Flask(__name__)


@app.route("/<kind>", methods=["GET", "POST"])
def serve(kind):
    return handle(kind, request.args.get("key"))
