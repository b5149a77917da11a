"""A service with sessions, and a flow that logs in, reads a page and logs out."""

import http.client
import http.server
import os
import secrets

PORT = int(os.environ.get("ACCOUNTS_PORT", "8732"))
sessions = {}


class Accounts(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        token = self.headers["Authorization"]
        if self.path == "/login":
            sessions[token := secrets.token_hex()] = {"basket": []}
        elif self.path == "/logout":
            del sessions[token]
        self.send_response(200 if token in sessions or self.path == "/logout" else 401)
        self.end_headers()
        self.wfile.write(str(token).encode())

    def log_message(self, *_):
        pass


def post(path, token=""):
    connection = http.client.HTTPConnection("127.0.0.1", PORT)
    try:
        connection.request("POST", path, headers={"Authorization": token})
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()
    finally:
        connection.close()


def visit():
    token = post("/login")
    post("/basket", token)
    post("/logout", token)


if __name__ == "__main__":
    http.server.HTTPServer(("127.0.0.1", PORT), Accounts).serve_forever()
