import h5py
import numpy as np
import PIL.Image
import pytest
import tifffile
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOLegacy import vtkStructuredPointsWriter
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

from tqc_jax import InputError, read_image

SIZE = (0.5, 0.8, 2.0)


def dream3d(path, labels, nx=False, units=10):
    with h5py.File(path, "w") as file:
        file.attrs["FileVersion"] = "8.0" if nx else "7.0"
        grid = file.create_group("DataStructure/Any name" if nx else "DataContainers/Any name")
        grid["A features/Phases"] = np.ones((9, 1), np.int32)
        grid["Voxels/Phases"] = labels.T[..., None]
        grid["Voxels/FeatureIds"] = 10 * labels.T[..., None]
        grid["Voxels/EulerAngles"] = np.zeros((*labels.T.shape, 3))
        if nx:
            grid.attrs.update(_DIMENSIONS=labels.shape, _SPACING=np.float32(SIZE), Units=[units])
        else:
            grid["_SIMPL_GEOMETRY/DIMENSIONS"] = labels.shape
            grid["_SIMPL_GEOMETRY/SPACING"] = np.float32(SIZE)


def fans(path, labels, order=None):
    with h5py.File(path, "w") as file:
        file["cell/ms"] = labels if order == "xyz" else labels.T
        file["cell/ms_results/stress"] = np.zeros(labels.shape)
        if order:
            file["cell/ms"].attrs["permute_order"] = order


def vtk(path, labels, *settings, points=False, names=("material", "other")):
    grid = vtkImageData()
    grid.SetExtent(*(end for n in labels.shape for end in (3, 3 + n - points)))
    grid.SetSpacing(SIZE)
    for factor, name in reversed(list(enumerate(names, start=1))):
        values = numpy_to_vtk(factor * labels.ravel("F"), deep=True)
        values.SetName(name)
        (grid.GetPointData() if points else grid.GetCellData()).AddArray(values)
    writer = vtkXMLImageDataWriter() if path.suffix == ".vti" else vtkStructuredPointsWriter()
    for setting in settings:
        getattr(writer, setting)()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    writer.Write()


def imagej(path, labels):
    metadata = {"spacing": 2000, "unit": "micron", "axes": "ZYX"}
    resolution = (1 / 500, 1 / 800)
    tifffile.imwrite(
        path, np.uint8(labels.T), imagej=True, resolution=resolution, metadata=metadata
    )


def ome(path, labels):
    sizes = {f"PhysicalSize{axis}": 1000 * edge for axis, edge in zip("XYZ", SIZE, strict=True)}
    tifffile.imwrite(path, labels.T, ome=True, metadata={"axes": "ZYX", **sizes})


def page_by_page(path, labels):
    with tifffile.TiffWriter(path) as writer:
        for page in labels.T:
            writer.write(page)


def pillow(path, labels, mode="L", **options):
    first, *rest = (PIL.Image.fromarray(np.uint8(page)).convert(mode) for page in labels.T)
    first.save(path, save_all=True, append_images=rest, **options)


WRITERS = {
    "a.npy": (np.save, None),
    "old.dream3d": (dream3d, SIZE),
    "nx.dream3d": (lambda *a: dream3d(*a, nx=True), SIZE),
    "fans.h5": (fans, None),
    "xyz.h5": (lambda *a: fans(*a, "xyz"), None),
    "zyx.hdf5": (lambda *a: fans(*a, "zyx"), None),
    "appended.vti": (vtk, SIZE),
    "raw.vti": (lambda *a: vtk(*a, "EncodeAppendedDataOff", "SetCompressorTypeToNone"), SIZE),
    "inline.vti": (lambda *a: vtk(*a, "SetDataModeToBinary"), SIZE),
    "points.vti": (lambda *a: vtk(*a, "SetDataModeToAscii", points=True), SIZE),
    "ascii.vtk": (vtk, SIZE),
    "points.vtk": (lambda *a: vtk(*a, "SetFileTypeToBinary", points=True), SIZE),
    "plain.tif": (lambda path, labels: tifffile.imwrite(path, labels.T, compression="zlib"), None),
    "imagej.tif": (imagej, SIZE),
    "ome.tiff": (ome, SIZE),
    "pages.TIF": (page_by_page, None),
    "lzw.tif": (lambda *a: pillow(*a, compression="tiff_lzw", dpi=(300, 300)), None),
    "palette.tif": (lambda *a: pillow(*a, mode="P"), None),
    "rgb.tif": (lambda *a: pillow(*a, mode="RGB"), None),
}


@pytest.mark.parametrize("name", WRITERS)
def test_axis_order_and_spacing(tmp_path, labels, name):
    write, size = WRITERS[name]
    write(tmp_path / name, labels)
    image = read_image(tmp_path / name)
    assert np.array_equal(image.labels, labels)
    assert image.voxel_size_mm == size


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(5, 6, 1), (5, 6, 3), (4, 6, 7), (1, 6, 7)])
@pytest.mark.parametrize("name", ["nx.dream3d", "appended.vti", "points.vtk", "plain.tif"])
def test_thin_grids(tmp_path, labels, name, shape):
    thin = labels[tuple(map(slice, shape))]
    WRITERS[name][0](tmp_path / name, thin)
    assert np.array_equal(read_image(tmp_path / name).labels, thin)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused_quietly_or_still_holds_all(tmp_path, labels, name, capfd):
    path = tmp_path / name
    WRITERS[name][0](path, labels)
    whole, refused = path.read_bytes(), 0
    for length in np.linspace(0, len(whole) - 1, 40).astype(int):
        path.write_bytes(whole[:length])
        try:
            assert np.array_equal(read_image(path).labels, labels), length
        except InputError:
            refused += 1
    assert refused >= 15  # ImageJ puts half of a small file after the voxels
    assert not capfd.readouterr().err


def test_a_huge_header_is_refused_before_memory_is_taken(tmp_path):
    n = 100_000
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (n, n, n)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("ms", (n, n, n), np.uint8, chunks=(8, 8, 8))
    (tmp_path / "a.vtk").write_text(
        f"# vtk DataFile Version 3.0\nx\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS {n} {n} {n}\n"
        f"SPACING 1 1 1\nORIGIN 0 0 0\nPOINT_DATA {n**3}\nSCALARS a int\nLOOKUP_TABLE default\n0\n"
    )
    extent = f"0 {n} 0 {n} 0 {n}"
    (tmp_path / "a.vti").write_text(
        f'<VTKFile type="ImageData"><ImageData WholeExtent="{extent}"><Piece Extent="{extent}">'
        '<CellData><DataArray type="UInt8" Name="a" format="ascii">0</DataArray></CellData>'
        "</Piece></ImageData></VTKFile>"
    )
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 2), np.uint8), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(n)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit"):
            read_image(path)


def test_several_arrays_are_listed_and_one_can_be_picked(tmp_path, labels):
    vtk(tmp_path / "a.vti", labels, names=("first", "second"))
    with pytest.raises(InputError, match=r"--array picks: .*second.*first"):
        read_image(tmp_path / "a.vti")
    with pytest.raises(InputError, match=r"no array third.*second"):
        read_image(tmp_path / "a.vti", "third")
    assert np.array_equal(read_image(tmp_path / "a.vti", "second").labels, 2 * labels)
    dream3d(tmp_path / "a.dream3d", labels)
    assert np.array_equal(read_image(tmp_path / "a.dream3d", "FeatureIds").labels, 10 * labels)


def test_a_unit_that_was_chosen_in_nx_is_converted(tmp_path, labels):
    dream3d(tmp_path / "a.dream3d", labels, nx=True, units=6)
    image = read_image(tmp_path / "a.dream3d")
    assert (image.voxel_size_mm, image.unit) == ((0.0005, 0.0008, 0.002), "µm")


def test_each_colour_is_a_label(tmp_path, labels):
    colours = np.uint8([[0, 0, 0], [0, 0, 255], [255, 0, 0]])
    tifffile.imwrite(tmp_path / "a.tif", colours[labels.T], photometric="rgb")
    image = read_image(tmp_path / "a.tif")
    assert np.array_equal(image.labels, np.where(labels == 1, 0x0000FF, 0xFF0000))


def test_other_vtk_grids_are_refused(tmp_path):
    (tmp_path / "a.vtk").write_text(
        "# vtk DataFile Version 3.0\nx\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 1 float\n0 0 0\n"
    )
    with pytest.raises(InputError, match="no regular grid"):
        read_image(tmp_path / "a.vtk")
