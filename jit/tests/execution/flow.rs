//! Functions with control flow.

use std::sync::Arc;

use hemi_ir::{Cursor, Edge, IntCond, Loc, Opcode, Signature, Type, Value};

use crate::Case;
use crate::program::{Program, declare};

impl Program<'_> {
    /// The values in another order, each in the place of one of its own type.
    fn permuted(&mut self, values: &[Value]) -> Vec<Value> {
        let mut values = values.to_vec();
        for _ in 0..4 * values.len() {
            let (a, b) = (self.random.below(values.len()), self.random.below(values.len()));
            if self.func.ty(values[a]) == self.func.ty(values[b]) {
                values.swap(a, b);
            }
        }
        values
    }

    /// Passes values through a function that returns them, permuted.
    fn through_call(&mut self, values: &[Value]) -> Vec<Value> {
        let types: Vec<_> = values.iter().map(|&value| self.func.ty(value)).collect();
        let signature = Signature::new(&types, &types);
        let mut callee = declare(self.module, signature.clone());
        let entry = callee.entry();
        let order = self.permuted(values);
        let results: Vec<_> = order
            .iter()
            .map(|value| callee.params(entry)[values.iter().position(|each| each == value).unwrap()])
            .collect();
        Cursor::new(&mut callee, entry, Loc::UNKNOWN).terminate(Opcode::Return, &results, []);
        let address = self.func.symbol_address(callee.symbol);
        self.module.functions.push(callee);
        let call = self.cursor().call(address, Arc::new(signature), values);
        self.func.results(call).collect()
    }

    /// A loop whose variables change places on every trip. There may be more than registers hold,
    /// and a call may take some of them while the others are live.
    pub fn permuting_loop(mut self) -> Case {
        let kinds = [(); 3].map(|()| self.random.pick(&self.legal.types));
        let kinds = [kinds[0], kinds[1], kinds[2], Type::I64];
        let types: Vec<_> = (0..2 + self.random.below(70)).map(|_| self.random.pick(&kinds)).collect();
        let mut first: Vec<_> = types.iter().map(|&ty| self.operand(ty, 0)).collect();
        first.push(self.func.int(Type::I32, 3));
        let [header, exit] = [(); 2].map(|()| self.func.create_block());
        self.cursor().jump(header, &first);

        self.block = header;
        let mut values: Vec<_> = types.iter().map(|&ty| self.func.add_param(header, ty)).collect();
        let trips = self.func.add_param(header, Type::I32);
        if self.random.one_in(2) {
            let passed = self.random.below(values.len());
            let returned = self.through_call(&values[..=passed]);
            values[..=passed].copy_from_slice(&returned);
        }
        let left = self.cursor().sub(trips, 1);
        let again = self.cursor().icmp(IntCond::Ne, left, 0);
        let next = [self.permuted(&values), vec![left]].concat();
        self.cursor().branch(again, Edge::new(header, &next), Edge::new(exit, &[]));

        self.block = exit;
        values.into_iter().for_each(|value| self.output(value));
        self.finish(1)
    }

    /// A branch on a random condition, which may be several comparisons joined.
    pub fn branch(mut self) -> Case {
        let mut condition = self.condition(Type::BOOL, 1);
        for _ in 0..self.random.below(5) {
            let (term, opcode) =
                (self.condition(Type::BOOL, 1), self.random.pick(&[Opcode::And, Opcode::Or]));
            condition = self.cursor().binary(opcode, condition, term);
        }
        let [taken, join] = [(); 2].map(|()| self.func.create_block());
        let [yes, no] = [1, 0].map(|bit| self.func.int(Type::I32, bit));
        let mut edges = [Edge::new(taken, &[]), Edge::new(join, &[no])];
        edges.rotate_left(self.random.below(2));
        self.cursor().terminate(Opcode::Branch, &[condition], edges);
        Cursor::new(&mut self.func, taken, Loc::UNKNOWN).jump(join, &[yes]);
        self.block = join;
        let outcome = self.func.add_param(join, Type::I32);
        self.output(outcome);
        self.finish(12)
    }

    /// A switch over runs of cases and lone ones.
    pub fn switch(mut self) -> Case {
        let ty = self.random.pick(&[Type::I8, Type::I16, Type::I32, Type::I64]);
        let mut operands = vec![self.input(ty)];
        for _ in 0..self.random.below(8) {
            let start = self.random.lane(ty).wrapping_sub(self.random.below(8) as u128);
            for step in 0..self.random.pick(&[1, 2, 5, 20]) {
                let constant = self.func.constant(ty, start.wrapping_add(step));
                if !operands.contains(&constant) && !self.random.one_in(6) {
                    operands.push(constant);
                }
            }
        }
        let join = self.func.create_block();
        let labels = self.random.pick(&[2, 100]);
        let mut edge = |_| Edge::new(join, &[self.func.int(Type::I32, self.random.below(labels) as i64)]);
        let edges: Vec<_> = operands.iter().map(&mut edge).collect();
        self.cursor().terminate(Opcode::Switch, &operands, edges);
        self.block = join;
        let taken = self.func.add_param(join, Type::I32);
        self.output(taken);
        self.finish(60)
    }
}
