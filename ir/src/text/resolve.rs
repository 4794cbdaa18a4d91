//! Makes a function of the statements of a body.
//!
//! A name may be used above its definition, so this takes three sweeps: every result gets its type,
//! then every instruction is made without operands, and then the operands are filled in.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::{Body, Operand, Statement, Term};
use super::declarations::{self, DEFAULT_ALIGN};
use super::lexer::{Kind, Result, Token, Tokens};
use super::literal::{self, Literal};
use super::syntax::{self, Inference};
use crate::{
    Block, Constant, Edge, Function, Imm, Inst, InstData, Opcode, Signature, Symbol, Symbols, Type, Value,
    Values,
};

type Types = smallvec::SmallVec<[Type; 4]>;

/// What was asked for, or else the index of the statement whose types must be inferred first.
type Ready<T> = std::result::Result<T, usize>;

#[derive(Clone, Copy)]
enum Definition {
    Made(Value),
    /// A statement's index, and that of one of its results.
    Result(usize, usize),
}

/// What is known of the types of a statement's results.
#[derive(Clone)]
enum Typing {
    Unknown,
    /// It waits for the type of an operand.
    Waiting,
    Known(Types),
}

struct Resolver<'r, 'a> {
    tokens: &'r Tokens<'a>,
    symbols: &'r Symbols,
    statements: &'r [Statement<'a>],
    func: Function,
    names: FxHashMap<(bool, Cow<'a, str>), Definition>,
    labels: FxHashMap<Cow<'a, str>, Block>,
    typings: Vec<Typing>,
    insts: Vec<Inst>,
}

pub(super) fn function<'a>(
    tokens: &Tokens<'a>,
    symbols: &Symbols,
    symbol: Symbol,
    params: &[Token<'a>],
    body: &Body<'a>,
) -> Result<Function> {
    let signature =
        symbols[symbol].function().expect("a body follows the head of a function").signature.clone();
    let mut resolver = Resolver {
        tokens,
        symbols,
        statements: &body.statements,
        func: Function::new(symbol, signature),
        names: FxHashMap::default(),
        labels: FxHashMap::default(),
        typings: vec![Typing::Unknown; body.statements.len()],
        insts: Vec::with_capacity(body.statements.len()),
    };
    resolver.define_names(params, body)?;
    (0..body.statements.len()).try_for_each(|index| resolver.infer_types(index))?;
    (0..body.statements.len()).try_for_each(|index| resolver.create_inst(index))?;
    (0..body.statements.len()).try_for_each(|index| resolver.fill_inst(index))?;
    Ok(resolver.func)
}

/// Names.
impl<'a> Resolver<'_, 'a> {
    fn define_names(&mut self, params: &[Token<'a>], body: &Body<'a>) -> Result<()> {
        for (index, &name) in params.iter().enumerate().filter(|(_, name)| name.kind == Kind::Value) {
            self.define_param(name, self.func.params(self.func.entry())[index])?;
        }
        for &(name, data, ref variable) in &body.slots {
            self.func.variables[self.func.slots.next_key()].clone_from(variable);
            let address = self.func.create_slot(data.size, data.align);
            self.define(name, Definition::Made(address))?;
        }
        for (index, label) in body.blocks.iter().enumerate() {
            let block = if index == 0 { self.func.entry() } else { self.func.create_block() };
            self.func.set_cold(block, label.cold);
            for &(name, ty) in &label.params {
                if index == 0 {
                    return Err(self
                        .tokens
                        .error(name, "the first block has the function's parameters and no others"));
                }
                let param = self.func.add_param(block, ty);
                self.define_param(name, param)?;
            }
            let Some(token) = label.name else { continue };
            let name = self.tokens.name(token)?;
            if !syntax::is_numbered(&name, "b") {
                self.func.block_names.insert(block, name.as_ref().into());
            }
            if self.labels.insert(name, block).is_some() {
                return Err(self.tokens.error(token, format!("the block {token} is defined twice")));
            }
        }
        for (index, statement) in body.statements.iter().enumerate() {
            for (result, &(name, _)) in statement.results.iter().enumerate() {
                self.define(name, Definition::Result(index, result))?;
            }
        }
        Ok(())
    }

    fn define(&mut self, name: Token<'a>, definition: Definition) -> Result<()> {
        match self.names.insert((name.kind == Kind::Slot, self.tokens.name(name)?), definition) {
            Some(_) => Err(self.tokens.error(name, format!("{name} is defined twice"))),
            None => Ok(()),
        }
    }

    fn define_param(&mut self, name: Token<'a>, value: Value) -> Result<()> {
        self.keep_name(name, value)?;
        self.define(name, Definition::Made(value))
    }

    fn keep_name(&mut self, name: Token<'a>, value: Value) -> Result<()> {
        let name = self.tokens.name(name)?;
        if !syntax::is_numbered(&name, "") {
            self.func.value_names.insert(value, name.into());
        }
        Ok(())
    }

    fn definition(&self, name: Token<'a>) -> Result<Definition> {
        let found = self.names.get(&(name.kind == Kind::Slot, self.tokens.name(name)?));
        found.copied().ok_or_else(|| self.tokens.error(name, format!("{name} is not defined")))
    }
}

/// Types.
impl<'r, 'a> Resolver<'r, 'a> {
    /// The type that an operand has whatever its place.
    fn own_type(&self, operand: &Operand<'a>) -> Result<Ready<Option<Type>>> {
        Ok(Ok(match operand.term {
            Term::Name(name) if name.kind == Kind::Value => match self.definition(name)? {
                Definition::Made(value) => Some(self.func.ty(value)),
                Definition::Result(index, result) => {
                    match (self.statements[index].results[result].1, &self.typings[index]) {
                        (Some(stated), _) => Some(stated),
                        (None, Typing::Known(types)) => Some(types[result]),
                        (None, _) => return Ok(Err(index)),
                    }
                }
            },
            Term::Name(_) => Some(Type::PTR),
            _ => operand.stated,
        }))
    }

    fn infer_types(&mut self, index: usize) -> Result<()> {
        let mut waiting = vec![index];
        while let Some(&index) = waiting.last() {
            match self.result_types(&self.statements[index])? {
                Ok(types) => {
                    self.typings[index] = Typing::Known(types);
                    waiting.pop();
                }
                Err(needed) => {
                    self.typings[index] = Typing::Waiting;
                    if matches!(self.typings[needed], Typing::Waiting) {
                        let name = self.statements[needed].results[0].0;
                        return Err(self.tokens.error(name, format!("{name} is defined in terms of itself")));
                    }
                    waiting.push(needed);
                }
            }
        }
        Ok(())
    }

    /// The types of a statement's results.
    fn result_types(&self, statement: &'r Statement<'a>) -> Result<Ready<Types>> {
        let callee = self.callee(statement)?;
        if statement.results.is_empty() {
            return Ok(Ok(callee.into_iter().flat_map(Signature::result_types).collect()));
        }
        let mut types = Types::new();
        for (result, &(name, mut ty)) in statement.results.iter().enumerate() {
            match syntax::result_inference(statement.opcode) {
                _ if ty.is_some() => {}
                Inference::Stated => ty = callee.and_then(|callee| Some(callee.results.get(result)?.ty)),
                Inference::Always(always) => ty = Some(always),
                Inference::From(sources, derive) => {
                    for operand in statement.operands.iter().take(sources.end).skip(sources.start) {
                        match self.own_type(operand)? {
                            Ok(own) => ty = ty.or(own.map(derive)),
                            Err(needed) => return Ok(Err(needed)),
                        }
                    }
                    if let Imm::Shuffle(indices) = &statement.imm {
                        ty = ty.and_then(|ty| ty.try_with_lanes(indices.len()));
                    }
                }
            }
            let advice = || format!("{name} needs a type, as in `%x: i32 = {} ...`", statement.opcode);
            types.push(ty.ok_or_else(|| self.tokens.error(name, advice()))?);
        }
        Ok(Ok(types))
    }

    /// The signature that a call states, or else the one that its callee declares.
    fn callee(&self, statement: &'r Statement<'a>) -> Result<Option<&'r Signature>> {
        Ok(match (&statement.imm, statement.operands.first().map(|operand| &operand.term)) {
            (Imm::Signature(signature), _) => Some(signature),
            (_, Some(&Term::Name(name))) if statement.opcode == Opcode::Call && name.kind == Kind::Symbol => {
                let symbol = declarations::symbol(self.tokens, self.symbols, name)?;
                self.symbols[symbol].function().map(|decl| &decl.signature)
            }
            _ => None,
        })
    }
}

/// Instructions.
impl<'a> Resolver<'_, 'a> {
    fn create_inst(&mut self, index: usize) -> Result<()> {
        let statement = &self.statements[index];
        let Typing::Known(types) = self.typings[index].clone() else {
            unreachable!("all types are inferred")
        };
        let data = InstData { flags: statement.flags, ..InstData::new(statement.opcode, &[]) };
        let inst = self.func.append_new(self.func.blocks()[statement.block], data, types, statement.loc);
        self.insts.push(inst);
        statement
            .results
            .iter()
            .zip(self.func.results(inst))
            .try_for_each(|(name, value)| self.keep_name(name.0, value))
    }

    fn fill_inst(&mut self, index: usize) -> Result<()> {
        let (statement, inst) = (&self.statements[index], self.insts[index]);
        let callee = self.callee(statement)?;
        let result = self.func.results(inst).next().map(|value| self.func.ty(value));
        let mut args = Values::new();
        for (position, operand) in statement.operands.iter().enumerate() {
            let known = |other: usize| self.own_type(statement.operands.get(other)?).ok()?.ok()?;
            let implied = match statement.opcode {
                Opcode::Return => self.func.signature.result_types().nth(position),
                Opcode::Call if position > 0 => {
                    callee.and_then(|callee| Some(callee.params.get(position - 1)?.ty))
                }
                opcode => syntax::implied_operand(opcode, position, result, known),
            };
            args.push(self.value(operand, implied)?);
        }
        let mut types = args.iter().map(|&arg| self.func.ty(arg)).skip(1);
        let imm = match (statement.imm.clone(), statement.opcode) {
            (Imm::Access(mut access), opcode) => {
                access.align = statement.align.unwrap_or(syntax::implied_align(opcode, result, types.next()));
                Imm::Access(access)
            }
            (_, Opcode::StackAlloc) => Imm::Align(statement.align.unwrap_or(DEFAULT_ALIGN)),
            (Imm::None, Opcode::Call) => Imm::Signature(Arc::new(match callee {
                Some(callee) => syntax::implied_signature(callee, types),
                None => {
                    let results: Vec<Type> =
                        self.func.results(inst).map(|value| self.func.ty(value)).collect();
                    Signature::new(&types.collect::<Vec<_>>(), &results)
                }
            })),
            (imm, _) => imm,
        };
        (self.func[inst].args, self.func[inst].imm) = (args, imm);
        for (label, operands) in &statement.edges {
            let edge = self.edge(*label, operands)?;
            let block = self.func.inst_block(inst);
            self.func.edges_mut(block).push(edge);
        }
        Ok(())
    }

    fn edge(&mut self, label: Token<'a>, operands: &[Operand<'a>]) -> Result<Edge> {
        let target = self.labels.get(&self.tokens.name(label)?).copied();
        let target = target.ok_or_else(|| self.tokens.error(label, format!("there is no block {label}")))?;
        let (wanted, given) = (self.func.params(target).len(), operands.len());
        if wanted != given {
            let message = format!("the block {label} has {wanted} parameters, but gets {given} arguments");
            return Err(self.tokens.error(label, message));
        }
        let mut edge = Edge::new(target, &[]);
        for (position, operand) in operands.iter().enumerate() {
            edge.args.push(self.value(operand, Some(self.func.ty(self.func.params(target)[position])))?);
        }
        Ok(edge)
    }

    fn value(&mut self, operand: &Operand<'a>, implied: Option<Type>) -> Result<Value> {
        let (tokens, first) = (self.tokens, operand.first);
        let evident = match operand.term {
            Term::Literal(Literal::One(Token { text: "null", .. })) => Some(Type::PTR),
            Term::Literal(Literal::One(Token { text: "true" | "false", .. })) => Some(Type::BOOL),
            _ => None,
        };
        let ty = operand.stated.or(implied).or(evident);
        let ty =
            ty.ok_or_else(|| tokens.error(first, format!("{first} needs a type before it, as in `i32 0`")));
        let value = match &operand.term {
            &Term::Name(name) if name.kind == Kind::Symbol => {
                self.func.symbol_address(declarations::symbol(tokens, self.symbols, name)?)
            }
            &Term::Name(name) => match self.definition(name)? {
                Definition::Made(value) => value,
                Definition::Result(index, result) => {
                    self.func.results(self.insts[index]).nth(result).expect("each name has a result")
                }
            },
            Term::Undef => self.func.undef(ty?),
            Term::Literal(literal) => {
                let ty = ty?;
                match literal::constant(tokens, literal, ty)? {
                    Constant::Splat(bits) => self.func.constant(ty, bits),
                    Constant::Lanes(lanes) => self.func.vector_constant(ty, lanes),
                }
            }
        };
        match (operand.stated, self.func.ty(value)) {
            (Some(stated), actual) if stated != actual => {
                Err(tokens.error(first, format!("this value is of type {actual}, not {stated}")))
            }
            _ => Ok(value),
        }
    }
}
