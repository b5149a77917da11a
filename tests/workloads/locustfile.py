import os

from locust import FastHttpUser, between, task


class Visitor(FastHttpUser):
    wait_time = between(1, 3)

    @task
    def visit(self):
        self.client.get(os.environ["VISITED"])
