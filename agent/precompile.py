"""`python -m agent.precompile`: compile the kernels ahead of the first start.

It always fills numba's cache. With a C compiler, Python's headers and setuptools it also builds a native module
inside the package, with which the daemon starts faster and runs without LLVM in memory.
"""

import importlib
import os
import shutil
import tempfile
import warnings
from pathlib import Path


def _build_native() -> Path:
    from agent import compiled

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pycc's pending deprecation
        from numba.pycc import CC

    with tempfile.TemporaryDirectory(dir=compiled.PACKAGE) as scratch:
        builder = CC(compiled.NATIVE_NAME)
        builder.output_dir, builder.target_cpu, builder.use_nrt = scratch, "host", False
        for function in compiled.DECLARED:
            builder.export(compiled.export_name(function), compiled.signature(function))(function)
        builder.compile()
        built = Path(scratch, builder.output_file)
        with built.open("rb") as file:
            os.fsync(file.fileno())
        return built.replace(compiled.PACKAGE / built.name)


def main() -> None:
    os.environ["DRIFTGATE_JIT"] = "1"
    from agent import compiled

    for path in compiled.KERNEL_FILES:
        importlib.import_module(f"agent.{path.parent.name}.{path.stem}")
    print(compiled.warm_up() or f"Kernels are cached in {compiled.cache_folder()}")
    for stale in set(compiled.cache_folder().parent.glob("kernels-*")) - {compiled.cache_folder()}:
        shutil.rmtree(stale, ignore_errors=True)
    try:
        native = _build_native()
    except (Exception, SystemExit) as error:  # whatever the toolchain lacks, the JIT serves
        cause = str(error).partition("\n")[0] if shutil.which("cc") else "there is no C compiler"
        print(f"No native module, so the daemon will use numba's JIT: {cause}")
        return
    for stale in set(compiled.PACKAGE.glob("_native_*")) - {native}:
        stale.unlink()
    print(f"Built {native}")


if __name__ == "__main__":
    main()
