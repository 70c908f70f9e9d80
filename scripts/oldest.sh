#!/usr/bin/env bash
# Build and test with the oldest versions that pyproject.toml declares. python3 must be 3.11.
source "$(dirname "$0")/common.sh"

python - >"$folder/constraints.txt" <<'EOF'
import tomllib

with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
for requirement in settings["build-system"]["requires"] + settings["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))
EOF
pip install --quiet --requirement "$folder/constraints.txt"
install_package --constraint "$folder/constraints.txt"
pytest -q "$@"
