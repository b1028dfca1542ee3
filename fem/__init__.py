"""Small-strain J2 plasticity on periodic voxel grids. Arrays in, arrays out."""
