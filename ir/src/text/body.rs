//! Reads the body of a function into statements, whose names and literals are still tokens.

use std::sync::Arc;

use super::declarations::{self, DEFAULT_ALIGN, Locations};
use super::lexer::{Kind, Result, Token, Tokens};
use super::literal::{self, Literal};
use super::syntax::{CLASSES, FLAGS, lookup};
use crate::{
    Access, AliasClass, Align, AtomicOp, Element, Flags, FloatClass, FloatCond, Imm, ImmKind, IntCond,
    InvocationId, Loc, Matmul, MemoryOrder, Opcode, SlotData, Type, Variable,
};

pub(super) struct Body<'a> {
    pub slots: Vec<(Token<'a>, SlotData, Option<Variable>)>,
    /// The entry block comes first.
    pub blocks: Vec<Label<'a>>,
    pub statements: Vec<Statement<'a>>,
}

#[derive(Default)]
pub(super) struct Label<'a> {
    pub name: Option<Token<'a>>,
    pub params: Vec<(Token<'a>, Type)>,
    pub cold: bool,
}

pub(super) struct Statement<'a> {
    /// The index of its block.
    pub block: usize,
    pub results: Vec<(Token<'a>, Option<Type>)>,
    /// The operation's name.
    pub word: Token<'a>,
    pub opcode: Opcode,
    pub flags: Flags,
    /// `Imm::None` for a call that states no signature.
    pub imm: Imm,
    pub align: Option<Align>,
    pub operands: Vec<Operand<'a>>,
    pub edges: Vec<(Token<'a>, Vec<Operand<'a>>)>,
    pub loc: Loc,
}

pub(super) struct Operand<'a> {
    pub first: Token<'a>,
    pub stated: Option<Type>,
    pub term: Term<'a>,
}

pub(super) enum Term<'a> {
    /// A value, symbol or slot.
    Name(Token<'a>),
    Literal(Literal<'a>),
    Undef,
}

/// Reads from after the opening brace to after the closing one.
pub(super) fn read<'a>(tokens: &mut Tokens<'a>, locations: &mut Locations) -> Result<Body<'a>> {
    let mut body = Body { slots: Vec::new(), blocks: Vec::new(), statements: Vec::new() };
    tokens.end_of_line()?;
    let mut ended = false;
    while !tokens.eat("}") {
        let first = tokens.peek();
        if first.kind == Kind::Slot {
            body.slots.push(slot(tokens)?);
        } else if first.kind != Kind::Value
            && tokens.rest_of_line().last().is_some_and(|last| last.text == ":")
        {
            body.blocks.push(label(tokens)?);
            ended = false;
        } else if ended {
            return Err(tokens.expected("a label such as `next:`, since the block has ended"));
        } else {
            if body.blocks.is_empty() {
                body.blocks.push(Label::default());
            }
            let mut statement = statement(tokens, body.blocks.len() - 1)?;
            statement.loc = locations.read(tokens, first)?;
            ended = statement.opcode.is_terminator();
            body.statements.push(statement);
        }
        tokens.end_of_line()?;
    }
    Ok(body)
}

fn slot<'a>(tokens: &mut Tokens<'a>) -> Result<(Token<'a>, SlotData, Option<Variable>)> {
    let name = tokens.next();
    tokens.require("=")?;
    tokens.require("slot")?;
    let mut data = SlotData { size: tokens.number("a size in bytes, below 2^32")?, align: DEFAULT_ALIGN };
    let mut variable = None;
    while variable.is_none() && tokens.eat(",") {
        if tokens.eat("variable") {
            let quoted = tokens.expect(Kind::String, "the variable's name in quotes")?;
            variable = Some(Variable {
                name: tokens.name(quoted)?.into(),
                ty: tokens.ty()?,
                unsigned: tokens.eat("unsigned"),
            });
        } else {
            tokens.require("align")?;
            data.align = tokens.align()?;
        }
    }
    Ok((name, data, variable))
}

fn block_name<'a>(tokens: &mut Tokens<'a>) -> Result<Token<'a>> {
    let kind = if tokens.peek().kind == Kind::String { Kind::String } else { Kind::Word };
    tokens.expect(kind, "the name of a block")
}

fn label<'a>(tokens: &mut Tokens<'a>) -> Result<Label<'a>> {
    let mut label = Label { name: Some(block_name(tokens)?), ..Label::default() };
    if tokens.eat("(") {
        label.params = tokens.list(")", |tokens| {
            let name = tokens.expect(Kind::Value, "a parameter such as `%i: i32`")?;
            tokens.require(":")?;
            Ok((name, tokens.ty()?))
        })?;
    }
    label.cold = tokens.eat("cold");
    tokens.require(":").map(|()| label)
}

fn statement<'a>(tokens: &mut Tokens<'a>, block: usize) -> Result<Statement<'a>> {
    let mut results = Vec::new();
    if tokens.peek().kind == Kind::Value {
        results = tokens.list("=", |tokens| {
            let name = tokens.expect(Kind::Value, "a name such as `%x`")?;
            Ok((name, if tokens.eat(":") { Some(tokens.ty()?) } else { None }))
        })?;
    }
    let word = tokens.expect(Kind::Word, "an operation")?;
    let opcode = Opcode::from_name(word.text);
    let opcode = opcode.ok_or_else(|| tokens.error(word, format!("there is no operation {word}")))?;
    // The word after `jump` is a label, even one that is spelled like a flag.
    let read_flags =
        |tokens: &mut Tokens| if opcode == Opcode::Jump { Flags::NONE } else { read_flags(tokens) };
    let mut flags = read_flags(tokens);
    let imm = leading_immediate(tokens, opcode)?;
    flags |= read_flags(tokens);
    let (operands, edges, loc) = (Vec::new(), Vec::new(), Loc::UNKNOWN);
    let mut statement =
        Statement { block, results, word, opcode, flags, imm, align: None, operands, edges, loc };
    statement.read_operands(tokens)?;
    statement.read_trailing_immediate(tokens)?;
    statement.read_edges(tokens)?;
    Ok(statement)
}

fn read_flags(tokens: &mut Tokens) -> Flags {
    std::iter::from_fn(|| tokens.eat_with(|word| lookup(FLAGS, word))).collect()
}

/// The immediates that are written as words before the operands.
fn leading_immediate(tokens: &mut Tokens, opcode: Opcode) -> Result<Imm> {
    fn word<T>(tokens: &mut Tokens, meaning: fn(&str) -> Option<T>, what: &str) -> Result<T> {
        tokens.eat_with(meaning).ok_or_else(|| tokens.expected(what))
    }
    let order =
        |tokens: &mut Tokens| word(tokens, MemoryOrder::from_name, "a memory order such as `seq_cst`");
    Ok(match opcode.imm_kind() {
        ImmKind::IntCond => {
            Imm::IntCond(word(tokens, IntCond::from_name, "a relation such as `eq` or `slt`")?)
        }
        ImmKind::FloatCond => {
            Imm::FloatCond(word(tokens, FloatCond::from_name, "a relation such as `oeq` or `ult`")?)
        }
        ImmKind::FloatClass => {
            let classes = std::iter::from_fn(|| tokens.eat_with(|word| lookup(CLASSES, word)));
            Imm::FloatClass(classes.collect::<FloatClass>())
        }
        ImmKind::Reduce => Imm::Reduce(word(tokens, Opcode::from_name, "an operation such as `add`")?),
        ImmKind::Subgroup => {
            Imm::Subgroup(word(tokens, Opcode::from_name, "an operation such as `add`")?, None)
        }
        ImmKind::Invocation => {
            Imm::Invocation(word(tokens, InvocationId::from_name, "an id such as `global_x`")?)
        }
        ImmKind::Order => Imm::Order(order(tokens)?),
        ImmKind::Atomic => Imm::Atomic(
            word(tokens, AtomicOp::from_name, "an update such as `add` or `swap`")?,
            order(tokens)?,
        ),
        ImmKind::Access => {
            Imm::Access(Access { volatile: tokens.eat("volatile"), ..Access::aligned(Align::ONE) })
        }
        ImmKind::Matmul => {
            let element =
                |tokens: &mut Tokens| word(tokens, Element::from_name, "elements such as `f32` or `u8`");
            let (a, b) = (element(tokens)?, element(tokens)?);
            let mut form = Matmul::new(a, b, tokens.require("to").and_then(|()| element(tokens))?);
            while let Some(with_option) = tokens.eat_with(|word| form.with_option(word)) {
                form = with_option;
            }
            Imm::Matmul(form)
        }
        ImmKind::None | ImmKind::Lane | ImmKind::Shuffle | ImmKind::Align | ImmKind::Signature => Imm::None,
    })
}

fn operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>> {
    let first = tokens.peek();
    let stated = if first.kind == Kind::Word { tokens.eat_with(Type::from_name) } else { None };
    let term = match tokens.peek().kind {
        Kind::Value | Kind::Symbol | Kind::Slot => Term::Name(tokens.next()),
        _ if tokens.eat("undef") => Term::Undef,
        _ => Term::Literal(literal::read(tokens)?),
    };
    Ok(Operand { first, stated, term })
}

fn edge<'a>(tokens: &mut Tokens<'a>) -> Result<(Token<'a>, Vec<Operand<'a>>)> {
    let target = block_name(tokens)?;
    Ok((target, if tokens.eat("(") { tokens.list(")", operand)? } else { Vec::new() }))
}

impl<'a> Statement<'a> {
    fn read_operands(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let returns_nothing = self.opcode == Opcode::Return && matches!(tokens.peek().text, "\n" | "at");
        let count = self.opcode.arity().map_or(usize::from(!returns_nothing), |(operands, _)| operands);
        for index in 0..count {
            if index > 0 && !tokens.eat(",") {
                return Err(tokens.expected(&format!("`,`, since {} takes {count} operands", self.word)));
            }
            self.operands.push(operand(tokens)?);
        }
        if self.opcode == Opcode::Call {
            tokens.require("(")?;
            self.operands.extend(tokens.list(")", operand)?);
        }
        while matches!(self.opcode, Opcode::Return | Opcode::Matmul) && tokens.eat(",") {
            self.operands.push(operand(tokens)?);
        }
        Ok(())
    }

    fn read_trailing_immediate(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let lane = |tokens: &mut Tokens| tokens.number::<u16>("the index of a lane");
        match self.opcode.imm_kind() {
            ImmKind::Lane => self.imm = tokens.require(",").and_then(|()| lane(tokens)).map(Imm::Lane)?,
            ImmKind::Shuffle => {
                tokens.require(",")?;
                tokens.require("[")?;
                self.imm = Imm::Shuffle(Arc::new(tokens.list("]", lane)?));
            }
            ImmKind::Subgroup if tokens.eat(",") => {
                tokens.require("width")?;
                if let Imm::Subgroup(_, width) = &mut self.imm {
                    *width = Some(tokens.number("a width, below 65536")?);
                }
            }
            ImmKind::Signature if tokens.eat("as") => {
                self.imm = Imm::Signature(Arc::new(declarations::signature(tokens, &mut Vec::new())?));
            }
            ImmKind::Access | ImmKind::Align => {
                while tokens.eat(",") {
                    match &mut self.imm {
                        Imm::Access(access) if tokens.eat("class") => {
                            access.class = AliasClass(tokens.number("an alias class, below 65536")?);
                        }
                        _ => self.align = Some(tokens.require("align").and_then(|()| tokens.align())?),
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_edges(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let count = match self.opcode {
            Opcode::Jump | Opcode::Switch => 1,
            Opcode::Branch => 2,
            _ => 0,
        };
        for _ in 0..count {
            if !self.operands.is_empty() {
                tokens.require(",")?;
            }
            self.edges.push(edge(tokens)?);
        }
        if self.opcode == Opcode::Switch && tokens.eat(",") {
            tokens.require("[")?;
            tokens.list("]", |tokens| {
                self.operands.push(operand(tokens)?);
                tokens.require(":")?;
                edge(tokens).map(|edge| self.edges.push(edge))
            })?;
        }
        Ok(())
    }
}
