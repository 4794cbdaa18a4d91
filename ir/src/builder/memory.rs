//! Addresses, memory and atomics.

use super::{FunctionBuilder, Operand};
use crate::{
    Access, Align, AtomicOp, Flags, Imm, Matmul, MatmulOperands, Matrix, MemoryOrder, Opcode, Requantization,
    Symbol, Type, Value,
};

/// # Memory
impl FunctionBuilder<'_> {
    /// The address of a function or of data. For thread-local data, it is this thread's copy.
    #[track_caller]
    pub fn address_of(&mut self, symbol: Symbol) -> Value {
        let Some(data) = self.module.symbols.get(symbol) else {
            return self.fail("the symbol belongs to another module");
        };
        let per_thread = data.data().is_some_and(|data| data.thread_local);
        let address = self.func.symbol_address(symbol);
        if per_thread { self.alike(Opcode::ThreadLocal, &[address]) } else { address }
    }

    /// The address of stack space that lasts as long as the call.
    pub fn slot(&mut self, size: u32, align: Align) -> Value {
        self.func.create_slot(size, align)
    }

    /// Like [`slot`](Self::slot), for a variable that debuggers show by name while it stays in memory:
    /// `count` values of a type, without a sign if they are `unsigned` integers.
    pub fn named_slot(&mut self, name: &str, ty: Type, count: u32, unsigned: bool) -> Value {
        self.func.variables[self.func.slots.next_key()] =
            Some(crate::Variable { name: name.into(), ty, unsigned });
        self.slot(ty.bytes().saturating_mul(count), Align::of_lane(ty))
    }

    /// The address of stack space whose size is an `i64` known at run time.
    #[track_caller]
    pub fn stack_alloc(&mut self, size: impl Into<Operand>, align: Align) -> Value {
        let size = self.constant(Type::I64, size);
        self.value(Opcode::StackAlloc, &[size], Imm::Align(align), Type::PTR)
    }

    /// A mark for [`stack_restore`](Self::stack_restore).
    #[track_caller]
    pub fn stack_save(&mut self) -> Value {
        self.value(Opcode::StackSave, &[], Imm::None, Type::PTR)
    }

    /// Frees what [`stack_alloc`](Self::stack_alloc) gave since the mark.
    #[track_caller]
    pub fn stack_restore(&mut self, mark: Value) {
        self.append(Opcode::StackRestore, &[mark], Imm::None, &[]);
    }

    /// Adds an `i64` count of bytes to an address.
    #[track_caller]
    pub fn ptradd(&mut self, base: Value, bytes: impl Into<Operand>) -> Value {
        let ty = self.ty(base).as_int();
        let bytes = self.constant(ty, bytes);
        self.alike(Opcode::PtrAdd, &[base, bytes])
    }

    /// `&base[index]` in an array of `ty`. The index is signed, and the result must be in bounds.
    #[track_caller]
    pub fn element(&mut self, ty: Type, base: Value, index: impl Into<Operand>) -> Value {
        let index = self.constant(Type::I64, index);
        let index = self.sext(index, Type::I64);
        let offset = self.with(Flags::NSW).mul(index, ty.bytes());
        self.with(Flags::INBOUNDS).ptradd(base, offset)
    }

    /// Loads from an address that is aligned to one lane of `ty`.
    #[track_caller]
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.load_with(ty, address, Access::of(ty))
    }

    /// Stores to an address that is aligned to one lane of the value.
    #[track_caller]
    pub fn store(&mut self, address: Value, value: Value) {
        let access = Access::of(self.ty(value));
        self.store_with(address, value, access);
    }

    /// `base[index]` in an array of `ty`.
    #[track_caller]
    pub fn load_element(&mut self, ty: Type, base: Value, index: impl Into<Operand>) -> Value {
        let address = self.element(ty, base, index);
        self.load(ty, address)
    }

    /// `base[index] = value`.
    #[track_caller]
    pub fn store_element(&mut self, base: Value, index: impl Into<Operand>, value: Value) {
        let ty = self.ty(value);
        let address = self.element(ty, base, index);
        self.store(address, value);
    }

    /// Loads with a stated alignment, alias class and volatility.
    #[track_caller]
    pub fn load_with(&mut self, ty: Type, address: Value, access: Access) -> Value {
        self.value(Opcode::Load, &[address], Imm::Access(access), ty)
    }

    /// Stores with a stated alignment, alias class and volatility.
    #[track_caller]
    pub fn store_with(&mut self, address: Value, value: Value, access: Access) {
        self.append(Opcode::Store, &[address, value], Imm::Access(access), &[]);
    }

    /// Loads the lanes that a mask has on. The others read no memory, and are zero.
    #[track_caller]
    pub fn masked_load(&mut self, ty: Type, address: Value, mask: Value, access: Access) -> Value {
        self.value(Opcode::MaskedLoad, &[address, mask], Imm::Access(access), ty)
    }

    /// Stores the lanes that a mask has on.
    #[track_caller]
    pub fn masked_store(&mut self, address: Value, value: Value, mask: Value, access: Access) {
        self.append(Opcode::MaskedStore, &[address, value, mask], Imm::Access(access), &[]);
    }

    /// Copies bytes between ranges that do not overlap.
    #[track_caller]
    pub fn memcopy(&mut self, to: Value, from: Value, bytes: impl Into<Operand>) {
        self.bulk(Opcode::MemCopy, to, from, bytes.into());
    }

    /// Copies bytes between ranges that may overlap.
    #[track_caller]
    pub fn memmove(&mut self, to: Value, from: Value, bytes: impl Into<Operand>) {
        self.bulk(Opcode::MemMove, to, from, bytes.into());
    }

    /// Fills a range with an `i8`.
    #[track_caller]
    pub fn memset(&mut self, to: Value, byte: impl Into<Operand>, bytes: impl Into<Operand>) {
        let byte = self.constant(Type::I8, byte);
        self.bulk(Opcode::MemSet, to, byte, bytes.into());
    }

    #[track_caller]
    fn bulk(&mut self, opcode: Opcode, to: Value, source: Value, bytes: Operand) {
        let bytes = self.constant(Type::I64, bytes);
        self.append(opcode, &[to, source, bytes], Imm::Access(Access::aligned(Align::ONE)), &[]);
    }

    /// Multiplies `a` by `b` into `c`, which overlaps nothing that is read. The sizes `m`, `n` and `k` are `i64`.
    /// A `c` of bytes needs `requantization`.
    #[track_caller]
    pub fn matmul(
        &mut self,
        form: Matmul,
        [c, a, b]: [Matrix; 3],
        [m, n, k]: [Value; 3],
        requantization: Option<Requantization>,
    ) {
        if form.sum_type().is_float() {
            self.next_flags |= self.float_flags;
        }
        let args = MatmulOperands { c, a, b, m, n, k, requantization }.to_args();
        self.append(Opcode::Matmul, &args, Imm::Matmul(form), &[]);
    }

    /// A hint that an address will be read. Any address will do.
    #[track_caller]
    pub fn prefetch(&mut self, address: Value) {
        self.append(Opcode::Prefetch, &[address], Imm::None, &[]);
    }

    /// Fills the target's C `va_list` with the function's variable arguments.
    #[track_caller]
    pub fn va_start(&mut self, list: Value) {
        self.append(Opcode::VaStart, &[list], Imm::None, &[]);
    }
}

/// # Atomics
///
/// They take integers and addresses of at most 64 bits, aligned to their size.
impl FunctionBuilder<'_> {
    /// Loads atomically.
    #[track_caller]
    pub fn atomic_load(&mut self, ty: Type, address: Value, order: MemoryOrder) -> Value {
        self.value(Opcode::AtomicLoad, &[address], Imm::Order(order), ty)
    }

    /// Stores atomically.
    #[track_caller]
    pub fn atomic_store(&mut self, address: Value, value: Value, order: MemoryOrder) {
        self.append(Opcode::AtomicStore, &[address, value], Imm::Order(order), &[]);
    }

    /// Combines memory with a value, and gives what memory held.
    #[track_caller]
    pub fn atomic_update(&mut self, op: AtomicOp, address: Value, value: Value, order: MemoryOrder) -> Value {
        let ty = self.ty(value);
        self.value(Opcode::AtomicUpdate, &[address, value], Imm::Atomic(op, order), ty)
    }

    /// Stores `new` if memory holds `expected`, and gives what memory held.
    #[track_caller]
    pub fn compare_swap(&mut self, address: Value, expected: Value, new: Value, order: MemoryOrder) -> Value {
        let ty = self.ty(expected);
        self.value(Opcode::CompareSwap, &[address, expected, new], Imm::Order(order), ty)
    }

    /// Orders memory accesses between threads.
    #[track_caller]
    pub fn fence(&mut self, order: MemoryOrder) {
        self.append(Opcode::Fence, &[], Imm::Order(order), &[]);
    }
}
