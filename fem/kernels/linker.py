"""From a sweep's text to a target that XLA can call: compiled once, and kept beside XLA's code."""

import contextlib
import ctypes
import functools
import hashlib
import re
import string
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax

from fem.kernels.kinds import Unsupported

if TYPE_CHECKING:
    from llvmlite.binding import LLJIT, ResourceTracker, TargetMachine

# The versions of XLA's foreign function interface whose c_api.h agrees with `handler.ll`. The
# handler states the first. Minor versions have moved fields before, so each new one must be read.
INTERFACES = ((0, 3), (0, 4), (0, 5), (0, 6))
_HANDLER = Path(__file__).with_name("handler.ll")
_loaded: dict[str, "ResourceTracker"] = {}  # by target; machine code lives as long as its entry
_llvm_in_use = threading.RLock()


class Host(NamedTuple):
    description: str  # all that machine code depends on
    compiler: "TargetMachine"
    linker: "LLJIT"


def register(sweep: str, arguments: int, results: int) -> str:
    """The name under which `jax.ffi.ffi_call` runs a sweep with so many buffers."""
    handler, (major, minor) = string.Template(_HANDLER.read_text("utf-8")), INTERFACES[0]
    text = handler.substitute(arguments=arguments, results=results, major=major, minor=minor)
    text += sweep
    with _llvm_in_use:
        name = "tqc_" + hashlib.sha256((host().description + text).encode()).hexdigest()[:32]
        if name not in _loaded:
            library = _link(name, _cached(name, text))
            function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(library["handler"])
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
            _loaded[name] = library
    return name


@functools.cache
def host() -> Host:
    """LLVM's tools for this processor, or `Unsupported` if XLA could not call what they build."""
    if (version := interface()) not in INTERFACES:
        raise Unsupported("they do not know version {}.{} of XLA's interface".format(*version))
    # Until its backend runs, JAX only queues a target, and XLA's refusal would come too late.
    jax.devices("cpu")
    from llvmlite import __version__, binding

    with _llvm_in_use:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
        compiler = binding.Target.from_default_triple().create_target_machine(
            cpu=cpu, features=features, opt=2, reloc="pic", codemodel="small"
        )
        # JITLink maps an object in one piece. The default linker maps code and constants apart,
        # and aborts the process if other mappings put them more than 2 GiB from each other.
        linker = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    return Host(f"{__version__} {cpu} {features}", compiler, linker)


def interface() -> tuple[int, ...]:
    """The major and minor version of the installed XLA's foreign function interface."""
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text("utf-8")
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


def _cached(name: str, text: str) -> bytes:
    """The machine code of a text. On disk it ends in a checksum, since damaged code would run."""
    folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    if not folder:
        return _compile(text)

    def sealed(code: bytes) -> bytes:
        return code + hashlib.sha256(name.encode() + code).digest()

    path = Path(folder, "kernels", f"{name}.o")
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored == sealed(code := stored[: -len(sealed(b""))]):
            return code
    code = _compile(text)
    # A folder that cannot be written only costs time. Other processes see a whole file or none.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            Path(scratch, name).write_bytes(sealed(code))
            Path(scratch, name).replace(path)
    return code


def _compile(text: str) -> bytes:
    from llvmlite import binding

    module, compiler = binding.parse_assembly(text), host().compiler
    module.triple, module.data_layout = compiler.triple, str(compiler.target_data)
    module.verify()
    builder = binding.create_pass_builder(compiler, binding.create_pipeline_tuning_options(1))
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, builder)
    return compiler.emit_object(module)


def _link(name: str, code: bytes) -> "ResourceTracker":
    from llvmlite import binding

    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    return builder.export_symbol("handler").link(host().linker, name)
