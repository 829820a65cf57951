"""A user's own middleware and worker extension."""

from starlette.responses import JSONResponse


async def gate(request, call_next):
    if request.headers.get("x-banned"):
        return JSONResponse({}, 418)
    if request.url.path == "/greeting":
        return JSONResponse(await request.app.state.engine_client.collective_rpc("greet"))
    return await call_next(request)


class Extension:
    def greet(self):
        return "hello"
