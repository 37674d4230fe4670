"""Every change to JAX's settings: float64, a cache of compiled code, and XLA options that suit many small arrays.

JAX is imported only when it is needed, so that `pdo-fit --help` is instant.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import platformdirs

# Wide vectors help the long batch axis. Handing small reductions to a kernel library costs more than it saves.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""}
# Each piece of compiled code takes a few mappings of memory, and Linux usually allows a process 65,530.
_MAPPINGS, _MOST_MAPPINGS = Path("/proc/self/maps"), 45_000


def use_float64() -> None:
    """Likelihoods need float64, and JAX must know before the caller makes its first array."""
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_x64", True)
    else:
        os.environ["JAX_ENABLE_X64"] = "1"


@contextmanager
def in_float64() -> Iterator[None]:
    """Switch float64 on again, whether another library has switched it off for good or for a block of its own."""
    import jax

    use_float64()
    with jax.enable_x64(True):
        yield


def jit(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """`jax.jit` for an outermost function. It looks at the backend when first called, not on import."""
    import jax

    @cache
    def compiled() -> Callable[..., Any]:
        return jax.jit(function, compiler_options=_options(), **settings)

    @wraps(function)
    def call(*args: Any) -> Any:
        with in_float64():
            return compiled()(*args)

    return call


def make_room_for_code() -> None:
    """Let go of all compiled code if there is too much. JAX keeps it for good, and XLA crashes when no more fits."""
    import jax

    if _MAPPINGS.exists() and _MAPPINGS.read_bytes().count(b"\n") > _MOST_MAPPINGS:
        jax.clear_caches()
        gc.collect()


@cache
def _options() -> dict[str, Any]:
    import jax

    _set_up_compiling()
    if jax.default_backend() != "cpu":
        return {}
    if jax.__version_info__[:2] == (0, 10):
        # This release alone still has the older code generator, which compiles these programs a third faster.
        return _CPU_OPTIONS | {"xla_cpu_use_fusion_emitters": False}
    return _CPU_OPTIONS


@cache
def _set_up_compiling() -> None:
    """Turn the cache on, and guard two of JAX's private functions, for which it offers no setting."""
    import jax
    from jax._src import compilation_cache, compiler

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("pdo-fit") / "jax"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
            compilation_cache.reset_cache()

    read = compilation_cache.get_executable_and_time

    def read_or_discard(key: str, *args: Any, **settings: Any) -> Any:
        """JAX never writes over an entry, so a damaged one has to go before it can be made again."""
        try:
            return read(key, *args, **settings)
        except Exception:
            Path(jax.config.values["jax_compilation_cache_dir"], f"{key}-cache").unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = read_or_discard  # type: ignore[assignment]
    compiler.compile_or_get_cached = _interrupts_held()(compiler.compile_or_get_cached)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put Ctrl-C off until the block ends. XLA would go on compiling in a thread of its own, and crash the process."""
    usual, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield  # no KeyboardInterrupt can be raised here
        return
    signal.signal(signal.SIGINT, lambda *caught: held.append(caught))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            usual(*held[0])
