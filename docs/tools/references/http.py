"""The reference page of the HTTP API, from its OpenAPI schema and its limits."""

import re
from typing import Any

from docs.tools.references.markdown import code, comment, item, items, one_line, page
from peoplegrid.planning.options import FILES, CampaignQuestion
from peoplegrid.query.results import Results
from peoplegrid.web import limits
from peoplegrid.web.app import create_app

Schema = dict[str, Any]
_INTRODUCTION = """\
`peoplegrid serve` answers these requests. Its page `/docs` describes every field of every request and answer, and
`/openapi.json` is the schema. A question takes the options of [`zones`](command.md#zones), with underscores for
hyphens, and the fields below.

```sh
curl http://127.0.0.1:8000/api/zones -H 'Content-Type: application/json' \\
  -d '{"features": {"type": "Point", "coordinates": [-31.7, 11.7]}, "buffer": 5000}'
```"""
_OPTIONS = CampaignQuestion.model_fields


def http_page(results: Results) -> str:
    """A server needs some results, but its schema is the same for all."""
    api = create_app(results).openapi()
    schemas = api["components"]["schemas"]
    requests = [(method, path, one) for path, methods in api["paths"].items() for method, one in methods.items()]
    refusals = {status: one for status, one in requests[0][2]["responses"].items() if status != "200"}
    described: set[tuple[str, str]] = set()
    return page(
        "HTTP",
        _INTRODUCTION,
        one_line(api["info"]["description"]),
        "## Requests",
        items(_request(*request, schemas, described) for request in requests),
        "## Sending files",
        "A file in a JSON request has these keys:",
        items(_fields(schemas["Attached"], set())),
        *_file_keys(schemas),
        "## Refusals",
        items(item(status, one["description"]) for status, one in refusals.items()),
        "The body has these keys:",
        items(item(name, one["description"]) for name, one in schemas["Refusal"]["properties"].items()),
        "## Limits of one request",
        "The command and Python have none of these limits.",
        items(_limit(*one) for one in limits.LIMITS.items()),
    )


def _request(method: str, path: str, operation: Schema, schemas: Schema, described: set[tuple[str, str]]) -> str:
    """With the first two paragraphs of its description. Further detail is left to /docs."""
    query = [one for one in operation.get("parameters", []) if one["in"] == "query"]
    query = [one for one in query if method == "get" or one["name"] not in _OPTIONS]
    address = f"{method.upper()} {path}" + "?" * bool(query) + "&".join(f"{one['name']}=" for one in query)
    bodies = _named_schemas(operation.get("requestBody", {}))
    fields = [f"  {entry}" for name in bodies for entry in _fields(schemas[name], described)]
    formats = next((one["schema"] for one in query if one["name"] == "format"), {})
    if formats and ("format", "") not in described:
        described.add(("format", ""))
        fields.append(f"  - `format`: {code(formats['enum'])}.")
    return items([item(address, " ".join(operation["description"].split("\n\n")[:2])), *fields])


def _named_schemas(schema: Schema) -> list[str]:
    return re.findall(r"#/components/schemas/(\w+)", str(schema))


def _fields(schema: Schema, described: set[tuple[str, str]]) -> list[str]:
    """Those that are not options of the command, and that the page has not yet `described`."""
    own = [(name, one.get("description")) for name, one in schema["properties"].items() if name not in _OPTIONS]
    new = [field for field in own if field not in described]
    described.update(new)
    return [item(*field) for field in new]


def _file_keys(schemas: Schema) -> list[str]:
    """For each kind of file, the options that take it and its further keys."""
    fields, common = schemas["ZonesRequest"]["properties"], schemas["Attached"]["properties"]
    lines = []
    for kind in ("AttachedTable", "AttachedRaster"):
        takers = [name for name in FILES if kind in _named_schemas(fields[name])]
        further = [name for name in schemas[kind]["properties"] if name not in common]
        lines.append(f"For {code(takers)}: {schemas[kind]['description']} Further keys: {code(further)}.")
    return lines


def _limit(what: str, most: int) -> str:
    where = comment(limits, f'later("{what}")')
    return f"- {most:,} {what} {where}".rstrip()
