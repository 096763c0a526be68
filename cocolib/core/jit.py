"""Write functions in LLVM's language and load them, through llvmlite and with no C compiler."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

INT = ir.IntType(64)
INDEX = ir.IntType(32)
FLOAT = ir.FloatType()


class Target(NamedTuple):
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str

    @property
    def lanes(self) -> int:
        """How many numbers fill a vector register."""
        if "+avx512f" in self.features:
            return 16
        return 8 if "+avx" in self.features else 4

    @property
    def row(self) -> int:
        """How many numbers make a row, which fills two registers."""
        return 2 * self.lanes

    @property
    def block(self) -> int:
        """The most rows of sums that fit in the registers, beside an input row and a weight."""
        narrow = self.triple.startswith("x86") and "+avx512f" not in self.features
        return 6 if narrow else 14


@functools.cache
def host() -> Target:
    """The processor that this runs on."""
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
        """A loop from `start` to before `stop`. `step` gives the next index, by default 1 more."""
        before = self.block
        test = self.append_basic_block()
        body = self.append_basic_block()
        after = self.append_basic_block()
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
            if isinstance(term, tuple):
                offset = self.mul(*term)
            elif isinstance(term, int):
                offset = INT(term)
            else:
                offset = term
            pointer = self.gep(pointer, [offset], inbounds=True)
        return pointer

    def fields(self, pointer: Any, record: Any) -> Any:
        """The integers at a pointer, as a named tuple of this type."""
        return record(*(self.load(self.at(pointer, i)) for i in range(len(record._fields))))

    def count(self, pointer: Any, record: Any, field: str) -> Any:
        """Add 1 to one of those `fields`, which threads may share, and give what it was."""
        counter = self.at(pointer, record._fields.index(field))
        return self.atomic_rmw("add", counter, INT(1), "monotonic")

    def entries(self, table: Any, first: Any, count: int) -> list[Any]:
        """So many entries from the `first`, in the table of 32-bit integers at this address."""
        pointer = self.inttoptr(table, INDEX.as_pointer())
        return [self.sext(self.load(self.at(pointer, first, i)), INT) for i in range(count)]

    def least(self, a: Any, b: Any) -> Any:
        """The smaller of two integers."""
        return self.select(self.icmp_signed("<", a, b), a, b)

    def broadcast(self, pointer: Any, lanes: int) -> Any:
        """The number at a pointer, in every lane of a vector."""
        zeros = ir.VectorType(FLOAT, lanes)(None)
        in_first_lane = self.insert_element(zeros, self.load(pointer), INDEX(0))
        return self.shuffle_vector(in_first_lane, zeros, ir.VectorType(INDEX, lanes)(None))

    def load_vector(self, pointer: Any, kind: Any) -> Any:
        """A vector of this type, from the numbers at a pointer."""
        return self.load(self.bitcast(pointer, kind.as_pointer()), align=4)

    def store_vector(self, vector: Any, pointer: Any) -> None:
        """Write a vector over the numbers at a pointer."""
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=4)

    def sum_of_lanes(self, vector: Any) -> Any:
        """The sum of a vector's numbers, in any order."""
        name = f"llvm.vector.reduce.fadd.v{vector.type.count}f32"
        signature = ir.FunctionType(FLOAT, [FLOAT, vector.type])
        reduce = self.module.declare_intrinsic(name, fnty=signature)
        return self.call(reduce, [FLOAT(-0.0), vector], fastmath=["reassoc"])

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        """``a b + c``, which LLVM may make one instruction."""
        return self.fadd(self.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def optimised(source: Any, target: Target) -> tuple[Any, Any]:
    """A module after LLVM's optimisations, and the machine that it is for."""
    host()  # initialises LLVM
    processor = llvm.Target.from_triple(target.triple)
    machine = processor.create_target_machine(target.cpu, target.features, opt=2, jit=True)
    module = llvm.parse_assembly(str(source))
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module, machine


_ENGINES: list[Any] = []  # each owns its code, which must outlive every call


def loaded(source: Any, target: Target) -> int:
    """Compile a module that a `Writer` wrote, and give the address of its function."""
    engine = llvm.create_mcjit_compiler(*optimised(source, target))
    _ENGINES.append(engine)
    engine.finalize_object()
    return engine.get_function_address("main")
