"""The web application of one results folder."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from xstatic.pkg import leaflet

from peoplegrid.core.errors import InputError, ReadingError, ResultsError
from peoplegrid.core.files import read_json
from peoplegrid.language import retell, speaking
from peoplegrid.query.ids import NamesakesError
from peoplegrid.query.options import explain
from peoplegrid.query.results import Results
from peoplegrid.web.api import AT_ONCE, questions
from peoplegrid.web.atlas import atlas
from peoplegrid.web.guard import LOOPBACK, Guard
from peoplegrid.web.limits import TooLargeError
from peoplegrid.web.page import preferred_language, render_page
from peoplegrid.web.schemas import REFUSALS

STATIC = Path(__file__).parent / "static"
REPORT, METHODS = "report.html", "methods.html"
FORWARDED = ("forwarded", "x-forwarded-for", "x-real-ip", "via")  # headers that a proxy adds
DESCRIPTION = f"""Where the command takes a path, a request holds the file itself. A missing number in an answer is
`null`. The server works on {AT_ONCE} questions at once, and others wait."""


def create_app(
    results: Results,
    hosts: Collection[str] | None = LOOPBACK,
    base_map: str | None = None,
    credit: str = "",
) -> FastAPI:
    """`hosts` are the names that it answers to, or None for any. `base_map` is a URL with {z}, {x} and {y}."""
    app = FastAPIOffline(
        title="peoplegrid",
        summary="How many people live in any shape, and how sure are we?",
        description=DESCRIPTION,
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
        content = render_page(code, results.counted, has_report=may_read_report(request))
        return HTMLResponse(content, headers={"Content-Security-Policy": policy})

    @app.get(f"/{REPORT}", include_in_schema=False, dependencies=[Depends(results.check_current)])
    @app.get(f"/{METHODS}", include_in_schema=False, dependencies=[Depends(results.check_current)])
    def report(request: Request) -> FileResponse:
        path = results.layout.root / (METHODS if request.url.path.endswith(METHODS) else REPORT)
        if not (may_read_report(request) and path.is_file()):
            raise HTTPException(404, "There is no report to share. Serve the copy that `peoplegrid export` makes.")
        return FileResponse(path)

    def may_read_report(request: Request) -> bool:
        """A report that shows the survey is only for this machine. The STAC item lists the pages that may be shared.

        Items before version 0.2 list every report, and no methods note, so the note is what tells.
        """
        item = results.layout.root / "stac.json"
        is_public = item.is_file() and METHODS in read_json(item).get("assets", {})
        is_local = hosts is not None and set(hosts) <= set(LOOPBACK) and not any(map(request.headers.get, FORWARDED))
        return (results.layout.root / REPORT).is_file() and (is_public or is_local)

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
