"""A reverse proxy on loopback, with the habits that proxies in front of vLLM have."""

import asyncio
import threading
import uuid
from contextlib import contextmanager

import aiohttp
from aiohttp import web

_PASSED_ON = ("Authorization", "Content-Type")


def _handler(upstream, sets_request_id, buffers, only_v1, drops, sticky):
    async def handle(request):
        if only_v1 and not request.path.startswith("/v1/"):
            return web.Response(status=403, text="Forbidden")
        if sticky and "completions" in request.path and request.cookies.get("route") != "a|1":
            return web.Response(status=500, text="This went to another server")
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        if sets_request_id:
            headers["X-Request-Id"] = str(uuid.uuid4())
        body = await request.json() if request.can_read_body else None
        body = body and {name: value for name, value in body.items() if name not in drops}
        async with (
            aiohttp.ClientSession() as session,
            session.request(
                request.method, upstream + request.path, headers=headers, json=body
            ) as answer,
        ):
            if buffers:
                return web.Response(status=answer.status, body=await answer.read())
            response = web.StreamResponse(status=answer.status)
            response.headers["Set-Cookie"] = "route=a|1; Path=/"
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    return handle


@contextmanager
def proxy_to(upstream, sets_request_id=False, buffers=False, only_v1=False, drops=(), sticky=False):
    """Yields its address. `drops` names fields that it removes from each request's body."""
    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_route(
        "*", "/{path:.*}", _handler(upstream, sets_request_id, buffers, only_v1, drops, sticky)
    )
    runner = web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
