#!/usr/bin/env bash
# Install the project into a fresh venv outside the checkout, without dolfinx, and use it.
# Usage: check_install.sh (wheel | git). The venv's Python is $PYTHON, or python3.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv venv
if [ "$1" = wheel ]; then
  venv/bin/pip wheel --quiet --no-deps "$root"
  venv/bin/pip install --quiet tqc_jax-*.whl
else
  venv/bin/pip install --quiet "git+file://$root"
fi
export PATH="$work/venv/bin:$PATH" XDG_CACHE_HOME="$work/cache"

tqc init study.toml
sed -i.bak 's/^shape = .*/shape = [8, 8, 8]/' study.toml
tqc generate rve.npy --seed 5
tqc solve rve.npy --json | grep -q '"engine": "jax"'
tqc predict rve.npy
tqc dataset data --study study.toml --count 40
tqc train cnn1 data --out run --epochs 2
tqc generate small.npy --study study.toml
tqc predict small.npy --model run
echo "The $1 install works on $(python --version)."
