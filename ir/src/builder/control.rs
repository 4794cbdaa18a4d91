//! Blocks, branches, calls, and structured control flow on top of them.

use std::sync::Arc;

use super::{FunctionBuilder, Operand};
use crate::{Block, Edge, EntityRef, Flags, Imm, IntCond, Opcode, Signature, Symbol, Type, Value};

/// # Control flow
impl FunctionBuilder<'_> {
    /// Runs `body` for each signed `i` from `start` up to, and not including, `end`.
    #[track_caller]
    pub fn for_range(
        &mut self,
        start: impl Into<Operand>,
        end: impl Into<Operand>,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let (start, end) = (start.into(), end.into());
        let ty = match (start, end) {
            (Operand::Value(value), _) | (_, Operand::Value(value)) => self.ty(value),
            _ => Type::I64,
        };
        let (start, end) = (self.constant(ty, start), self.constant(ty, end));
        let [head, inside, after] =
            [self.create_block(&[ty]), self.create_block(&[]), self.create_block(&[])];
        self.jump(head, &[start]);
        self.switch_to(head);
        let index = self.func.params(head)[0];
        let goes_on = self.icmp(IntCond::Slt, index, end);
        self.branch(goes_on, inside, after);
        self.switch_to(inside);
        body(self, index);
        if !self.is_terminated() {
            let next = self.with(Flags::NSW).add(index, 1);
            self.jump(head, &[next]);
        }
        self.switch_to(after);
    }

    /// Runs `body` for as long as `condition` gives true.
    #[track_caller]
    pub fn while_loop(&mut self, condition: impl FnOnce(&mut Self) -> Value, body: impl FnOnce(&mut Self)) {
        let [head, inside, after] = [(); 3].map(|()| self.func.create_block());
        self.jump(head, &[]);
        self.switch_to(head);
        let goes_on = condition(self);
        self.branch(goes_on, inside, after);
        self.fill(inside, body, head);
        self.switch_to(after);
    }

    /// Runs `then` if the condition is true.
    #[track_caller]
    pub fn if_then(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let [inside, after] = [(); 2].map(|()| self.func.create_block());
        self.branch(condition, inside, after);
        self.fill(inside, then, after);
        self.switch_to(after);
    }

    /// Runs `then` if the condition is true, and else `otherwise`. If both end their blocks, the
    /// current block stays an ended one.
    #[track_caller]
    pub fn if_else(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let [first, second, after] = [(); 3].map(|()| self.func.create_block());
        self.branch(condition, first, second);
        let joins = self.fill(first, then, after) | self.fill(second, otherwise, after);
        self.switch_to(after);
        if !joins {
            self.unreachable();
        }
    }

    /// Builds a block that goes on to `next`, unless it ends by itself. Returns whether it goes on.
    #[track_caller]
    fn fill(&mut self, block: Block, contents: impl FnOnce(&mut Self), next: Block) -> bool {
        self.switch_to(block);
        contents(self);
        let goes_on = !self.is_terminated();
        if goes_on {
            self.jump(next, &[]);
        }
        goes_on
    }

    /// Adds an empty block with parameters of these types.
    pub fn create_block(&mut self, params: &[Type]) -> Block {
        let block = self.func.create_block();
        params.iter().for_each(|&ty| _ = self.func.add_param(block, ty));
        block
    }

    /// The block that gets new instructions. At first it is the entry, whose parameters are the function's.
    pub fn current_block(&self) -> Block {
        self.block
    }

    /// Makes a block the current one.
    #[track_caller]
    pub fn switch_to(&mut self, block: Block) {
        self.block = self.known_block(block);
    }

    /// The parameters of a block.
    #[track_caller]
    pub fn block_params(&mut self, block: Block) -> &[Value] {
        let block = self.known_block(block);
        self.func.params(block)
    }

    /// Whether the current block has ended, with a jump, a return or the like.
    pub fn is_terminated(&self) -> bool {
        self.func.terminator(self.block).is_some()
    }

    /// Says that the current block rarely runs.
    pub fn mark_cold(&mut self) {
        self.func.set_cold(self.block, true);
    }

    /// Ends the block by going to another, with a value for each of its parameters.
    #[track_caller]
    pub fn jump(&mut self, target: Block, args: &[Value]) {
        self.terminate(Opcode::Jump, &[], &[(target, args)]);
    }

    /// Ends the block by going to one of two that have no parameters.
    #[track_caller]
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        self.branch_with(condition, (if_true, &[]), (if_false, &[]));
    }

    /// Ends the block by going to one of two, with values for their parameters.
    #[track_caller]
    pub fn branch_with(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) {
        self.terminate(Opcode::Branch, &[condition], &[if_true, if_false]);
    }

    /// Ends the block by going to the case that equals an integer, or else to `default`.
    #[track_caller]
    pub fn switch(&mut self, selector: Value, cases: &[(i128, Block)], default: Block) {
        let (mut args, mut edges) = (vec![selector], vec![(default, &[][..])]);
        for &(number, block) in cases {
            args.push(self.like(selector, number));
            edges.push((block, &[]));
        }
        self.terminate(Opcode::Switch, &args, &edges);
    }

    /// Ends the block by returning.
    #[track_caller]
    pub fn ret(&mut self, results: &[Value]) {
        self.terminate(Opcode::Return, results, &[]);
    }

    /// Ends the block by stopping the program.
    #[track_caller]
    pub fn trap(&mut self) {
        self.terminate(Opcode::Trap, &[], &[]);
    }

    /// Ends the block with the promise that it never runs.
    #[track_caller]
    pub fn unreachable(&mut self) {
        self.terminate(Opcode::Unreachable, &[], &[]);
    }

    /// Calls a function of the module, and gives its results. A variadic one takes further arguments.
    #[track_caller]
    pub fn call(&mut self, function: Symbol, args: &[Value]) -> Vec<Value> {
        let Some(decl) = self.module.symbols.get(function).and_then(|data| data.function()) else {
            return vec![self.fail("the callee is not a function of this module")];
        };
        let mut signature = decl.signature.clone();
        for &extra in args.iter().skip(signature.fixed_params.unwrap_or(args.len())) {
            signature.params.push(self.ty(extra).into());
        }
        let callee = self.func.symbol_address(function);
        self.call_indirect(callee, &signature, args)
    }

    /// Calls the function at an address, and gives its results.
    #[track_caller]
    pub fn call_indirect(&mut self, callee: Value, signature: &Signature, args: &[Value]) -> Vec<Value> {
        let results: Vec<Type> = signature.result_types().collect();
        let imm = Imm::Signature(Arc::new(signature.clone()));
        let call = self.append(Opcode::Call, &[&[callee], args].concat(), imm, &results);
        self.func.results(call).collect()
    }

    #[track_caller]
    fn known_block(&mut self, block: Block) -> Block {
        if block.index() < self.func.block_capacity() {
            return block;
        }
        self.fail("the block belongs to another function");
        self.block
    }

    #[track_caller]
    fn terminate(&mut self, opcode: Opcode, args: &[Value], edges: &[(Block, &[Value])]) {
        self.append(opcode, args, Imm::None, &[]);
        for &(target, args) in edges {
            let edge = Edge { target: self.known_block(target), args: self.all_known(args) };
            // Variables add parameters and arguments later, which would blur this count.
            let (given, wanted) = (args.len(), self.func.params(edge.target).len());
            if given != wanted {
                self.fail(format!("the block takes {wanted} arguments, not {given}"));
            }
            self.func.edges_mut(self.block).push(edge);
        }
    }
}
