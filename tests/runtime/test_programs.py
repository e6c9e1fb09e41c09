import os
import subprocess
import sys

import jax
import numpy as np

from jdiff.binary import StudentT
from jdiff.runtime import programs


def test_a_stored_program_is_not_traced_again_until_its_arguments_change_shape(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(programs, "_enabled", True)
    traces = []

    def scale(link, x, power):
        traces.append(power)
        return {"link": StudentT(link.nu * x.sum() ** power)}

    def in_a_new_process(x, power):
        return programs.program(scale, ("power",))(StudentT(2.0), x, power=power)["link"].nu

    folder = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert in_a_new_process(np.ones(3), 2) == 18
        assert in_a_new_process(np.full(3, 2.0), 2) == 72
        assert traces == [2]
        assert in_a_new_process(np.ones(3), 1) == 6
        assert in_a_new_process(np.ones(4), 2) == 32
        for path in tmp_path.glob("traced-*"):
            path.write_bytes(b"")
        assert in_a_new_process(np.ones(3), 2) == 18
        assert traces == [2, 1, 2, 2]
    finally:
        jax.config.update("jax_compilation_cache_dir", folder)


def test_damaged_cache_files_cost_one_compile(tmp_path):
    script = """
import numpy as np
from jdiff.cli import configure_jax
from jdiff.runtime import programs
configure_jax()
programs.keep_programs()
print(programs.program(lambda x: 2 * x.sum())(np.ones(3)))
"""

    def run():
        settings = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
        assert (done.stdout.strip(), done.stderr) == (b"6.0", b"")
        return {path: path.read_bytes() for path in tmp_path.glob("[tj]*")}

    damaged = {path: whole[:99] + bytes(200) + whole[299:] for path, whole in run().items()}
    assert {path.name[:3] for path in damaged} == {"tra", "jit"}
    for path, content in damaged.items():
        path.write_bytes(content)
    mended = run()
    assert all(mended[path] != content for path, content in damaged.items())
