"""As much of an Android build as Linux can show: there is no NDK here."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import run_command
from tools.workspace import HOME, ROOT, TOOLCHAIN, VENV, run
from vkq._format.installed import package_file

STAND_INS = Path(__file__).with_name("android")
WHEEL = package_file("executorch", "lib").parent

# Bionic has had each of these since API 24 or earlier.
C_FUNCTIONS = """
__errno_location abort atexit bcmp close dlopen dlsym fclose fcntl64 fflush flock fopen64 fopen
fprintf fread fseek fseeko64 fseeko fstat64 ftello64 ftello fwrite getenv ldexp ldexpf memchr memcmp
memcpy memmove memset mmap64 munmap open64 pthread_atfork pthread_create pthread_setspecific setbuf
floor nearbyint pow stderr strcmp strlen strncmp tolower toupper
"""
ONLY_WITH_GLIBC = {"malloc_trim", "__assert_fail"}


def installed_headers():
    """The wheel's, but for those that an installation of ExecuTorch lacks."""
    folder = HOME / "installed-headers"
    lacking = ["flat_tensor_data_map.h", "malloc_memory_allocator.h", "etdump_flatcc.h"]
    ignored = shutil.ignore_patterns(*lacking)
    return shutil.copytree(WHEEL / "include", folder, ignore=ignored, dirs_exist_ok=True)


def static_library(name, *settings):
    build = HOME / name
    options = [
        f"-DINSTALLED_HEADERS={installed_headers()}",
        f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}",
        f"-Dexecutorch_DIR={STAND_INS}",
        f"-DWHEEL={WHEEL}",
    ]
    options += ["-DCMAKE_CXX_COMPILER=clang++", *settings]
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=Debug", *options)
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", build / "installed")
    return build / "installed" / "lib" / "libvkq.a"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def jni_library(tmp_path_factory):
    """Linked as the hook EXECUTORCH_JNI_CUSTOM_LIBRARY does."""
    folder = tmp_path_factory.mktemp("jni")
    (folder / "versions").write_text("{ global: Java_*; local: *; };")
    archive = static_library("static", "-DCMAKE_CXX_FLAGS_DEBUG=")
    includes = [WHEEL / "include", WHEEL / "include/executorch/runtime/core/portable_type/c10"]
    run(
        *("clang++", "-std=c++17", "-shared", "-fPIC", "-DC10_USING_CUSTOM_GENERATED_MACROS"),
        *(f"-isystem{each}" for each in includes),
        *(STAND_INS / "jni.cpp", "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"),
        *(f"-Wl,--version-script,{folder}/versions", "-Wl,--gc-sections", "-Wl,--no-undefined"),
        *(WHEEL / "lib/libexecutorch.so", f"-Wl,-rpath,{WHEEL}/lib", "-o", folder / "libjni.so"),
    )
    return folder / "libjni.so"


def call_from_java(library, program, tuning, **variables):
    code = (
        f"from ctypes import *; call = CDLL('{library}').Java_forward; call.restype = c_float; "
        f"print(call(b'{program}', c_float(2), {tuning}))"
    )
    return run_command(sys.executable, "-c", code, **variables)


def test_a_program_runs_through_the_hook(jni_library, program, tmp_path):
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", jni_library)
    assert exported.split() == ["Java_forward"]
    done = call_from_java(jni_library, program, 4, VKQ_PIPELINE_CACHE=str(tmp_path))
    assert done.stdout.split() == ["7.0"], done.stderr
    assert list(tmp_path.glob("*.cache"))


def test_vkq_run_builds_against_an_installation(jni_library, program):
    done = run_command(HOME / "static/runtime/vkq-run", program, "--fill-inputs")
    assert "output 0: Float[64, 8]" in done.stdout, done.stderr


def test_a_cause_reaches_the_log_whole_though_logging_is_compiled_out(jni_library, program):
    done = call_from_java(jni_library, program, 99)
    assert done.stdout.split() == ["-1.0"]
    assert "vkq: the option tuning (VKQ_TUNING) must be" in done.stderr
    done = call_from_java(jni_library, program, 0, VKQ_DEVICE="x" * 300)
    assert f"{'x' * 300}' (the device option" in done.stderr


def test_it_builds_with_libcxx_and_needs_only_old_c_functions():
    archive = static_library(
        "libcxx", "-DCMAKE_CXX_FLAGS_DEBUG=-stdlib=libc++ -Werror", "-DVKQ_BUILD_RUNNER=OFF"
    )
    needed, defined = (
        set(output_of("nm", flag, "--just-symbols", archive).split())
        for flag in ("--undefined-only", "--defined-only")
    )
    assert any("NSt3__1" in each for each in needed)  # libc++'s namespace
    of_the_toolchain = re.compile(
        r"_Z|__cxa_|_Unwind_|__gxx_|__dso_|__tls_|_GLOBAL_|__dynamic_cast"
    )
    c_functions = {each for each in needed - defined if not of_the_toolchain.match(each)}
    assert c_functions - ONLY_WITH_GLIBC <= set(C_FUNCTIONS.split())
    assert not [each for each in defined if "N11flatbuffers" in each]  # ExecuTorch has its own


@pytest.mark.parametrize("file", [package_file("vkq", "lib/libvkq.so"), VENV / "bin/vkq-run"])
def test_segments_are_aligned_for_pages_of_16_kb(file):
    segments = output_of("readelf", "--program-headers", "--wide", file).splitlines()
    assert {int(each.split()[-1], 16) for each in segments if " LOAD " in each} == {16384}
