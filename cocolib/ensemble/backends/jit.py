"""Write functions in LLVM's language and load them, through llvmlite and with no C compiler."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

INT, INDEX, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()


class Target(NamedTuple):
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str

    @property
    def images(self) -> int:
        """How many make a row."""
        return 32 if "+avx512f" in self.features else 16 if "+avx" in self.features else 8

    @property
    def block(self) -> int:
        """The most channels whose sums fit in the registers, beside an input row and a weight."""
        narrow = self.triple.startswith("x86") and "+avx512f" not in self.features
        return 6 if narrow else 14


@functools.cache
def host() -> Target:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


class Writer(ir.IRBuilder):
    """The body of a function, with counted loops."""

    def __init__(self, signature: Any) -> None:
        super().__init__(ir.Function(ir.Module(), signature, "main").append_basic_block())

    @contextlib.contextmanager
    def loop(
        self, start: Any, stop: Any, step: Callable[[Any], Any] | None = None
    ) -> Iterator[Any]:
        """`step` gives the index that follows one. By default the loop counts in ones."""
        before, (test, body, after) = self.block, (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        index = self.phi(INT)
        index.add_incoming(start, before)
        self.cbranch(self.icmp_signed("<", index, stop), body, after)
        self.position_at_end(body)
        yield index
        index.add_incoming(step(index) if step else self.add(index, INT(1)), self.block)
        self.branch(test)
        self.position_at_end(after)

    def at(self, pointer: Any, *terms: Any) -> Any:
        """The pointer moved by each term: an integer, a value, or a pair to multiply."""
        for term in terms:
            term = self.mul(*term) if isinstance(term, tuple) else term
            pointer = self.gep(pointer, [INT(term) if isinstance(term, int) else term], True)
        return pointer

    def fields(self, pointer: Any, record: Any) -> Any:
        """The integers at a pointer, as a named tuple of this type."""
        return record(*(self.load(self.at(pointer, i)) for i in range(len(record._fields))))

    def entries(self, table: Any, first: Any, count: int) -> list[Any]:
        pointer = self.inttoptr(table, INDEX.as_pointer())
        return [self.sext(self.load(self.at(pointer, first, i)), INT) for i in range(count)]


def optimised(source: Any, target: Target) -> tuple[Any, Any]:
    host()
    processor = llvm.Target.from_triple(target.triple)
    machine = processor.create_target_machine(target.cpu, target.features, opt=2, jit=True)
    module = llvm.parse_assembly(str(source))
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module, machine


_ENGINES: list[Any] = []  # each owns its code, which must outlive every call


def loaded(source: Any, target: Target) -> int:
    _ENGINES.append(engine := llvm.create_mcjit_compiler(*optimised(source, target)))
    engine.finalize_object()
    return engine.get_function_address("main")
