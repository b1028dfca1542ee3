"""VTK's image data: XML .vti and legacy structured points. Both store x fastest."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOLegacy import vtkStructuredPointsReader
from vtkmodules.vtkIOXML import vtkXMLImageDataReader, vtkXMLImageDataWriter

from tqc_jax.errors import InputError
from tqc_jax.images.formats import choose_array
from tqc_jax.images.image import Image, Size, check_size


def read(path: Path, array: str | None) -> Image:
    grid = _load(path)
    direction = np.reshape(grid.GetDirectionMatrix().GetData(), (3, 3))
    if not np.allclose(np.abs(direction), np.eye(3), atol=1e-6):
        raise InputError("the grid is rotated against x, y and z; resample it along the axes")
    points = np.array(grid.GetDimensions())
    # Point data, as scans have it, takes each point for a voxel's centre.
    kinds = {
        "CellData": (grid.GetCellData(), np.maximum(points - 1, 1)),
        "PointData": (grid.GetPointData(), points),
    }
    arrays = {
        f"{kind}/{values.GetName()}": (values, shape)
        for kind, (data, shape) in kinds.items()
        for values in map(data.GetArray, range(data.GetNumberOfArrays()))
        if values is not None and values.GetNumberOfComponents() == 1
    }
    name = choose_array(list(arrays), array)
    values, shape = arrays[name]
    return Image(vtk_to_numpy(values).reshape(shape, order="F"), grid.GetSpacing(), array=name)


def write(path: Path, labels: np.ndarray, voxel_size_mm: Size) -> None:
    """A .vti file whose cell array is named `material`, as DAMASK expects."""
    grid = vtkImageData()
    grid.SetDimensions(*(n + 1 for n in labels.shape))
    grid.SetSpacing(*voxel_size_mm)
    values = numpy_to_vtk(labels.ravel("F"))
    values.SetName("material")
    grid.GetCellData().SetScalars(values)
    writer = vtkXMLImageDataWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    with _raising():
        writer.Write()


def _load(path: Path) -> vtkImageData:
    is_xml = path.suffix.lower() == ".vti"
    reader = vtkXMLImageDataReader() if is_xml else vtkStructuredPointsReader()
    reader.SetFileName(str(path))
    with _raising():
        if isinstance(reader, vtkStructuredPointsReader):
            if reader.IsFileValid("structured_points") == 0 and reader.GetHeader():
                raise InputError("the file is truncated, or no regular grid (STRUCTURED_POINTS)")
            reader.ReadAllScalarsOn()
            reader.ReadAllColorScalarsOn()
            reader.ReadAllFieldsOn()
        reader.UpdateInformation()
    extent = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.WHOLE_EXTENT())
    check_size(np.maximum(np.subtract(extent[1::2], extent[::2]), 1).tolist())
    # VTK reads raw appended data past the end of the file without a word.
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 200, 0))
        if is_xml and b"</VTKFile>" not in file.read():
            raise InputError("the file is truncated: it does not end in </VTKFile>")
    with _raising():
        reader.Update()
    return reader.GetOutput()


@contextlib.contextmanager
def _raising() -> Iterator[None]:
    """Raise what VTK only logs: its readers return a truncated file's arrays half filled."""
    usual, messages = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(messages)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(usual)
        vtkLogger.SetStderrVerbosity(verbosity)
    # The first line of a message gives its place in VTK's source, the second the cause.
    if lines := messages.GetOutput().splitlines()[1:]:
        raise OSError(lines[0].split("): ")[-1].strip())
