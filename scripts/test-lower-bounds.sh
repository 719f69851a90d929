#!/usr/bin/env bash
# Runs the tests with each dependency at the lowest version that pyproject.toml allows. Arguments go to pytest.
# Those versions were built for Python 3.11; name one in PYTHON if python3 is later.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${KGLIB_VENV:-.venv-lowest}
[[ -x $venv/bin/uv ]] || { "${PYTHON:-python3}" -m venv "$venv" && "$venv/bin/python" -m pip install --quiet uv; }
# The test tools have no bounds, so only kglib's own dependencies are resolved downwards.
"$venv/bin/uv" pip compile --quiet --python "$venv" --resolution lowest-direct --extra encoder pyproject.toml >"$venv/lowest.txt"
"$venv/bin/uv" pip install --quiet --python "$venv" --constraint "$venv/lowest.txt" --editable '.[test]'
PATH=$(cd "$venv/bin" && pwd):$PATH exec pytest "$@"
