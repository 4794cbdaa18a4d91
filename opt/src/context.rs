//! What a pass gets besides its function.

use std::rc::Rc;

use hemi_ir::analysis::{Cfg, Dominators, Loops};
use hemi_ir::{Block, EntitySet, Function, Loc, Symbol, Symbols};
use hemi_microarch::Model;

use crate::passes::Traits;
use crate::{Options, PassInfo, Remark, RemarkKind, Report};

/// What a pass changed, and so which analyses are stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Changed {
    Nothing,
    /// Instructions or block parameters, but no edge's target since the analyses were made.
    Code,
    /// Blocks or edges.
    Flow,
}

impl Changed {
    /// This change if `happened`, and else none.
    pub(crate) fn when(self, happened: bool) -> Changed {
        if happened { self } else { Changed::Nothing }
    }
}

/// The analyses of control flow.
pub(crate) struct Flow {
    pub(crate) cfg: Cfg,
    pub(crate) dominators: Dominators,
    pub(crate) loops: Loops,
}

impl Flow {
    pub(crate) fn new(func: &Function) -> Flow {
        Flow::of(Cfg::new(func))
    }

    fn of(cfg: Cfg) -> Flow {
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        Flow { cfg, dominators, loops }
    }
}

/// The state of the optimizer while it works on one function.
pub(crate) struct Context<'a> {
    pub(crate) symbols: &'a Symbols,
    pub(crate) model: &'a Model,
    pub(crate) options: &'a Options,
    pub(crate) report: &'a mut Report,
    pub(crate) pass: &'static str,
    /// The headers of loops that a model-driven pass made, or left for the last few trips.
    pub(crate) tuned_loops: EntitySet<Block>,
    /// The set of passes that would find nothing to do, as nothing has changed since they ran.
    pub(crate) settled: u64,
    function: Symbol,
    flow: Option<Rc<Flow>>,
    /// The first of those analyses, where a pass needed no more.
    pub(crate) cfg: Option<Cfg>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        function: Symbol,
        symbols: &'a Symbols,
        model: &'a Model,
        options: &'a Options,
        report: &'a mut Report,
    ) -> Context<'a> {
        Context {
            symbols,
            model,
            options,
            report,
            pass: "",
            tuned_loops: EntitySet::new(),
            settled: 0,
            function,
            flow: None,
            cfg: None,
        }
    }

    /// The analyses of control flow, which are kept until it changes.
    pub(crate) fn flow(&mut self, func: &Function) -> Rc<Flow> {
        let mut cfg = || self.cfg.take().unwrap_or_else(|| Cfg::new(func));
        self.flow.get_or_insert_with(|| Rc::new(Flow::of(cfg()))).clone()
    }

    /// The analyses of control flow, if they are at hand.
    pub(crate) fn known_flow(&self) -> Option<Rc<Flow>> {
        self.flow.clone()
    }

    /// Drops the analyses that a change made stale. The pipeline calls it after each pass.
    pub(crate) fn note(&mut self, changed: Changed) -> Changed {
        if changed == Changed::Flow {
            (self.flow, self.cfg) = (None, None);
        }
        changed
    }

    /// Runs part of a pass, without a switch or a report of its own.
    pub(crate) fn apply(
        &mut self,
        func: &mut Function,
        run: impl FnOnce(&mut Function, &mut Context) -> Changed,
    ) -> Changed {
        let changed = run(func, self);
        func.resolve_aliases();
        self.note(changed)
    }

    /// Gives `work` a context for a scratch function.
    pub(crate) fn aside<T>(&self, work: impl FnOnce(&mut Context) -> T) -> T {
        work(&mut Context::new(self.function, self.symbols, self.model, self.options, &mut Report::default()))
    }

    /// Whether the options and the model let a pass run.
    pub(crate) fn allows(&self, pass: &PassInfo) -> bool {
        let is_unsafe = self.model.has_workgroups() && pass.traits.contains(Traits::PARTS_INVOCATIONS);
        !is_unsafe && self.options.runs(pass.name, pass.level, self.model)
    }

    /// Whether the loop with this header is still worth a model-driven pass's time.
    pub(crate) fn is_untuned(&self, func: &Function, header: Block) -> bool {
        !self.tuned_loops.contains(header) && !func.is_cold(header)
    }

    /// Reports on the running pass. The message is built only if remarks were asked for.
    pub(crate) fn remark(&mut self, kind: RemarkKind, loc: Loc, message: impl FnOnce() -> String) {
        if self.options.remarks {
            let remark = Remark { pass: self.pass, function: self.function, loc, kind, message: message() };
            self.report.remarks.push(remark);
        }
    }
}
