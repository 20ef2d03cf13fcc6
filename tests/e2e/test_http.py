"""How the agent's /metrics listens, negotiates, and deals with clients that misbehave."""

import contextlib
import gzip
import os
import resource
import select
import signal
import socket
import time
from pathlib import Path

import harness
import scrapes

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: agent\r\n\r\n"
MIB = 1 << 20


def status_of(path, field):
    line, = (line for line in (path / "status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1])


def wakeups(process):
    return sum(status_of(task, "voluntary_ctxt") + status_of(task, "nonvoluntary_ctxt")
               for task in Path(f"/proc/{process.pid}/task").iterdir())


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process):
    return status_of(Path(f"/proc/{process.pid}"), "VmRSS") << 10


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


class Listening(scrapes.TestCase):
    def test_the_default_is_loopback_and_gives_way(self):
        self.start_agent(listen=())
        self.assertRegex(self.log(), r"(serving http://|cannot listen on )127\.0\.0\.1:9825\b")
        # That agent has the port now, unless something else had.
        self.env["TALLY_DIR"] = str(self.dir / "second")
        had_it = "serving" in self.log()
        self.start_agent(listen=())
        if had_it:
            self.assertRegex(self.log(), "already in use; going on without /metrics")

    def test_a_port_that_was_asked_for_must_be_had(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            result = self.tally("agent", "--listen", "%s:%d" % taken.getsockname(), status=1)
        self.assertIn("already in use", result.stderr)

    def test_none(self):
        self.start_agent("--listen=none")
        self.assertNotIn("/metrics", self.log())

    def test_addresses(self):
        for listen in "0", "127.0.0.1:0", "localhost:0":
            agent = self.serve(listen=listen)
            self.assertIn(self.address[0], ("127.0.0.1", "::1"))
            self.assertEqual(self.get().status, 200)
            self.stop_agent(agent)
        for listen in "", "::1:80", "[::1]", "127.0.0.1", "127.0.0.1:", "65536", ":-1", "[]:1":
            self.assertIn("is not HOST:PORT", self.tally("agent", "--listen", listen, status=1).stderr)

    def test_ipv6(self):
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            self.skipTest("there is no IPv6 loopback")
        self.serve(listen="[::1]:0")
        self.assertEqual((self.address[0], self.get().status), ("::1", 200))

    def test_the_next_agent_gets_the_port_of_one_that_was_killed(self):
        agent, connection = self.serve(), self.connect()
        connection.request("GET", "/metrics")
        connection.getresponse().read()
        self.stop_agent(agent, signal.SIGKILL)
        self.serve(listen=str(self.address[1]))
        self.assertEqual(self.get().status, 200)

    @harness.unsanitized("a thread of theirs may wake")
    def test_an_idle_agent_never_wakes(self):
        self.tally("add", "hits")
        agent = self.serve("--hide-idle=1s")
        self.get()

        def sleeps():
            before = wakeups(agent)
            time.sleep(0.5)
            return wakeups(agent) == before
        self.until(sleeps)


class Negotiation(scrapes.TestCase):
    def setUp(self):
        super().setUp()
        self.fill("keys", 20000)
        self.serve()

    def test_format(self):
        modern = "application/openmetrics-text"
        for accepts, is_open in [
                ([], False), ([""], False), (["*/*"], False), (["application/json"], False),
                (["text/plain"], False), ([modern], True), ([modern.upper()], True),
                ([f"{modern};version=1.0.0,{modern};version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"], True),
                ([f"{modern} ; q=0.4 , text/plain ; q=0.5"], False), ([f"{modern};q=0"], False),
                ([f"{modern};q=0.9, */*"], False), (["text/plain;q=0, */*"], True),
                ([f"{modern};version=2.0.0"], False), ([f'{modern};a="x,y";version="1.0.0"'], True),
                (["text/plain;q=0.1", modern], True), ([';=,";q=;;,'], False)]:
            with self.subTest(accepts=accepts):
                reply = self.get(*(("Accept", text) for text in accepts))
                self.assertEqual(reply.headers["Content-Type"], scrapes.OPENMETRICS if is_open else scrapes.CLASSIC)
                self.assertEqual(reply.body.endswith(b"\n# EOF\n"), is_open)

    def test_gzip(self):
        plain = self.get().body
        self.assertEqual(plain.count(b"\nmany_total{"), 20000)
        for codings, is_packed in {"gzip": True, "br, GZIP;q=0.5": True, "*": True, "": False, "br": False,
                                   "gzip;q=0, *": False, "gzip;q=0.5, identity": False}.items():
            with self.subTest(codings=codings):
                reply = self.get(("Accept-Encoding", codings))
                self.assertEqual(reply.headers["Content-Encoding"], "gzip" if is_packed else None)
                self.assertTrue((gzip.decompress(reply.body) if is_packed else reply.body) == plain)

    def test_other_requests(self):
        self.assertEqual(self.get(path="/metrics?x=1").status, 200)
        self.assertEqual(self.get(path="/").status, 404)
        self.assertEqual(self.get(method="DELETE").status, 501)
        connection = self.connect()
        for method, path in ("HEAD", "/metrics"), ("HEAD", "/"), ("GET", "/metrics"):
            connection.request(method, path)
            reply = connection.getresponse()
            self.assertEqual(bool(reply.read()), method == "GET")
        self.assertEqual(reply.status, 200)


class Clients(scrapes.TestCase):
    def raw(self, request=b""):
        client = self.enterContext(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        client.settimeout(harness.TIMEOUT_SECONDS)
        client.connect(self.address)
        client.sendall(request)
        return client

    def stalled(self):
        client = self.raw(REQUEST)
        self.assertEqual(client.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 200")
        return client

    def test_one_that_stops_reading_holds_up_nobody(self):
        self.fill("keys", 300000)
        agent = self.serve(rules=["calls=work"])
        slow = self.stalled()
        self.start_servant().ask("work", 5)
        self.assertIn(b'\ncalls_total{event="work"} 5\n', self.get().body)
        slow.shutdown(socket.SHUT_WR)
        self.assertEqual(slow.makefile("rb").read().count(b"\nmany_total{"), 300000)
        self.stalled()
        self.stop_agent(agent)

    def test_unread_replies_take_bounded_memory(self):
        self.fill("keys", 4000, "x" * 15000)
        agent = self.serve()
        size = len(self.get().body)
        self.assertGreater(size, 50 * MIB)
        for _ in range(7):
            self.stalled()
        if not harness.SANITIZERS:
            self.assertLess(resident_bytes(agent), 256 * MIB + 2 * size)
        self.assertRegex(self.get().body[-500:], rb"\ntally_agent_cut_scrapes_total [1-7]\n")

    def test_a_crowd_is_served_whole(self):
        self.fill("keys", 10000)
        self.serve()
        crowd = [self.raw(b"GET /metrics HTTP/1.0\r\n\r\n") for _ in range(100)]
        for client in crowd:
            self.assertEqual(client.makefile("rb").read().count(b"\nmany_total{"), 10000)

    def test_silent_connections_are_bounded_and_give_way(self):
        agent = self.serve()
        before = descriptors(agent)
        silent = [self.raw(b"GET /met" if n % 2 else b"") for n in range(400)]
        self.assertEqual(self.get().status, 200)
        self.assertLessEqual(descriptors(agent), before + 128)
        for client in silent:
            client.close()
        self.until(lambda: descriptors(agent) == before)

    def test_endless_input_is_not_stored(self):
        self.fill("keys", 300000)
        agent = self.serve()
        for start in b"", b"GET /metrics HTTP/1.1\r\nA: ", REQUEST:
            client, sent = self.raw(start), 0
            client.settimeout(0.3)
            with contextlib.suppress(OSError):
                while sent < 64 * MIB:
                    sent += client.send(b"x" * MIB)
            self.assertLess(sent, 64 * MIB, start)
        self.assertEqual(self.get().status, 200)
        self.stop_agent(agent)

    def test_requests_may_be_pipelined(self):
        self.serve()
        client = self.raw(REQUEST * 200 + b"GET /metrics HTTP/1.0\r\n\r\n")
        self.assertEqual(client.makefile("rb").read().count(b" 200 OK\r\n"), 201)

    def test_out_of_descriptors_it_waits_quietly(self):
        agent = self.serve()
        limits = resource.prlimit(agent.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(agent.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        before, client = cpu_seconds(agent), self.raw(REQUEST)
        self.assertEqual(select.select([client], [], [], 0.5)[0], [])
        self.assertLess(cpu_seconds(agent) - before, 0.1)
        resource.prlimit(agent.pid, resource.RLIMIT_NOFILE, limits)
        self.assertEqual(client.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 200")


harness.main()
