//! The typing rules of instructions and signatures.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::ensure;
use crate::{
    Domain, Extension, Form, Function, Imm, ImmKind, InstData, MemoryOrder, Opcode, Passing, Signature, Type,
};

type Result = std::result::Result<(), String>;

/// Checks that each parameter's attributes suit its type.
///
/// # Errors
///
/// The cause of the first fault.
pub fn signature(signature: &Signature) -> Result {
    let fixed = signature.fixed_params.unwrap_or(0);
    ensure!(
        fixed <= signature.params.len(),
        "the signature has fewer parameters than its {fixed} fixed ones"
    );
    for (list, what) in [(&signature.params, "parameter"), (&signature.results, "result")] {
        for (index, param) in list.iter().enumerate() {
            let (ty, number) = (param.ty, index + 1);
            let extends = param.extension == Extension::None || Domain::Bits.contains(ty) && !ty.is_vector();
            ensure!(extends, "{what} {number} is of type {ty}, and only a scalar integer is extended");
            ensure!(!param.noalias || ty == Type::PTR, "{what} {number} is `noalias`, but is no ptr");
            match param.passing {
                Passing::Direct => {}
                Passing::ByValue { .. } | Passing::StructReturn => ensure!(
                    ty == Type::PTR && what == "parameter",
                    "{what} {number} cannot be `byval` or `sret`: only a ptr parameter can"
                ),
                Passing::Members { count, .. } => {
                    let others = list.get(index + 1..index + usize::from(count));
                    ensure!(
                        others.is_some_and(|others| others.iter().all(|&other| other == ty.into())),
                        "{what} {number} starts {count} members, so that many must be plain {ty}"
                    );
                }
                Passing::LowHalf => ensure!(
                    ty == Type::I64 && list.get(index + 1) == Some(&Type::I64.into()),
                    "{what} {number} is a low half, so it and the next must be i64"
                ),
            }
        }
    }
    Ok(())
}

/// Checks the types, immediate and flags of an instruction of `func` that has these results. Its
/// operands must be values of `func`; where they are defined is not checked.
///
/// # Errors
///
/// The cause of the first fault.
pub fn instruction(func: &Function, data: &InstData, results: &[Type]) -> Result {
    let opcode = data.opcode;
    let args: SmallVec<[Type; 8]> = data.args.iter().map(|&arg| func.ty(arg)).collect();
    ensure!(imm_kind(&data.imm) == opcode.imm_kind(), "`{opcode}` has the wrong kind of immediate");
    ensure!(opcode.allowed_flags().contains(data.flags), "`{opcode}` cannot carry these flags");
    if let Imm::FloatClass(classes) = data.imm {
        ensure!(crate::FloatClass::all().contains(classes), "`{opcode}` names a class that does not exist");
    }
    let (operand_count, result_count) = opcode.arity().unwrap_or(match opcode {
        Opcode::Return => (args.len(), 0),
        Opcode::Call => (args.len().max(1), results.len()),
        _ => (args.len().max(1), 0),
    });
    ensure!(args.len() == operand_count, "`{opcode}` takes {operand_count} operands, not {}", args.len());
    ensure!(results.len() == result_count, "`{opcode}` has {result_count} results, not {}", results.len());
    let variadic = func.signature.fixed_params.is_some();
    ensure!(opcode != Opcode::VaStart || variadic, "`va_start` needs a function with variable arguments");
    let typing = Typing { opcode, args: &args, results };
    match opcode.form() {
        Form::Fixed(..) => typing.check_fixed(&data.imm),
        Form::Variadic => typing.check_variadic(func, data),
        form => typing.check_lanewise(form),
    }
}

fn imm_kind(imm: &Imm) -> ImmKind {
    match imm {
        Imm::None => ImmKind::None,
        Imm::IntCond(_) => ImmKind::IntCond,
        Imm::FloatCond(_) => ImmKind::FloatCond,
        Imm::FloatClass(_) => ImmKind::FloatClass,
        Imm::Lane(_) => ImmKind::Lane,
        Imm::Shuffle(_) => ImmKind::Shuffle,
        Imm::Reduce(_) => ImmKind::Reduce,
        Imm::Access(_) => ImmKind::Access,
        Imm::Align(_) => ImmKind::Align,
        Imm::Order(_) => ImmKind::Order,
        Imm::Atomic(..) => ImmKind::Atomic,
        Imm::Signature(_) => ImmKind::Signature,
        Imm::Matmul(_) => ImmKind::Matmul,
        Imm::Invocation(_) => ImmKind::Invocation,
        Imm::Subgroup(..) => ImmKind::Subgroup,
    }
}

/// Compares two lists of types. The error reads "(i32) where (i64) is expected".
pub(super) fn check_list(found: impl Iterator<Item = Type>, wanted: impl Iterator<Item = Type>) -> Result {
    let [found, wanted]: [SmallVec<[Type; 16]>; 2] = [found.collect(), wanted.collect()];
    let spelled = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
    ensure!(found == wanted, "({}) where ({}) is expected", spelled(&found), spelled(&wanted));
    Ok(())
}

fn check_domain(opcode: Opcode, verb: &str, domain: Domain, ty: Type) -> Result {
    let wanted = match domain {
        _ if domain.contains(ty) => return Ok(()),
        Domain::Real if ty.is_float() => {
            let lane = ty.lane();
            return Err(format!("{lane} has no arithmetic: convert it to a wider format before `{opcode}`"));
        }
        Domain::Int => "integers",
        Domain::Bits => "integers or bool",
        Domain::Ordered => "integers or addresses",
        Domain::Real | Domain::Float => "floats",
        Domain::Stored | Domain::Any => "types that have a form in memory",
    };
    Err(format!("`{opcode}` {verb} {wanted}, not {ty}"))
}

/// The types of an instruction that has the right number of operands and results.
struct Typing<'a> {
    opcode: Opcode,
    args: &'a [Type],
    results: &'a [Type],
}

impl Typing<'_> {
    fn in_domain(&self, ty: Type) -> Result {
        check_domain(self.opcode, "takes", self.opcode.domain(), ty)
    }

    fn operand(&self, index: usize, wanted: Type) -> Result {
        let (found, number) = (self.args[index], index + 1);
        ensure!(
            found == wanted,
            "operand {number} of `{}` must be of type {wanted}, not {found}",
            self.opcode
        );
        Ok(())
    }

    fn operands(&self, wanted: &[Type]) -> Result {
        wanted.iter().enumerate().try_for_each(|(index, &ty)| self.operand(index, ty))
    }

    fn result(&self, wanted: Type) -> Result {
        ensure!(self.results[0] == wanted, "this `{}` gives {wanted}, not {}", self.opcode, self.results[0]);
        Ok(())
    }

    fn vector(&self, ty: Type) -> Result {
        ensure!(ty.is_vector(), "`{}` works on a vector, not on {ty}", self.opcode);
        self.in_domain(ty)
    }

    /// Checks that an operand is a mask or a lane mask for `data`.
    fn mask(&self, index: usize, data: Type) -> Result {
        if is_lane_mask(self.args[index], data) { Ok(()) } else { self.operand(index, data.mask()) }
    }

    fn check_lanewise(&self, form: Form) -> Result {
        let (opcode, from, to) = (self.opcode, self.args[0], self.results[0]);
        self.in_domain(from)?;
        (1..self.args.len()).try_for_each(|index| self.operand(index, from))?;
        match form {
            Form::Compare if is_lane_mask(to, from) => Ok(()),
            Form::Compare | Form::Test => self.result(from.mask()),
            Form::Convert(domain) => {
                check_domain(opcode, "gives", domain, to)?;
                ensure!(
                    from.lanes() == to.lanes(),
                    "`{opcode}` keeps the lane count: {from} cannot become {to}"
                );
                let (relation, holds) = match opcode {
                    Opcode::SExt | Opcode::ZExt => ("a wider", to.lane_bits() > from.lane_bits()),
                    Opcode::Trunc => ("a narrower", to.lane_bits() < from.lane_bits()),
                    _ => ("another", to != from),
                };
                ensure!(holds, "`{opcode}` must give {relation} type than {from}, not {to}");
                Ok(())
            }
            _ => self.result(from),
        }
    }

    fn check_fixed(&self, imm: &Imm) -> Result {
        use Opcode::*;
        let args = self.args;
        match self.opcode {
            Bitcast => {
                let (from, to) = (args[0], self.results[0]);
                self.in_domain(from).and(self.in_domain(to))?;
                ensure!(from.bits() == to.bits(), "`bitcast` keeps the size: {from} cannot become {to}");
                Ok(())
            }
            Select => {
                if args[0] != Type::BOOL {
                    self.mask(0, args[1])?;
                }
                self.operand(2, args[1]).and(self.result(args[1]))
            }
            PtrAdd => {
                let address = args[0].with_lane(Type::PTR);
                self.operands(&[address, address.as_int()]).and(self.result(address))
            }
            Splat => self.vector(self.results[0]).and(self.operand(0, self.results[0].lane())),
            Extract | Insert | Shuffle | Reduce => self.vector(args[0]).and_then(|()| self.check_lanes(imm)),
            MaskBits => {
                ensure!(args[0].lanes() <= 64, "`mask_bits` takes 64 lanes at most, not {}", args[0].lanes());
                self.vector(args[0]).and(self.result(Type::I64))
            }
            SDot | UDot | USDot => {
                let sums = args[0].with_lane(Type::I32);
                let fits = matches!(args[1].lane(), Type::I8 | Type::I16) && args[1].bits() == sums.bits();
                ensure!(fits, "the factors must be i8 or i16 vectors as large as {sums}, not {}", args[1]);
                self.operands(&[sums, args[1], args[1]]).and(self.result(sums))
            }
            Load => self.operand(0, Type::PTR).and(self.in_domain(self.results[0])),
            Store => self.operand(0, Type::PTR).and(self.in_domain(args[1])),
            MaskedLoad => self
                .operand(0, Type::PTR)
                .and(self.vector(self.results[0]))
                .and(self.mask(1, self.results[0])),
            MaskedStore => self.operand(0, Type::PTR).and(self.vector(args[1])).and(self.mask(2, args[1])),
            MemCopy | MemMove => self.operands(&[Type::PTR, Type::PTR, Type::I64]),
            MemSet => self.operands(&[Type::PTR, Type::I8, Type::I64]),
            Prefetch | StackRestore | VaStart => self.operand(0, Type::PTR),
            Branch => self.operand(0, Type::BOOL),
            StackAlloc => self.operand(0, Type::I64).and(self.result(Type::PTR)),
            StackSave | WorkgroupMemory => self.result(Type::PTR),
            Invocation => self.result(Type::I32),
            SubgroupReduce => self.check_subgroup(imm),
            ThreadLocal => self.operand(0, Type::PTR).and(self.result(Type::PTR)),
            AtomicLoad | AtomicStore | AtomicUpdate | CompareSwap => self.check_atomic(imm),
            Jump | Trap | Unreachable | Fence | Barrier => Ok(()),
            opcode => unreachable!("`{opcode}` has no typing rule"),
        }
    }

    fn check_lanes(&self, imm: &Imm) -> Result {
        let vector = self.args[0];
        match *imm {
            Imm::Lane(lane) => {
                ensure!(usize::from(lane) < vector.lanes(), "{vector} has no lane {lane}");
                match self.opcode {
                    Opcode::Insert => self.operand(1, vector.lane()).and(self.result(vector)),
                    _ => self.result(vector.lane()),
                }
            }
            Imm::Shuffle(ref indices) => {
                if let Some(index) = indices.iter().find(|&&index| usize::from(index) >= 2 * vector.lanes()) {
                    return Err(format!("two of {vector} have no lane {index}"));
                }
                let result = vector.try_with_lanes(indices.len()).filter(|ty| ty.is_vector());
                let result =
                    result.ok_or_else(|| format!("`shuffle` picks from 2 to {} lanes", Type::MAX_LANES))?;
                self.operand(1, vector).and(self.result(result))
            }
            Imm::Reduce(step) => {
                ensure!(step.is_reduction(), "`reduce` cannot combine lanes with `{step}`");
                check_domain(step, "takes", step.domain(), vector).and(self.result(vector.lane()))
            }
            _ => unreachable!("the kind of immediate was checked"),
        }
    }

    fn check_subgroup(&self, imm: &Imm) -> Result {
        let (&Imm::Subgroup(step, width), ty) = (imm, self.args[0]) else {
            unreachable!("the kind of immediate was checked")
        };
        ensure!(step.is_reduction(), "`subgroup_reduce` cannot combine values with `{step}`");
        ensure!(
            !ty.is_vector() && ty.bits() <= 64,
            "`subgroup_reduce` takes a scalar of at most 64 bits, not {ty}"
        );
        ensure!(width.is_none_or(u16::is_power_of_two), "the width of a subgroup must be a power of two");
        self.in_domain(ty).and(check_domain(step, "takes", step.domain(), ty)).and(self.result(ty))
    }

    fn check_atomic(&self, imm: &Imm) -> Result {
        let ty = self.results.first().copied().unwrap_or_else(|| self.args[1]);
        self.in_domain(ty)?;
        ensure!(
            !ty.is_vector() && ty.bits() <= 64,
            "an atomic access is a scalar of at most 64 bits, not {ty}"
        );
        match (self.opcode, imm) {
            (Opcode::AtomicLoad, &Imm::Order(order @ (MemoryOrder::Release | MemoryOrder::AcqRel)))
            | (Opcode::AtomicStore, &Imm::Order(order @ (MemoryOrder::Acquire | MemoryOrder::AcqRel))) => {
                Err(format!("`{}` cannot have the order `{}`", self.opcode, order.name()))
            }
            _ => self.operands(&[Type::PTR, ty, ty][..self.args.len()]),
        }
    }

    fn check_variadic(&self, func: &Function, data: &InstData) -> Result {
        let args = self.args.iter().copied();
        match (self.opcode, &data.imm) {
            (_, Imm::Signature(callee)) => {
                signature(callee).and(self.operand(0, Type::PTR))?;
                check_list(args.skip(1), callee.param_types())
                    .map_err(|why| format!("the call passes {why}"))?;
                check_list(self.results.iter().copied(), callee.result_types())
                    .map_err(|why| format!("the call's results are {why}"))
            }
            (_, Imm::Matmul(form)) => match form.fault() {
                Some(fault) => Err(format!("in this `matmul`, {fault}")),
                None => check_list(args, form.operand_types().into_iter())
                    .map_err(|why| format!("`matmul` gets {why}")),
            },
            (Opcode::Return, _) => check_list(args, func.signature.result_types())
                .map_err(|why| format!("the function returns {why}")),
            _ => {
                ensure!(!self.args[0].is_vector(), "`switch` takes a scalar, not {}", self.args[0]);
                self.in_domain(self.args[0])?;
                let mut seen = FxHashSet::default();
                for (index, &case) in data.args.iter().enumerate().skip(1) {
                    self.operand(index, self.args[0])?;
                    let value = func.as_signed(case).ok_or("the cases of a `switch` must be constants")?;
                    ensure!(seen.insert(value), "the `switch` has two cases for {value}");
                }
                Ok(())
            }
        }
    }
}

fn is_lane_mask(mask: Type, data: Type) -> bool {
    data.is_vector() && !data.is_bool() && mask == data.as_int()
}
