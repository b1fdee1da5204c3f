"""Compiling a kernel with Numba.

No other file uses Numba's private parts, which is why its version is bounded.

Left to itself, Numba optimises every helper and turns it into machine code, and then does both
again inside each caller. Here a helper is only translated, and a kernel is optimised once, whole.
"""

import gc
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
from llvmlite import binding
from llvmlite.binding import Linkage
from numba import types
from numba.core import cgutils, event, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, Flags, compile_extra
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typed_passes import NopythonRewrites, NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_builtin, type_callable

from pgm.runtime import vector_instructions  # noqa: F401  # importing it registers the operations
from pgm.runtime.definitions import HELPERS, Helper, KernelSource, call_at
from pgm.runtime.kernel_cache import KernelCache, checksum
from pgm.runtime.progress import Progress
from pgm.runtime.signals import DeferredSignals, deliver_deferred

# Fastmath would turn -inf into NaN, and Python's error model would test every division.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

has_compiled = False


def load(source: KernelSource, files: KernelCache, seconds: float, may_compile: bool) -> Any:
    """A dispatcher that holds the kernel for its annotated types; or None, if it is not cached."""
    options = {"nogil": True, "no_cfunc_wrapper": True, "_nrt": source.allocates, **_OPTIONS}
    pipeline = _KernelPipeline if source.unrolls else _RolledPipeline
    dispatcher = numba.njit(pipeline_class=pipeline, **options)(_entry(source))
    dispatcher._cache = _Cache(files)
    compile_anew = dispatcher._compiler.compile

    def compile_if_allowed(*arguments: Any) -> Any:
        if not (may_compile or dispatcher.signatures):
            raise _NotCached
        with _compiling(seconds):
            return compile_anew(*arguments)

    dispatcher._compiler.compile = compile_if_allowed
    try:
        dispatcher.compile(_signature(source))
    except _NotCached:
        return None
    return dispatcher


class _NotCached(Exception):
    pass


@contextmanager
def _compiling(seconds: float) -> Iterator[None]:
    """An exception in LLVM's callbacks would be lost, so signals wait for the end of a pass."""
    global has_compiled
    has_compiled = True
    for called, helper in list(HELPERS.items()):
        _register(called, helper)
    with (
        DeferredSignals(),
        _without_collection(),
        Progress(seconds, "is compiling, once", patience=0.0) as progress,
        event.install_listener("numba:run_pass", _BetweenPasses(progress)),
    ):
        yield


def _entry(source: KernelSource) -> Any:
    function, constant = source.function, source.constant
    if constant is None:
        return function
    HELPERS[function] = Helper(function, True, source.allocates)

    def variant(arguments: Any) -> Any:
        return function(constant, *arguments)

    return variant


def _signature(source: KernelSource) -> tuple[Any, ...]:
    hints = get_type_hints(source.function, include_extras=True)
    kinds = [_type_of(hint) for name, hint in hints.items() if name != "return"]
    return tuple(kinds) if source.constant is None else (types.Tuple(kinds[1:]),)


def _type_of(hint: Any, n_axes: int = 1) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if get_origin(hint) is Annotated:
        return _type_of(*get_args(hint))
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types(list(map(_type_of, fields)), hint)
    element = get_args(hint)[-1]  # of an NDArray: a scalar type, or a dtype of one
    return types.Array(numba.from_dtype((get_args(element) or [element])[0]), n_axes, "C")


def direct_call(dispatcher: Any) -> Any:
    """The compiled kernel, without the matching of types."""
    return dispatcher.get_overload(dispatcher.signatures[0])


def address_of(dispatcher: Any) -> int:
    result = dispatcher.overloads[dispatcher.signatures[0]]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


type_callable(call_at)(lambda _: lambda address, arguments: types.none)


@lower_builtin(call_at, types.int64, types.BaseTuple)  # type: ignore[untyped-decorator]
def _call_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds, convention = signature.args[1:], context.call_conv
    pointer = convention.get_function_type(types.none, kinds).as_pointer()
    function = builder.inttoptr(values[0], pointer)
    status, _ = convention.call_function(builder, function, types.none, kinds, values[1:])
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


def returns_arrays(dispatcher: Any) -> bool:
    """Handing back an array or a named tuple runs Python code, where an exception crashes."""
    kind = dispatcher.nopython_signatures[0].return_type
    parts = kind.types if isinstance(kind, types.Tuple | types.UniTuple) else [kind]
    scalars = types.Number | types.Boolean | types.NoneType
    return not all(isinstance(each, scalars) for each in parts)


@cache
def _register(called: Any, helper: Helper) -> None:
    """Where compiled code names `called`, it calls the helper."""
    function, inline, allocates = helper

    @cache
    def translated(kinds: tuple[Any, ...]) -> Any:
        flags, target = Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.nrt = True
        flags.forceinline, flags.error_model = inline, _OPTIONS["error_model"]
        library = _HelperLibrary(target.codegen(), function.__name__)
        pipeline = Compiler if allocates else _UncountedPipeline
        typing = cpu_target.typing_context
        return compile_extra(typing, target, function, kinds, None, flags, {}, library, pipeline)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(called)

        def generic(self, kinds: Any, _: Any) -> Any:
            return translated(tuple(map(types.unliteral, kinds))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        value = context.call_internal(builder, result.fndesc, signature, values)
        if allocates:
            return value
        return impl_ret_borrowed(context, builder, signature.return_type, value)

    infer_global(called, types.Function(Typing))
    lower_builtin(called, types.VarArg(types.Any))(call)


@register_pass(mutates_CFG=False, analysis_only=True)
class _StopCounting(FunctionPass):  # type: ignore[misc]
    """Reference counts cost more than a small step does, and only what allocates needs them.

    They stop after typing, which would otherwise refuse to return a view.
    """

    _name = "pgm_stop_counting"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        return False


class _UncountedPipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        # These are for comprehensions and array expressions, which allocate.
        idle = InlineClosureLikes, NopythonRewrites
        passes.passes = [each for each in passes.passes if each[0] not in idle]
        passes.add_pass_after(_StopCounting, NopythonTypeInference)
        passes.finalize()
        return [passes]


class _KernelPipeline(Compiler):  # type: ignore[misc]
    unrolls = True

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        library.unrolls = self.unrolls
        super().__init__(typing, target, library, *rest)


class _RolledPipeline(_KernelPipeline):
    unrolls = False


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    _linking_libraries: list[Any]
    unrolls: bool

    def finalize(self) -> None:
        self._linking_libraries = _callers_first(self._linking_libraries)
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        made = self._codegen._module_pass_manager()
        manager, *builder = made if isinstance(made, tuple) else [made]  # before Numba 0.62
        if builder and not self.unrolls:
            options = binding.create_pipeline_tuning_options(2)
            options.loop_vectorization = True
            options.loop_unrolling = options.loop_interleaving = False
            builder = [binding.create_pass_builder(self._codegen._tm, options)]
            (manager := builder[0].getModulePassManager()).add_refprune_pass()
        manager.run(self._final_module, *builder)


def _callers_first(libraries: list[Any]) -> list[Any]:
    """These and all that they need. The linker drops a function that nothing calls yet."""
    callees_first: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in callees_first:
            for each in library._linking_libraries if isinstance(library, _HelperLibrary) else ():
                visit(each)
            callees_first[library] = None

    for library in libraries:
        visit(library)
    return list(reversed(callees_first))


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of objects, nearly all of which live to its end."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    def __init__(self, progress: Progress) -> None:
        self._progress, self._latest = progress, time.monotonic()

    def on_start(self, _: Any) -> None:
        now = time.monotonic()
        self._progress.advance(now - self._latest)
        self._latest = now
        deliver_deferred()

    def on_end(self, _: Any) -> None:
        """The listener interface requires this."""


class _Cache:
    """What a dispatcher asks of its cache.

    Numba's own fails on a damaged file, and misses edits in other files.
    """

    cache_path = None

    def __init__(self, files: KernelCache) -> None:
        self._files = files

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (data := self._files.read(_target(signature, context.codegen()))) is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        self._files.write(_target(signature, result.codegen), serialize.dumps(result._reduce()))


def _target(signature: Any, codegen: Any) -> str:
    checks = numba.config.BOUNDSCHECK
    target = numba.__version__, codegen.magic_tuple(), checks, list(map(_layout, signature))
    return checksum(repr(target).encode())


def _layout(kind: Any) -> Any:
    """A named tuple's type prints neither its fields nor its module; the code depends on both."""
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class, kind.fields, list(map(_layout, kind.types))
    if isinstance(kind, types.BaseTuple):
        return list(map(_layout, kind.types))
    return str(kind)
