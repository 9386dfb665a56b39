"""WSGI and ASGI applications that load their guard before gunicorn forks."""

import os
from typing import Any

import varco

guard = varco.Guard.from_file("varco.toml")
with guard.begin(user="master") as first_interaction:
    first_interaction.input("Hi")


def handle_wsgi(environment: dict[str, Any], start_response: Any) -> list[bytes]:
    with guard.begin(user=str(os.getpid())) as interaction:
        reply = interaction.input(environment["wsgi.input"].read().decode()).require()
    start_response("200 OK", [])
    return [f"{os.getpid()} {reply}".encode()]


async def handle_asgi(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] != "http":
        return
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    async with guard.begin(user=str(os.getpid())) as interaction:
        reply = (await interaction.input_async((body + message["body"]).decode())).require()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"{os.getpid()} {reply}".encode()})
