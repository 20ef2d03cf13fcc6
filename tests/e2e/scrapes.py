"""What the tests that scrape an agent share."""

import http.client
import re

import agents
import consumers
import harness

OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
CLASSIC = "text/plain; version=0.0.4; charset=utf-8"


def samples(text):
    """From each sample's name and labels, as written, to its value."""
    return {series: float(value) for line in text.splitlines() if not line.startswith("#")
            for series, _, value in [line.rpartition(" ")]}


class TestCase(agents.TestCase):
    def serve(self, *options, listen="0", **more):
        """Starts an agent, and sets `address` to where it says that it listens."""
        agent = self.start_agent("--listen", listen, *options, **more)
        host, port = re.search(r"serving http://\[?(.*?)\]?:(\d+)/metrics", self.log()).groups()
        self.address = host, int(port)
        return agent

    def connect(self):
        connection = http.client.HTTPConnection(*self.address, timeout=harness.TIMEOUT_SECONDS)
        self.addCleanup(connection.close)
        return connection

    def get(self, *headers, path="/metrics", method="GET"):
        """Gives the reply, with its `body`. Headers are pairs."""
        connection = self.connect()
        connection.putrequest(method, path, skip_accept_encoding=True)
        for header in headers:
            connection.putheader(*header)
        connection.endheaders()
        reply = connection.getresponse()
        reply.body = reply.read()
        connection.close()
        return reply

    def scrape(self):
        return samples(self.get().body.decode())

    def checked(self):
        """A scrape in each format, each read by its own strict parser."""
        consumers.check_prometheus(self.get().body.decode())
        return consumers.Metrics(self.get(("Accept", OPENMETRICS)).body.decode())
