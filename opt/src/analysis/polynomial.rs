//! Polynomials over values and loop counters, modulo 2^64: the canonical form of indices and addresses.

use hemi_ir::analysis::Loop;
use hemi_ir::{Cursor, Function, Opcode, Type, Value};
use smallvec::{SmallVec, smallvec};

/// Larger polynomials are not formed.
const MOST_TERMS: usize = 12;
const HIGHEST_DEGREE: usize = 4;

/// A 64-bit number that is not taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    /// An `i64` or an address, or a narrower integer extended by its sign.
    Signed(Value),
    /// A narrower integer extended by zeros.
    Unsigned(Value),
    /// How many trips the loop has finished since control entered it.
    Counter(Loop),
}

impl Atom {
    pub(crate) fn value(self) -> Option<Value> {
        match self {
            Atom::Signed(value) | Atom::Unsigned(value) => Some(value),
            Atom::Counter(_) => None,
        }
    }

    fn emit(self, at: &mut Cursor) -> Value {
        match self {
            Atom::Signed(value) if at.ty(value).is_ptr() => at.bitcast(value, Type::I64),
            Atom::Signed(value) => at.convert(Opcode::SExt, value, Type::I64),
            Atom::Unsigned(value) => at.convert(Opcode::ZExt, value, Type::I64),
            Atom::Counter(_) => unreachable!("counters are split off before a polynomial is emitted"),
        }
    }
}

/// A product of atoms, in their order.
type Monomial = SmallVec<[Atom; 2]>;

/// A sum of distinct monomials, in their order, with factors that are not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polynomial {
    terms: Vec<(Monomial, i64)>,
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Polynomial {
        Polynomial::from_terms([(Monomial::new(), constant)])
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Polynomial {
        Polynomial { terms: vec![(smallvec![atom], 1)] }
    }
}

impl Polynomial {
    fn from_terms(terms: impl IntoIterator<Item = (Monomial, i64)>) -> Polynomial {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_unstable();
        terms.dedup_by(|term, kept| {
            kept.1 = kept.1.wrapping_add(if term.0 == kept.0 { term.1 } else { 0 });
            term.0 == kept.0
        });
        terms.retain(|term| term.1 != 0);
        Polynomial { terms }
    }

    /// `self + factor * other`.
    pub(crate) fn plus(&self, factor: i64, other: &Polynomial) -> Polynomial {
        let scaled = other.terms.iter().map(|(monomial, own)| (monomial.clone(), own.wrapping_mul(factor)));
        Polynomial::from_terms(self.terms.iter().cloned().chain(scaled))
    }

    pub(crate) fn times(&self, other: &Polynomial) -> Polynomial {
        Polynomial::from_terms(self.terms.iter().flat_map(|(a, x)| {
            other.terms.iter().map(move |(b, y)| {
                let mut monomial: Monomial = a.iter().chain(b).copied().collect();
                monomial.sort_unstable();
                (monomial, x.wrapping_mul(*y))
            })
        }))
    }

    /// The quotient, if the divisor divides every factor.
    pub(crate) fn divided_by(&self, divisor: i64) -> Option<Polynomial> {
        let divide = |(monomial, factor): &(Monomial, i64)| {
            (factor.checked_rem(divisor)? == 0).then(|| (monomial.clone(), factor / divisor))
        };
        Some(Polynomial { terms: self.terms.iter().map(divide).collect::<Option<_>>()? })
    }

    /// Whether it is small enough to work with.
    pub(crate) fn is_small(&self) -> bool {
        self.terms.len() <= MOST_TERMS
            && self.terms.iter().all(|(monomial, _)| monomial.len() <= HIGHEST_DEGREE)
    }

    pub(crate) fn as_constant(&self) -> Option<i64> {
        self.terms.iter().all(|(monomial, _)| monomial.is_empty()).then(|| self.constant_term())
    }

    fn constant_term(&self) -> i64 {
        self.terms.first().filter(|(monomial, _)| monomial.is_empty()).map_or(0, |term| term.1)
    }

    /// The variable part, and the constant one.
    pub(crate) fn split_constant(&self) -> (Polynomial, i64) {
        let terms = self.terms.iter().filter(|(monomial, _)| !monomial.is_empty()).cloned().collect();
        (Polynomial { terms }, self.constant_term())
    }

    /// `start` and `step` such that this is `start + step * counter`, if it is linear in the counter.
    pub(crate) fn split_counter(&self, id: Loop) -> Option<(Polynomial, Polynomial)> {
        let counter = Atom::Counter(id);
        let (mut step, start): (Vec<_>, Vec<_>) =
            self.terms.iter().cloned().partition(|term| term.0.contains(&counter));
        for (monomial, _) in &mut step {
            let degree = monomial.len();
            monomial.retain(|atom| *atom != counter);
            (monomial.len() + 1 == degree).then_some(())?;
        }
        Some((Polynomial { terms: start }, Polynomial::from_terms(step)))
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = Atom> + '_ {
        self.terms.iter().flat_map(|(monomial, _)| monomial).copied()
    }

    /// The same polynomial in other values.
    pub(crate) fn with_values(&self, mut map: impl FnMut(Value) -> Value) -> Polynomial {
        Polynomial::from_terms(self.terms.iter().map(|(monomial, factor)| {
            let atoms = monomial.iter().map(|&atom| match atom {
                Atom::Signed(value) => Atom::Signed(map(value)),
                Atom::Unsigned(value) => Atom::Unsigned(map(value)),
                Atom::Counter(_) => atom,
            });
            let mut monomial: Monomial = atoms.collect();
            monomial.sort_unstable();
            (monomial, *factor)
        }))
    }

    /// Appends its computation as an `i64`. It has no counter.
    pub(crate) fn emit(&self, at: &mut Cursor) -> Value {
        // Terms that share a factor are summed first, as an index is before it is scaled.
        let (variable, constant) = self.split_constant();
        let shift = variable.terms.iter().map(|term| term.1.trailing_zeros()).min().unwrap_or(0);
        let mut terms: Vec<_> =
            variable.terms.iter().map(|(monomial, factor)| (monomial, factor >> shift)).collect();
        terms.sort_by_key(|&(_, factor)| factor < 0);
        let mut sum = None;
        for (monomial, factor) in terms {
            let atoms: SmallVec<[Value; 2]> = monomial.iter().map(|atom| atom.emit(at)).collect();
            let product = atoms[1..].iter().fold(atoms[0], |product, &atom| at.mul(product, atom));
            let term = scaled(at, product, factor.unsigned_abs());
            sum = Some(match (sum, factor < 0) {
                (Some(sum), true) => at.sub(sum, term),
                (Some(sum), false) => at.add(sum, term),
                (None, true) => at.neg(term),
                (None, false) => term,
            });
        }
        match sum.map(|sum| scaled(at, sum, 1 << shift)) {
            Some(sum) if constant == 0 => sum,
            Some(sum) => at.add(sum, constant),
            None => at.func.int(Type::I64, constant),
        }
    }

    /// The one address that this is an offset from.
    pub(crate) fn pointer(&self, func: &Function) -> Option<Value> {
        let mut pointers = self.atoms().filter_map(Atom::value).filter(|&value| func.ty(value).is_ptr());
        let only = pointers.next().filter(|_| pointers.next().is_none())?;
        self.terms.contains(&(smallvec![Atom::Signed(only)], 1)).then_some(only)
    }

    /// Appends its computation as a value of an integer type, or as an address.
    pub(crate) fn emit_as(&self, at: &mut Cursor, ty: Type) -> Value {
        if let Some(pointer) = self.pointer(at.func).filter(|_| ty.is_ptr()) {
            let offset = self.plus(-1, &Atom::Signed(pointer).into()).emit(at);
            return at.ptradd(pointer, offset);
        }
        let wide = self.emit(at);
        if ty.is_ptr() { at.bitcast(wide, ty) } else { at.convert(Opcode::Trunc, wide, ty) }
    }
}

fn scaled(at: &mut Cursor, value: Value, factor: u64) -> Value {
    match factor {
        1 => value,
        _ if factor.is_power_of_two() => at.shl(value, factor.ilog2()),
        _ => at.mul(value, factor),
    }
}
