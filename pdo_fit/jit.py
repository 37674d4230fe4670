"""Every change to JAX's settings: float64, a cache of compiled code, and XLA options that suit many small arrays.

JAX is imported only when it is needed, so that `pdo-fit --help` is instant.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import platformdirs

# Wide vectors help the long batch axis. Handing small reductions to a kernel library costs more than it saves.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""}


def use_float64() -> None:
    """Likelihoods need float64, and JAX must know before the caller makes its first array."""
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_x64", True)
    else:
        os.environ["JAX_ENABLE_X64"] = "1"


def jit(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """`jax.jit` for an outermost function. It looks at the backend when first called, not on import."""
    import jax

    @cache
    def compiled() -> Callable[..., Any]:
        return jax.jit(function, compiler_options=_options(), **settings)

    @wraps(function)
    def call(*args: Any) -> Any:
        return compiled()(*args)

    return call


@cache
def _options() -> dict[str, Any]:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("pdo-fit") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()
    if jax.default_backend() != "cpu":
        return {}
    # JAX 0.10 alone still has the older code generator, which compiles these programs a third faster.
    wanted = _CPU_OPTIONS | ({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__[:2] == (0, 10) else {})
    return accepted(wanted)


def accepted(options: dict[str, Any]) -> dict[str, Any]:
    """Those of the options that this XLA takes. They only save time, and any release of JAX may drop one."""
    if _compiles(options):
        return options
    return {name: value for name, value in options.items() if _compiles({name: value})}


def _compiles(options: dict[str, Any]) -> bool:
    import jax

    try:
        jax.jit(lambda x: x, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
