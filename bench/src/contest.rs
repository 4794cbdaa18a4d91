//! One kernel: compiled in each way, checked, and timed.

use hemi::{
    Argument, Call, Compiler, Error, FaultKind, Interpreter, Jit, Level, Linkage, Module, Options, Outcome,
    Result, Signature, Target,
};

use crate::clock::Clock;
use crate::driver::Driver;
use crate::peers::Peers;
use crate::results::Row;

/// The most instructions that the interpreter spends on a reference. Beyond that, `-O0` code gives it.
const FUEL: u64 = 20_000_000;

/// The same bytes run several percent faster at one address than at another, so hemi's code is timed at so many.
const COPIES: usize = 7;

pub struct Contest {
    pub clock: Clock,
    pub target: Target,
    pub rounds: u32,
    pub with_passes: bool,
}

enum Role {
    Untuned,
    Tuned,
    /// Tuned, but with a pass switched the other way. It is on in the tuned code if the flag says so.
    Switched(&'static str, bool),
    Peer(&'static str),
}

struct Contestant {
    role: Role,
    jits: Vec<Jit>,
    addresses: Vec<*const u8>,
}

#[expect(unsafe_code, reason = "it runs generated code")]
impl Contest {
    pub fn run(
        &mut self,
        module: &Module,
        call_text: &str,
        peers: &Peers,
        notes: &mut Vec<String>,
    ) -> Result<Row> {
        let call =
            Call::parse(module, call_text).map_err(|error| Error::new(format!("{call_text}: {error}")))?;
        let (name, module) = (call.function(), &alone(module, call.function())?);
        let signature = module.signature(name).expect("the call was parsed against it");
        let reference = self.reference(module, &call)?;
        let check = |contestant: &Contestant| {
            // SAFETY: the user asked to run this code, and the interpreter found no fault in what it ran of it.
            let outcome = unsafe { contestant.jits[0].run(&call)? };
            let is_exact = module.is_strict(name) && !matches!(contestant.role, Role::Peer(_));
            if is_exact { reference.check_same(&outcome) } else { reference.check_near(&outcome) }
        };

        let mut contestants = self.own_contestants(module, name)?;
        for contestant in &contestants {
            check(contestant).map_err(|error| {
                Error::new(format!("{name} is wrong {}: {error}", contestant.role.describe()))
            })?;
        }
        let mut rivals: Vec<_> =
            peers.built.iter().filter_map(|peer| Some((peer.name, peer.address(name)?))).collect();
        #[cfg(feature = "cranelift")]
        let cranelift = crate::compile_time::with_cranelift(
            crate::compile_time::in_plain_ssa(module.clone())?,
            Level::O1,
        );
        #[cfg(feature = "cranelift")]
        match &cranelift {
            Ok(jit) => rivals.push((crate::results::CRANELIFT, jit.address(name)?)),
            Err(error) => notes.push(format!("{name} is not raced: {}", error.message)),
        }
        for (peer, address) in rivals.drain(..) {
            let contestant = Contestant {
                role: Role::Peer(peer),
                jits: vec![self.forwarder(name, signature, address)?],
                addresses: vec![address],
            };
            match check(&contestant) {
                Ok(()) => contestants.push(contestant),
                Err(error) => notes.push(format!(
                    "{name} differs {}, and is not timed: {error}",
                    contestant.role.describe()
                )),
            }
        }

        let driver = Driver::new(&call, signature, &self.target)?;
        // SAFETY: each contestant has just made this call, and outlives the race.
        let repeaters: Result<Vec<_>> =
            contestants.iter().map(|contestant| unsafe { driver.repeater(&contestant.addresses) }).collect();
        let times = self.clock.race(&repeaters?, self.rounds)?;

        let bytes = |argument: &Argument| {
            if let Argument::Array(contents) = argument { contents.as_bytes().len() } else { 0 }
        };
        let mut row =
            Row::new(name, call.arguments().iter().map(bytes).sum(), times[0].clone(), times[1].clone());
        for (contestant, time) in contestants.iter().zip(&times) {
            let ratio = time.over(&row.tuned);
            match contestant.role {
                Role::Switched(pass, is_on) => {
                    _ = row.pass_gains.insert(pass, if is_on { ratio } else { ratio.recip() })
                }
                Role::Peer(peer) => row.add_peer(peer, time.clone()),
                Role::Untuned | Role::Tuned => {}
            }
        }
        match self.compiler(Options::default()).predict(module.clone(), &call) {
            Ok(prediction) => row.set_prediction(prediction),
            Err(error) => notes.push(format!("{name} has no prediction: {}", error.message)),
        }
        Ok(row)
    }

    fn compiler(&self, options: Options) -> Compiler {
        Compiler::new(self.target.clone(), options)
    }

    fn reference(&self, module: &Module, call: &Call) -> Result<Outcome> {
        let mut interpreter = Interpreter::new(module)?;
        interpreter.set_fuel(FUEL);
        match interpreter.run(call) {
            Err(fault) if fault.kind == FaultKind::OutOfFuel => {
                let jit = self.compiler(Options::default().level(Level::O0)).jit(module.clone())?;
                // SAFETY: the user asked to run this code.
                unsafe { jit.run(call) }
            }
            outcome => Ok(outcome?),
        }
    }

    /// The untuned code, the tuned code, and one for each pass whose switch changes that.
    fn own_contestants(&self, module: &Module, name: &str) -> Result<Vec<Contestant>> {
        let mut entries =
            vec![(Role::Untuned, Options::default().level(Level::O1)), (Role::Tuned, Options::default())];
        let tuned = self.compiler(Options::default()).object(module.clone())?;
        for pass in hemi::passes().filter(|pass| self.with_passes && pass.level == Level::O2) {
            let is_on = Options::default().runs(pass.name, self.target.model());
            let options = if is_on {
                Options::default().disable_pass(pass.name)
            } else {
                Options::default().enable_pass(pass.name)
            }?;
            if self.compiler(options.clone()).object(module.clone())? != tuned {
                entries.push((Role::Switched(pass.name, is_on), options));
            }
        }
        let contestant = |(role, options)| {
            let mut compiler = self.compiler(options);
            let jits: Vec<Jit> = (0..COPIES).map(|_| compiler.jit(module.clone())).collect::<Result<_>>()?;
            Ok(Contestant {
                role,
                addresses: jits.iter().map(|jit| jit.address(name)).collect::<Result<_>>()?,
                jits,
            })
        };
        entries.into_iter().map(contestant).collect()
    }

    /// A function that calls a peer's, so that it can be checked like hemi's own.
    fn forwarder(&self, name: &str, signature: &Signature, address: *const u8) -> Result<Jit> {
        let mut module = Module::new();
        let function = module.declare_function(name, Linkage::Global, signature.clone())?;
        let mut b = module.build(function);
        let arguments = b.block_params(b.current_block()).to_vec();
        let callee = b.constant(hemi::Type::PTR, address as u64);
        let results = b.call_indirect(callee, signature, &arguments);
        b.ret(&results);
        b.finish()?;
        self.compiler(Options::default().level(Level::O0)).jit(module)
    }
}

impl Role {
    fn describe(&self) -> String {
        match self {
            Role::Untuned => "untuned".to_owned(),
            Role::Tuned => "tuned".to_owned(),
            Role::Switched(pass, was_on) => format!("{} `{pass}`", if *was_on { "without" } else { "with" }),
            Role::Peer(peer) => format!("under {peer}"),
        }
    }
}

/// The module with only one function exported, so that its object holds only what that needs.
fn alone(module: &Module, kept: &str) -> Result<Module> {
    let mut copy = module.clone();
    for name in module.function_names() {
        let symbol = module.symbol(name).expect("a function has a symbol");
        copy.set_linkage(symbol, if name == kept { Linkage::Global } else { Linkage::Local })?;
    }
    Ok(copy)
}
