"""Serve a map and a JSON API of a results folder."""

import argparse
import contextlib
import ipaddress
import logging
import socket

from peoplegrid.core.errors import InputError, PeoplegridError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", metavar="RESULTS", help="the results folder of a run")
    add("--port", metavar="N", type=int, default=8000, help="8000 by default; 0 takes any free one")
    add("--host", default="127.0.0.1", help="the address to listen on; by default only this machine can connect")
    add("--allow-host", metavar="NAME", action="append", default=[], help="answer to this name too, as behind a proxy")
    add("--base-map", metavar="URL", help="offer a base map from this tile server: https://.../{z}/{x}/{y}.png")
    add("--base-map-credit", metavar="TEXT", default="", help="the credit that its licence asks for")


def run(args: argparse.Namespace) -> int:
    import peoplegrid

    try:
        import uvicorn

        from peoplegrid.web.app import create_app
        from peoplegrid.web.guard import LOOPBACK
    except ModuleNotFoundError as error:
        remedy = 'In the clone of peoplegrid, run: pip install ".[serve]"'
        raise PeoplegridError(f"The map needs {error.name}. {remedy}") from error

    if args.base_map and not (args.base_map.startswith(("http://", "https://")) and "{z}" in args.base_map):
        raise InputError("--base-map must be a URL of tiles, such as https://example.org/{z}/{x}/{y}.png.")
    results = peoplegrid.open(args.results)
    with _listen(args.host, args.port) as listener:
        address, port = listener.getsockname()[:2]
        private = ipaddress.ip_address(address).is_loopback
        names = [name.lower() for name in (*LOOPBACK, address, args.host, *args.allow_host)]
        app = create_app(results, names if private or args.allow_host else None, args.base_map, args.base_map_credit)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not private:
            print("Anyone who can reach this machine can ask: the server has no login.")
        print(f"The map of {results.name} is at {url} and its API at {url}/docs. Stop with Ctrl+C.", flush=True)
        for package in ("query", "planning"):  # notes on zones are for those who asked
            logging.getLogger(f"peoplegrid.{package}").setLevel(logging.ERROR)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port} ({error}). Choose another with --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or every answer waits 40 ms for an acknowledgement
    return listener
