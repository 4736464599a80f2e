import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import npuscope
from npuscope.graph.builder import ModelBuilder
from tests.importers.logs import small_model
from tests.support.conversions import converted
from tests.support.tflite import compile_library

MODEL = small_model()
# LiteRT's Python library exports none of the functions that the probe's stand-in calls.
DELEGATE = r"""
#include <stdio.h>
#include <stdlib.h>
typedef struct {
  void *init, *free, *prepare, *invoke, *profiling; int code; const char *name; int version; void *more[3];
} Kernel;
typedef struct Context {
  size_t count;
  int (*get_plan)(struct Context *, void **);
  void *others[6];
  int (*replace)(struct Context *, Kernel, void *, void *);
} Context;
typedef struct {
  void *data; int (*prepare)(Context *, void *); void *buffers[3]; long long flags; void *more;
} Delegate;
static int nothing(void *context, void *node) { return 0; }
static int take(Context *context, void *delegate) {
  void *plan;
  context->get_plan(context, &plan);
  Kernel kernel = {.prepare = nothing, .invoke = nothing, .code = 51, .name = "StandIn", .version = 1};
  return getenv("IDLE") ? 0 : context->replace(context, kernel, plan, delegate);
}
void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
  static Delegate delegate = {.prepare = take, .flags = 1};
  const char *names[] = {"USE_GPU_INFERENCE", "VIV_VX_ENABLE_CACHE_GRAPH_BINARY", "VIV_VX_CACHE_BINARY_GRAPH_DIR"};
  for (int i = 0; i < 3; i++) printf("%s\n", getenv(names[i]) ? getenv(names[i]) : "unset");
  return &delegate;
}
void tflite_plugin_destroy_delegate(void *delegate) {}
"""


def script(folder, *arguments, **variables):
    command = [sys.executable, folder / "m_model.py", "--runs", "1", *arguments]
    variables |= {"HOME": str(folder), "LD_LIBRARY_PATH": str(folder)}
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_the_script_tests_a_model_with_several_inputs_and_hostile_names(tmp_path):
    name, folder = '"""\'\\\nraise SystemExit(9) # {{ x }} é', tmp_path / 'a "b" $c'
    model = ModelBuilder(name, dtype="float32")
    x, y = model.input([1, 4], name=name), model.input([1, 4])
    package = npuscope.package(model.build(model.add(x, y), model.mul(x, y)), "imx8mp", folder, name="m")
    assert package.engine == "cpu" and "float" in package.warnings[0].message
    assert "The self-test passed." in script(folder).stdout
    module = runpy.run_path(str(folder / "m_model.py"))
    assert module["INPUTS"][0][:3] == (name, (1, 4), "float32")
    assert module["THREADS"] == 4
    ones = np.ones((1, 4), np.float32)
    assert [each[0, 0] for each in module["Model"]().run(2 * ones, 3 * ones)] == [5, 6]

    arrays = dict(np.load(folder / "m_self_test.npz"))
    arrays["expected_1"][3] += 0.01
    np.savez(folder / "m_self_test.npz", **arrays)
    with pytest.raises(RuntimeError, match="1 values of output 1 are wrong"):
        module["self_test"](module["Model"]())


def test_the_vx_script_caches_its_graph_and_never_takes_the_cpu_unasked(tmp_path):
    npuscope.package(MODEL, "imx8mp", tmp_path, name="m")
    assert (tmp_path / "m_imx8mp.tflite").read_bytes() == MODEL.data
    absent, asked = script(tmp_path), script(tmp_path, "--cpu")
    assert absent.returncode == 1 and "Cannot load libvx_delegate.so" in absent.stderr
    assert "Traceback" not in absent.stderr
    assert asked.returncode == 0 and asked.stdout.endswith("on the CPU.\n")

    (tmp_path / "libvx_delegate.so").write_bytes(compile_library(DELEGATE))
    idle, wrong = script(tmp_path, IDLE="1"), script(tmp_path)
    assert idle.returncode == 1 and "took no operator" in idle.stderr
    assert wrong.returncode == 1 and "The self-test failed" in wrong.stderr
    assert wrong.stdout.split() == ["0", "1", str(next((tmp_path / ".cache").iterdir()))]


def test_the_imx93_gets_velas_model_and_its_delegate(tmp_path):
    package = npuscope.package(MODEL, "imx93", tmp_path, name="m")
    shipped = npuscope.load_model(tmp_path / "m_imx93.tflite")
    assert (shipped.compilation.compiler, shipped.compilation.target) == ("vela", "ethos-u65-256")
    assert (package.operators, package.flash_bytes) == (["ethos-u"], shipped.size_bytes)
    assert package.tolerances and "Cannot load libethosu_delegate.so" in script(tmp_path).stderr


def test_the_imx95_gets_the_conversion_and_the_gpu_its_switch():
    file = converted(MODEL, 2, target="imx95")
    files = npuscope.package_contents(MODEL, "imx95", name="m", converted=file).files
    assert files["m_imx95.tflite"] == file.data and b"libneutron_delegate.so" in files["m_model.py"]
    on_gpu = npuscope.package_contents(MODEL, "imx8mp", name="m", engine="gpu").files["m_model.py"]
    assert b'["USE_GPU_INFERENCE"] = "1"' in on_gpu and b"CACHE" not in on_gpu
