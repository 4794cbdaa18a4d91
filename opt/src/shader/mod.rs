//! Turns a module into entry points, for a target that has workgroups and no stack.
//!
//! Each function that is not local becomes one. After [`make_entry_points`] it has no call, `matmul`, copy of
//! memory or software reduction, and no results. Its parameters are addresses: one for each buffer, and then
//! perhaps one that is passed by value, which stands for the push constants.

mod flatten;
mod interface;
mod ranges;
mod subgroups;

use hemi_ir::{Cursor, Diagnostic, Function, Inst, Linkage, Module, Opcode, SymbolKind, Values, Workgroup};

pub use interface::Record;

use crate::{Options, Remark, RemarkKind, Report, matmul};

/// Replaces the functions of an optimized module by its entry points.
///
/// # Errors
///
/// At the first instruction of an entry point that needs a stack or the host.
pub fn make_entry_points(
    module: &mut Module,
    options: &Options,
    report: &mut Report,
) -> Result<(), Diagnostic> {
    for mut body in flatten::run(module, |symbol| symbol.linkage != Linkage::Local)? {
        let mut workgroup = module.workgroup(body.symbol);
        let lone_product = matmul::shader::lone_product(&body).filter(|_| workgroup.is_none());
        if let Some(product) = lone_product {
            workgroup = Some(matmul::shader::workgroup(&body[product]));
            report.remarks.extend(options.remarks.then(|| Remark {
                pass: "lower-matmul",
                function: body.symbol,
                loc: body.loc(product),
                kind: RemarkKind::Applied,
                message:
                    "the entry point is a kernel, whose workgroups share the tiles of this product".into(),
            }));
        }
        rewrite(&mut body, |at, inst| {
            (at.func[inst].opcode == Opcode::Matmul)
                .then(|| matmul::shader::emit(at, inst, lone_product.is_some()))?;
            Some(Values::new())
        });
        let workgroup = subgroups::run(&mut body, workgroup.unwrap_or(Workgroup::ALONE));
        if let SymbolKind::Function(decl) = &mut module.symbols[body.symbol].kind {
            decl.workgroup = Some(workgroup);
        }
        module.functions.push(interface::wrap(&body));
    }
    Ok(())
}

/// Drops `noalias` where invocations can wait for each other. The passes take such memory to be out of reach
/// of a barrier, but the other invocations have the same parameter.
pub fn forget_noalias(module: &mut Module) {
    let orders = |func: &Function| {
        func.all_insts().any(|inst| func[inst].opcode.waits() || func[inst].opcode.is_atomic())
    };
    if module.functions.iter().any(orders) {
        let params = module.functions.iter_mut().flat_map(|func| &mut func.signature.params);
        params.for_each(|param| param.noalias = false);
    }
}

/// Offers each instruction to `replace`, which may append code and blocks in its place and give its results.
fn rewrite(func: &mut Function, mut replace: impl FnMut(&mut Cursor, Inst) -> Option<Values>) {
    for block in func.blocks().to_vec() {
        let (insts, edges) = (func.take_insts(block), std::mem::take(func.edges_mut(block)));
        let at = &mut Cursor::new(func, block, hemi_ir::Loc::UNKNOWN);
        for inst in insts {
            at.loc = at.func.loc(inst);
            match replace(at, inst) {
                Some(values) => {
                    at.func.results(inst).zip(values).for_each(|(old, new)| at.func.replace(old, new))
                }
                None => at.func.append(at.block, inst),
            }
        }
        *at.func.edges_mut(at.block) = edges;
    }
    func.resolve_aliases();
}
