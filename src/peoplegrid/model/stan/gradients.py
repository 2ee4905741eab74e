"""A compiled Stan program's gradients and transformed parameters, at given points.

cmdstanpy has both, but would load the data anew for each point, and spends seconds on files of this size.
"""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import orjson


def stan_json(values: dict[str, Any]) -> bytes:
    """Finite numbers and arrays of them, as Stan reads data."""
    plain = {name: np.asarray(value, order="C") if np.ndim(value) else value for name, value in values.items()}
    return orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY)


def gradients(program: Path, data: Path, points: np.ndarray, digits: int) -> np.ndarray:
    """The gradient of the log density at each row of unconstrained `points`. It must be finite."""
    asked = data.with_name("points.json")
    asked.write_bytes(stan_json({"params_r": points}))
    _, *rows = _run(program, data, ["log_prob", f"unconstrained_params={asked}"], digits)
    try:  # as JSON, a row is read three times as fast as by NumPy
        return np.array([orjson.loads(f"[{row.partition(',')[2]}]") for row in rows], float)
    except orjson.JSONDecodeError as error:  # JSON has no inf or nan
        raise FloatingPointError("the gradient is not finite") from error


def first_draw(program: Path, data: Path, parameters: dict[str, Any], name: str) -> np.ndarray:
    """The vector `name`, as the program computes it from these parameters."""
    given = data.with_name("parameters.json")
    given.write_bytes(stan_json(parameters))
    method = ["sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param", f"init={given}"]
    header, values = (line.split(",") for line in _run(program, data, method, 6))
    return np.array(values, float)[[column.startswith(f"{name}.") for column in header]]


def generated(program: Path, data: Path, parameters: dict[str, np.ndarray]) -> np.ndarray:
    """The (draws, elements) generated quantities, from (draws, elements) of each vector of parameters."""
    given = data.with_name("draws.csv")
    header = ",".join(f"{name}.{j + 1}" for name, values in parameters.items() for j in range(values.shape[1]))
    table = np.ascontiguousarray(np.hstack(list(parameters.values())).round(4))
    rows = (orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] for row in table)
    given.write_bytes(b"\n".join([header.encode(), *rows, b""]))
    _, *lines = _run(program, data, ["generate_quantities", f"fitted_params={given}"], 6)
    return np.loadtxt(lines, delimiter=",", ndmin=2)


def _run(program: Path, data: Path, method: list[str], digits: int) -> list[str]:
    """The header and the rows of the program's output."""
    answer = data.with_name("output.csv")
    command = [str(program), *method, "data", f"file={data}", "output", f"file={answer}", f"sig_figs={digits}"]
    subprocess.run(command, check=True, capture_output=True)
    return [line for line in answer.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
