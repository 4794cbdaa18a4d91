//! The regions of memory that an entry point has, and which of them each address can point into.
//!
//! SPIR-V has no address that fits several variables. So the upper word of ours is the number of a region: the
//! binding plus one for a buffer, and the next numbers for the rest. Nearly always an address derives from one region,
//! and its accesses ignore that word. Otherwise they test it, for each region that the address may derive from.

use hemi_ir::analysis::Cfg;
use hemi_ir::{Function, Module, Opcode, Passing, SecondaryMap, Symbol, Type, Value, ValueDef};
use rspirv::spirv::Word;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Error;
use crate::structured::refusal;

/// The most bytes of a slot or a constant. The words of one must fit in an instruction.
const LARGEST_PRIVATE: u64 = 1 << 17;
/// An address with more origins than this may point anywhere.
const MOST_ORIGINS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Buffer { binding: u32 },
    PushConstants,
    Workgroup,
    Slot,
    Constant(Symbol),
    Function,
}

pub(super) struct Region {
    pub space: Space,
    pub bytes: u32,
    /// Its variables as an array of words, and of half words, once they are declared.
    pub views: [Option<Word>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Param(Value),
    Named(ValueDef),
    Workgroup,
}

#[derive(Clone, Default, PartialEq)]
struct Origins {
    known: SmallVec<[u32; MOST_ORIGINS]>,
    is_any: bool,
}

#[derive(Default)]
pub(super) struct Regions {
    list: Vec<Region>,
    numbers: FxHashMap<Root, u32>,
    origins: SecondaryMap<Value, Origins>,
    /// Whether invocations may read each other's stores to buffers, and whether an access is volatile.
    pub is_coherent: bool,
    pub is_volatile: bool,
}

fn root(func: &Function, value: Value) -> Option<Root> {
    match func.def(value) {
        ValueDef::Param(block) if block == func.entry() => Some(Root::Param(value)),
        def @ (ValueDef::Symbol(_) | ValueDef::Slot(_)) => Some(Root::Named(def)),
        ValueDef::Result(inst) if func[inst].opcode == Opcode::WorkgroupMemory => Some(Root::Workgroup),
        _ => None,
    }
}

impl Regions {
    pub fn new(func: &Function, module: &Module) -> Result<Regions, Error> {
        let mut this = Regions::default();
        for ((&value, param), binding) in
            func.params(func.entry()).iter().zip(&func.signature.params).zip(0..)
        {
            match param.passing {
                Passing::ByValue { size, .. } => this.add(Root::Param(value), Space::PushConstants, size),
                _ => this.add(Root::Param(value), Space::Buffer { binding }, 0),
            };
        }
        for inst in func.all_insts() {
            let edges =
                if func[inst].opcode.is_terminator() { func.edges(func.inst_block(inst)) } else { &[] };
            let values = func[inst].args.iter().chain(edges.iter().flat_map(|edge| &edge.args)).copied();
            for root in values.chain(func.results(inst)).filter_map(|value| root(func, value)) {
                this.add_root(func, module, root)
                    .map_err(|reason| refusal(func, &module.symbols, inst, &reason))?;
            }
        }
        this.trace(func);
        Ok(this)
    }

    fn add(&mut self, root: Root, space: Space, bytes: u32) {
        self.list.push(Region { space, bytes, views: [None; 2] });
        self.numbers.insert(root, self.list.len() as u32);
    }

    /// Adds a region, and those whose addresses it holds.
    fn add_root(&mut self, func: &Function, module: &Module, root: Root) -> Result<(), String> {
        let mut pending: SmallVec<[Root; 4]> = SmallVec::from_elem(root, 1);
        while let Some(root) = pending.pop() {
            let (space, bytes) = match root {
                _ if self.numbers.contains_key(&root) => continue,
                Root::Named(ValueDef::Slot(slot)) => (Space::Slot, func.slots[slot].size.into()),
                Root::Named(ValueDef::Symbol(symbol)) => match module.symbols[symbol].data() {
                    None => (Space::Function, 0),
                    Some(hemi_ir::Data { writable: false, initializer: Some(contents), .. }) => {
                        let targets = contents.relocations.iter().map(|relocation| relocation.target);
                        pending.extend(targets.map(|target| Root::Named(ValueDef::Symbol(target))));
                        (Space::Constant(symbol), contents.size)
                    }
                    Some(_) => {
                        let name = module.symbols[symbol].name().escape_debug();
                        return Err(format!(
                            "SPIR-V has no global variables or imports: pass @{name} in a buffer"
                        ));
                    }
                },
                _ => (Space::Workgroup, module.workgroup(func.symbol).map_or(0, |group| group.memory.into())),
            };
            if bytes > LARGEST_PRIVATE && space != Space::Workgroup {
                return Err(format!(
                    "in SPIR-V a slot or constant has {LARGEST_PRIVATE} bytes at most: use a buffer"
                ));
            }
            self.add(root, space, bytes as u32);
        }
        Ok(())
    }

    fn origins(&self, func: &Function, value: Value) -> Origins {
        match self.starting_at(func, value) {
            Some(number) => Origins { known: SmallVec::from_elem(number, 1), is_any: false },
            None => self.origins[value].clone(),
        }
    }

    /// Lets `to` point wherever `from` does, and says whether that is news.
    fn flow(&mut self, func: &Function, from: Value, to: Value) -> bool {
        let (from, before) = (self.origins(func, from), self.origins[to].clone());
        let to = &mut self.origins[to];
        to.known.extend(from.known.into_iter().filter(|number| !before.known.contains(number)));
        if from.is_any || to.is_any || to.known.len() > MOST_ORIGINS {
            *to = Origins { known: SmallVec::new(), is_any: true };
        }
        *to != before
    }

    fn trace(&mut self, func: &Function) {
        let mut users = SecondaryMap::<Value, Vec<Value>>::new();
        let mut pending = Vec::new();
        for &block in Cfg::new(func).rpo() {
            let edges = func.edges(block).iter();
            let mut flows: Vec<(Value, Value)> = edges
                .flat_map(|edge| edge.args.iter().copied().zip(func.params(edge.target).iter().copied()))
                .collect();
            for &inst in func.insts(block) {
                for result in func.results(inst).filter(|&result| func.ty(result) == Type::PTR) {
                    match func[inst].opcode {
                        Opcode::PtrAdd | Opcode::Select => {
                            flows.extend(func[inst].args.iter().map(|&arg| (arg, result)))
                        }
                        _ => self.origins[result].is_any = true,
                    }
                }
            }
            for (from, to) in flows.into_iter().filter(|&(from, _)| func.ty(from) == Type::PTR) {
                pending.extend(users[from].is_empty().then_some(from));
                users[from].push(to);
            }
        }
        while let Some(from) = pending.pop() {
            pending.extend(users[from].iter().filter(|&&to| self.flow(func, from, to)));
        }
    }

    /// The region whose start a value is.
    pub fn starting_at(&self, func: &Function, value: Value) -> Option<u32> {
        self.numbers.get(&root(func, value)?).copied()
    }

    pub fn of_symbol(&self, symbol: Symbol) -> u32 {
        self.numbers[&Root::Named(ValueDef::Symbol(symbol))]
    }

    /// The regions that an access to an address can reach.
    pub fn reached(&self, func: &Function, address: Value, writes: bool) -> Vec<u32> {
        let Origins { known, is_any } = self.origins(func, address);
        let mut numbers: Vec<u32> =
            if is_any { (1..=self.list.len() as u32).collect() } else { known.to_vec() };
        numbers.retain(|&number| match self.list[number as usize - 1].space {
            Space::Function => false,
            Space::PushConstants => !is_any && !writes,
            Space::Constant(_) => !writes,
            _ => true,
        });
        numbers
    }

    pub fn get(&mut self, number: u32) -> &mut Region {
        &mut self.list[number as usize - 1]
    }

    pub fn all(&self) -> &[Region] {
        &self.list
    }
}
