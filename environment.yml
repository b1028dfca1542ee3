# The conda packages of the project. `make env` reads this file; conda users can run
#   conda env create -f environment.yml && conda activate tqc-jax && pip install -c constraints.txt .
name: tqc-jax
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - fenics-dolfinx 0.11.*
  - mpich
