"""Numba's compiler, without the work that kernels do not need.

Numba optimises every function three times and makes machine code of it, and then does so again in each
caller. Here each function is only simplified, and a kernel is optimised once, with its steps inside.
"""

import copy
import functools
import gc
import operator
from collections.abc import Callable

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, compiler_machinery, lowering, registry, typed_passes, untyped_passes
from numba.core.ir import Expr, Var
from numba.core.runtime import rtsys
from numba.core.typing import Context, Signature


def dispatcher(function: Callable[..., object], **options: object) -> registry.CPUDispatcher:
    """As `numba.njit(function, **options)`. With `forceinline`, only compiled code can call it."""
    # Kernels fill arrays that Python allocated, so they need no reference counts (`_nrt`).
    options |= {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return _Dispatcher(function, {}, options, pipeline_class=_Compiler)


class _Dispatcher(registry.CPUDispatcher):
    def _insert(self, signature: object, executable: object, *more: object) -> None:
        if callable(executable):  # a step has none
            super()._insert(signature, executable, *more)

    def get_call_template(self, args: tuple, kws: dict) -> tuple:
        """Compile for the types of constants, and not for each value: LLVM folds those after inlining."""
        plain = tuple(map(types.unliteral, args))
        if plain != tuple(args):
            try:
                return super().get_call_template(plain, kws)
            except Exception:  # it needs a value, such as a number of lanes, or will fail below too
                pass
        return super().get_call_template(args, kws)


class _Compiler(compiler.CompilerBase):
    _NEEDLESS = (
        untyped_passes.InlineClosureLikes,  # for inner functions and comprehensions
        typed_passes.NopythonRewrites,  # for expressions of whole arrays
        typed_passes.IRLegalization,  # finds where references end
    )

    def compile_extra(self, function: Callable[..., object]) -> compiler.CompileResult:
        collecting = gc.isenabled()
        gc.disable()  # or it walks the growing heap of instructions again and again
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        state = self.state
        is_step = state.flags.forceinline
        library = _StepLibrary if is_step else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _remembering(state.typingctx)
        if is_step:  # Numba uses its executable only as a key
            state.targetctx = state.targetctx.subtarget(get_executable=lambda *_: object())
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [
            (_Lowering if stage is typed_passes.NativeLowering else stage, description)
            for stage, description in pipeline.passes
            if stage not in self._NEEDLESS
        ]
        return [pipeline]


@functools.cache
def _remembering(context: Context) -> Context:
    """A twin that types each call once. Numba tries all overloads of `+` at every `+`, in every round."""
    typed = functools.cache(lambda function, args: context.resolve_function_type(function, args, {}))

    def resolve(function: object, args: tuple, kws: dict) -> Signature | None:
        if isinstance(function, types.Type) and not kws:
            return typed(function, tuple(args))
        return context.resolve_function_type(function, args, kws)

    twin = copy.copy(context)
    twin.resolve_function_type = resolve
    return twin


class _Lower(lowering.Lower):
    def lower_binop(self, result: types.Type, expression: Expr, function: object) -> ir.Value:
        """Numba first looks for three special cases of constant operands, which only powers have."""
        if function in (operator.pow, operator.ipow):
            return super().lower_binop(result, expression, function)
        return self._operate(
            function, self.fndesc.calltypes[expression], result, expression.lhs, expression.rhs
        )

    def lower_getitem(
        self, result: types.Type, _: Expr, items: Var, at: Var, signature: Signature
    ) -> ir.Value:
        return self._operate(operator.getitem, signature, result, items, at)

    def lower_setitem(self, items: Var, at: Var, item: Var, signature: Signature) -> ir.Value:
        return self._operate(operator.setitem, signature, types.none, items, at, item)

    def _operate(
        self, function: object, signature: Signature, result: types.Type, *operands: Var
    ) -> ir.Value:
        """As Numba does it, but without typing the operation again."""
        typing = _remembering(self.context.typing_context)
        kind = typing.resolve_value_type(function)
        emit = self.context.get_function(kind, typing.resolve_function_type(kind, signature.args, {}))
        values = tuple(map(self._cast_var, operands, signature.args))
        return self.context.cast(self.builder, emit(self.builder, values), signature.return_type, result)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lower


class _Library(codegen.JITCodeLibrary):
    def add_linking_library(self, library: codegen.CodeLibrary) -> None:
        if library is not rtsys.library:  # which counts references
            super().add_linking_library(library)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Without this round, some loops come out a fifth slower. The wrapper for Python has none."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and module.name != "wrapper":
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _StepLibrary(_Library):
    def _finalize_final_module(self) -> None:
        self._finalized = True  # without machine code


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
