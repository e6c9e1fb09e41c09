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
