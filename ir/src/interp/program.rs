//! A function laid out for running: one array of steps, whose operands are places in a dense frame.

use super::Lane;
use crate::{Block, Function, Inst, InstData, SecondaryMap, SlotData, Symbol, Type, Value, ValueDef, eval};

/// Where the lanes of a value are.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub ty: Type,
    /// Whether the lanes are among the program's constants, rather than in the frame.
    pub constant: bool,
    pub start: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A lane-wise operation on scalars.
    Scalar,
    /// Any other that `eval` knows.
    Pure,
    Other,
}

pub(super) struct Step<'m> {
    pub inst: Inst,
    pub data: &'m InstData,
    pub kind: Kind,
    pub args: Vec<Place>,
    pub results: Vec<Place>,
    pub exits: Vec<Exit>,
    /// The cases of a `switch` in rising order, each with the index of its exit.
    pub cases: Vec<(u128, usize)>,
}

/// An edge.
pub(super) struct Exit {
    /// The index of the target's first step.
    pub step: usize,
    /// Where the target's parameters start. They are consecutive.
    pub params: usize,
    pub args: Vec<Place>,
}

pub(super) struct Program<'m> {
    pub func: &'m Function,
    pub steps: Vec<Step<'m>>,
    pub constants: Vec<Lane>,
    /// The function's parameters come first.
    pub frame_lanes: usize,
    /// The slots that are used, each with the place of its address in the frame.
    pub slots: Vec<(usize, SlotData)>,
}

impl<'m> Program<'m> {
    pub fn new(func: &'m Function, addresses: &SecondaryMap<Symbol, u64>) -> Program<'m> {
        let program =
            Program { func, steps: Vec::new(), constants: Vec::new(), frame_lanes: 0, slots: Vec::new() };
        let mut layout = Layout { program, addresses, places: SecondaryMap::new() };
        let mut starts: SecondaryMap<Block, (usize, usize)> = SecondaryMap::new();
        let mut step_count = 0;
        for &block in func.blocks() {
            starts[block] = (step_count, layout.program.frame_lanes);
            layout.places(func.params(block).iter().copied());
            step_count += func.insts(block).len();
        }
        for inst in func.all_insts() {
            let data = &func[inst];
            let edges = if data.opcode.is_terminator() { func.edges(func.inst_block(inst)) } else { &[] };
            let exits = edges.iter().map(|edge| {
                let (step, params) = starts[edge.target];
                Exit { step, params, args: layout.places(edge.args.iter().copied()) }
            });
            let exits: Vec<Exit> = exits.collect();
            let cases =
                (1..exits.len()).filter_map(|index| Some((func.as_bits(*data.args.get(index)?)?, index)));
            let mut cases: Vec<_> = cases.collect();
            cases.sort_unstable();
            let (args, results) =
                (layout.places(data.args.iter().copied()), layout.places(func.results(inst)));
            let kind = match eval::is_evaluable(data.opcode) {
                true if data.opcode.is_lanewise() && !results[0].ty.is_vector() => Kind::Scalar,
                true => Kind::Pure,
                false => Kind::Other,
            };
            layout.program.steps.push(Step { inst, data, kind, args, results, exits, cases });
        }
        layout.program
    }
}

struct Layout<'a, 'm> {
    program: Program<'m>,
    addresses: &'a SecondaryMap<Symbol, u64>,
    places: SecondaryMap<Value, Option<Place>>,
}

impl Layout<'_, '_> {
    fn places(&mut self, values: impl Iterator<Item = Value>) -> Vec<Place> {
        values.map(|value| self.places[value].unwrap_or_else(|| self.add(value))).collect()
    }

    fn add(&mut self, value: Value) -> Place {
        let (func, program) = (self.program.func, &mut self.program);
        let ty = func.ty(value);
        let mut place = Place { ty, constant: true, start: program.constants.len() };
        let lanes = 0..ty.lanes();
        match (func.def(value), func.as_constant(value)) {
            (_, Some(constant)) => {
                program.constants.extend(lanes.map(|lane| Lane::known(constant.lane(lane))))
            }
            (ValueDef::Undef, _) => program.constants.extend(lanes.map(|_| Lane::unknown(ty))),
            (ValueDef::Symbol(symbol), _) => {
                program.constants.push(Lane::known(self.addresses[symbol].into()))
            }
            (def, _) => {
                place = Place { ty, constant: false, start: program.frame_lanes };
                program.frame_lanes += ty.lanes();
                if let ValueDef::Slot(slot) = def {
                    program.slots.push((place.start, func.slots[slot]));
                }
            }
        }
        self.places[value] = Some(place);
        place
    }
}
