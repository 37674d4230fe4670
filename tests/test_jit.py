from pdo_fit import jit as compiling


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    known = {"xla_cpu_prefer_vector_width": 256}
    assert compiling.accepted(known | {"xla_cpu_no_such_option": ""}) == known
    monkeypatch.setitem(compiling._CPU_OPTIONS, "xla_cpu_no_such_option", "")
    monkeypatch.setattr(compiling, "_options", compiling._options.__wrapped__)
    assert compiling.jit(lambda x: 2 * x)(3.0) == 6
