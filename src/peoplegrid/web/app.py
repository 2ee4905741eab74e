"""The web application of one results folder."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from xstatic.pkg import leaflet

from peoplegrid.core.errors import InputError, ReadingError, ResultsError
from peoplegrid.language import retell, speaking
from peoplegrid.query.ids import NamesakesError
from peoplegrid.query.options import explain
from peoplegrid.query.results import Results
from peoplegrid.web.api import questions
from peoplegrid.web.atlas import atlas
from peoplegrid.web.guard import LOOPBACK, Guard
from peoplegrid.web.limits import TooLargeError
from peoplegrid.web.page import preferred_language, render_page
from peoplegrid.web.schemas import REFUSALS

STATIC = Path(__file__).parent / "static"


def create_app(
    results: Results, hosts: Collection[str] | None = LOOPBACK, base_map: str | None = None, credit: str = ""
) -> FastAPI:
    """`hosts` are the names that it answers to, or None for any. `base_map` is a URL with {z}, {x} and {y}."""
    app = FastAPIOffline(
        title="peoplegrid",
        summary="How many people live in any shape, and how sure are we?",
        version=version("peoplegrid"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(Guard, hosts=hosts)
    for router in (questions(results), atlas(results, {"url": base_map, "credit": credit} if base_map else None)):
        app.include_router(router, dependencies=[Depends(results.check_current)], responses=REFUSALS)
    for kind in (RequestValidationError, InputError, ResultsError, UnicodeError):
        app.add_exception_handler(kind, _refusal)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    tile_server = "{}://{}".format(*urlsplit(base_map.replace("{s}", "*"))) if base_map else ""
    policy = f"default-src 'self'; img-src 'self' data: {tile_server}; frame-ancestors 'self'"

    @app.get("/", include_in_schema=False)
    def page(request: Request, language: str = "") -> HTMLResponse:
        code = preferred_language(f"{language},{request.headers.get('accept-language', '')}")
        return HTMLResponse(render_page(code, results.counted), headers={"Content-Security-Policy": policy})

    return app


def _refusal(request: Request, error: Exception) -> JSONResponse:
    """Every refusal is `{"detail": one message}`. Some offer what to ask with, as `Refusal` says."""
    if isinstance(error, RequestValidationError):
        message = explain(error.errors())
    elif isinstance(error, UnicodeError):
        message = "The request holds text that is not valid Unicode."
    else:
        message = error.args[0]  # a message that can be translated, which str(error) is not
    status = 413 if isinstance(error, TooLargeError) else 503 if isinstance(error, ResultsError) else 422
    offer: dict[str, object] = {}
    if isinstance(error, NamesakesError):
        offer = {"id": error.columns}
    elif isinstance(error, ReadingError):
        offer = {"file": error.file.encode(errors="replace").decode(), "needs": error.key, "choices": error.choices}
    with speaking(preferred_language(request.headers.get("accept-language", ""))):
        message = retell(message)
    return JSONResponse({"detail": message.encode(errors="replace").decode(), **offer}, status)
