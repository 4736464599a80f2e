"""The C parts are built and run here, around a stand-in for the C++ part, which needs TFLite Micro's source."""

import importlib.util
import re
import struct
import subprocess

import numpy as np
import pytest

import npuscope
from npuscope.estimators.tflite_micro.kernels import code_bytes
from npuscope.graph.builder import ModelBuilder
from npuscope.packaging.reference import outputs_of
from tests.importers.logs import compiler_log, small_model
from tests.support.conversions import converted
from tests.support.needs import missing, program
from tests.support.neutron_compiler import install_compiler  # noqa: F401

# ruff: noqa: F811

MODEL = small_model()
FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
HOSTILE = '*/ "; ??/ \\\n#error ${x} `a` <b>| %s\x001 é'

# It answers with the bytes of a file, and leaves the array and the input in files.
STAND_IN = r"""
#include <stdio.h>
#include "m_model.h"
static m_input_0_t input[M_INPUT_0_COUNT];
static m_output_0_t output[M_OUTPUT_0_COUNT];
static void save(const char *name, const void *data, size_t size) {
  FILE *file = fopen(name, "wb");
  fwrite(data, 1, size, file);
  fclose(file);
}
int m_init(void) { return 0; }
int m_invoke(void) {
  FILE *file = fopen("answer", "rb");
  save("input", input, M_INPUT_0_BYTES);
  return !file || fread(output, 1, M_OUTPUT_0_BYTES, file) != sizeof output;
}
m_input_0_t *m_input_0(void) { return input; }
const m_output_0_t *m_output_0(void) { return output; }
int main(void) {
  const int shape[M_INPUT_0_RANK] = M_INPUT_0_SHAPE;
  save("model", m_model_data, sizeof m_model_data);
  save("name", M_INPUT_0_NAME, sizeof M_INPUT_0_NAME - 1);
  save("shape", shape, sizeof shape);
#ifdef M_INPUT_0_SCALE
  const float scale[] = {M_INPUT_0_SCALE, M_INPUT_0_ZERO_POINT};
  save("scale", scale, sizeof scale);
#endif
  return (uintptr_t)m_model_data % 16 ? 9 : m_self_test();
}
"""


class Firmware:
    def __init__(self, folder, graph, target="imxrt1170", **options):
        self.folder, self.graph = folder, graph
        self.package = npuscope.package(graph, target, folder, name="m", **options)
        (folder / "main.c").write_text(STAND_IN)
        sources = ["main.c", "m_model_data.c", "m_self_test.c"]
        subprocess.run([program("gcc"), *FLAGS, *sources, "-o", "app"], cwd=folder, check=True)
        assert subprocess.run(["./app"], cwd=folder).returncode == 1

    def read(self, name):
        return (self.folder / name).read_bytes()

    def output_of(self, kernels):
        tensor = self.graph.main.inputs[0]
        sample = np.frombuffer(self.read("input"), tensor.dtype).reshape(tensor.shape)
        return outputs_of(self.graph.data, kernels, [[sample]], 1)[0][0].ravel()

    def self_test(self, output):
        (self.folder / "answer").write_bytes(output.tobytes())
        return subprocess.run(["./app"], cwd=self.folder).returncode


def changed(values, by):
    values = values.copy()
    values[0] += -by if values[0] > 0 else by
    return values


def dense(dtype, name="model.tflite", input_name=None):
    model = ModelBuilder(name, dtype=dtype)
    return model.build(model.dense(model.input([1, 16], name=input_name), 8))


def registrations(contents):
    return re.findall(r"resolver->(.*) != kTfLiteOk", contents.files["m_model.cpp"].decode())


def test_the_array_is_the_file_and_the_self_test_wants_tflite_micros_very_bits(tmp_path):
    if importlib.util.find_spec("tflite_micro") is None:
        missing("tflite-micro is not installed")
    firmware, source = Firmware(tmp_path, MODEL), MODEL.main.inputs[0]
    assert firmware.read("model") == MODEL.data
    assert tuple(np.frombuffer(firmware.read("shape"), np.intc)) == source.shape
    assert struct.unpack("2f", firmware.read("scale")) == (
        *source.quantisation.scales,
        *source.quantisation.zero_points,
    )
    right = firmware.output_of("micro")
    assert [firmware.self_test(each) for each in (right, changed(right, 1), right * 0)] == [0, 2, 2]


def test_a_float_output_may_round_and_hostile_names_stay_text(tmp_path):
    firmware = Firmware(tmp_path, dense("float32", HOSTILE, HOSTILE))
    assert firmware.read("name") == HOSTILE.encode()
    right = firmware.output_of("AUTO")
    answers = (changed(right, 1e-6), changed(right, 0.01), changed(right, np.nan))
    assert [firmware.self_test(each) for each in answers] == [0, 2, 2]
    title = firmware.read("README.md").decode().splitlines()[1]
    assert "&lt;b&gt;\\|" in title and "\\`a\\`" in title and title.endswith("for the i.MX RT1170")


def test_a_conversion_ships_with_the_originals_output_and_room_for_rounding(tmp_path):
    file = converted(MODEL, 2)
    firmware = Firmware(tmp_path, MODEL, "mcxn94x", converted=file)
    assert firmware.read("model") == file.data
    assert (firmware.package.engine, firmware.package.operators) == ("npu", ["NeutronGraph", "SOFTMAX"])
    assert b"AddCustom(tflite::GetString_NEUTRON_GRAPH()" in firmware.read("m_model.cpp")
    right = firmware.output_of("BUILTIN_REF")
    assert [firmware.self_test(each) for each in (right, changed(right, 1), changed(right, 60))] == [0, 0, 2]


def test_a_conversion_without_its_original_never_passes_its_self_test(tmp_path):
    firmware = Firmware(tmp_path, converted(MODEL, 2), "mcxn94x")
    assert firmware.package.tolerances is None and "--converted" in firmware.package.warnings[-1].message
    assert firmware.self_test(np.zeros(MODEL.main.outputs[0].elements, np.int8)) == 3


def test_a_host_without_tflite_micro_allows_for_other_rounding(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert npuscope.package_contents(dense("int8"), "imxrt1170").package.tolerances[0] >= 1


def test_a_kernel_for_one_type_serves_only_if_every_layer_has_that_type():
    model = ModelBuilder()
    x = model.max_pool(model.conv(model.input([1, 8, 8, 4]), 4, 1), 2)
    graph = model.build(model.max_pool(model.dequantize(x), 2))
    contents = npuscope.package_contents(graph, "imxrt1060", name="m")
    assert registrations(contents) == [
        "AddConv2D(tflite::Register_CONV_2D_INT8())",
        "AddDequantize()",
        "AddMaxPool2D()",
    ]
    package, estimate = contents.package, npuscope.estimate(graph, "imxrt1060", save=False).memory
    assert b"MicroMutableOpResolver<3>" in contents.files["m_model.cpp"]
    assert f"#define M_ARENA_BYTES {estimate.arena_bytes}\n".encode() in contents.files["m_model.h"]
    assert package.code_bytes == code_bytes(graph.main.operators, typed=True) < estimate.code_bytes - 15_000
    assert package.flash_bytes == package.code_bytes + len(graph.data)


def test_real_models_get_their_variables_and_signal_kernels(shared):
    stateful, audio = (
        npuscope.package_contents(shared / f"models/{name}.tflite", "imxrt1170", name="m")
        for name in ("litert_call_once_mul", "audio_preprocessor_int8")
    )
    assert b"MicroResourceVariables::Create(allocator, 1)" in stateful.files["m_model.cpp"]
    assert "AddRfft()" in registrations(audio) and audio.package.tolerances == [0]


@pytest.mark.parametrize("weights", ["auto", "flash"])
def test_the_rt700_counts_its_weights_where_the_npu_reads_them(install_compiler, weights):
    file = converted(MODEL, 2, target="imxrt700")
    compiler = install_compiler(compiler_log(), file.data)
    contents = npuscope.package_contents(MODEL, "imxrt700", name="m", weights=weights)
    package, in_flash = contents.package, weights == "flash"
    assert package.ram_bytes - package.arena_bytes == (1200 * 1024 if in_flash else len(file.data))
    assert ("--fetch-constants-to-sram" in compiler.calls[0]) == in_flash
    assert (b"EXTERNAL_MEM" in contents.files["m.cmake"]) == in_flash
    assert (b"const uint8_t m_model_data" in contents.files["m_model_data.c"]) == in_flash


def test_cmake_takes_two_packages_from_a_folder_with_a_hostile_name(tmp_path):
    folder = tmp_path / "my (models) é #1"
    for name in ("a${b}]].tflite", "7 up.tflite"):
        npuscope.package(dense("int8", name), "imxrt1060", folder)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\nforeach(name a_b model_7_up)\n"
        f'include("{folder}/${{name}}.cmake")\nget_target_property(found ${{name}}_model INTERFACE_SOURCES)\n'
        'foreach(path IN LISTS found)\nfile(SIZE "${path}" size)\nendforeach()\nendforeach()\n'
        "get_target_property(defined a_b_model INTERFACE_COMPILE_DEFINITIONS)\nmessage(STATUS ${defined})\n"
    )
    command = [program("cmake"), "-S", tmp_path, "-B", tmp_path / "build", "-DA_B_PROFILE=ON"]
    assert "-- A_B_PROFILE=1" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert {path.name for path in folder.glob("*.md")} == {"README.md", "model_7_up_README.md"}
