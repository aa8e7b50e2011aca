//! Replaces a call of a description's `function` with what that computes.

use rustc_hash::FxHashMap;
use tenonc_ir::{Builder, Function, Module, Op, Result, Slot, SymbolId, Type, Value, bail};
use tenonc_isa::{DefinedFunction, NodeId, NodeKind};

use super::{arithmetic, expand, signature};

/// The positions of the intrinsics that a function calls.
pub(super) fn callees(defined: &DefinedFunction) -> impl Iterator<Item = usize> {
    defined.nodes.iter().filter_map(|node| match node.kind {
        NodeKind::Op(Op::Call, number) => Some(number as usize),
        _ => None,
    })
}

/// Removes the call, and gives what stands for its value. `symbols` has the declaration of each of its [`callees`].
pub(super) fn replace(
    module: &Module,
    name: &str,
    defined: &DefinedFunction,
    symbols: &FxHashMap<usize, SymbolId>,
    function: &mut Function,
    call: Value,
) -> Result<Option<Value>> {
    let (args, wanted) = (function.args(call)[1..].to_vec(), function.ty(call));
    let results: Vec<Type> = defined.results.iter().map(|result| defined.nodes[result.index()].ty).collect();
    let given = args.iter().map(|&arg| module.types.layout.without_pointers(function.ty(arg)));
    let expected = match wanted {
        Type::VOID => Vec::new(),
        _ if wanted.is_aggregate() => signature::members(module, wanted),
        _ => vec![wanted],
    };
    if !given.eq(defined.params.iter().copied()) || expected != results {
        let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        bail!("`{name}` takes ({}) and gives ({})", list(&defined.params), list(&results));
    }
    if function[call].op == Op::Invoke {
        super::never_unwind(function, call);
    }

    let mut builder = Builder::before(function, call);
    let mut values = vec![Value::NONE; defined.nodes.len()];
    // Every read sees memory as it was before the call.
    let (stores, others): (Vec<_>, Vec<_>) = defined.nodes.iter().enumerate().partition(|it| it.1.ty == Type::VOID);
    for (index, node) in others.into_iter().chain(stores) {
        let mut inputs: Vec<Value> = node.args.iter().map(|arg| values[arg.index()]).collect();
        values[index] = match node.kind {
            NodeKind::Operand(number) => match args[usize::from(number)] {
                arg if builder.function.ty(arg).is_ptr() => builder.cast(Op::PtrToInt, node.ty, arg),
                arg => arg,
            },
            NodeKind::Shuffle(ref lanes) => {
                let mask = builder.function.add_indices(lanes.iter().map(|lane| lane.first.into()));
                builder.inst(Op::Shuffle, node.ty, &inputs, mask)
            }
            NodeKind::Op(Op::Call, number) => {
                let callee = builder.symbol(Type::PTR, symbols[&(number as usize)], 0);
                super::call_plainly(&mut builder, callee, &inputs, node.ty, &[node.ty])[0]
            }
            NodeKind::Op(op, imm) if op.is_pure() => arithmetic::operation(&mut builder, op, imm, node.ty, &inputs)?,
            NodeKind::Op(op, imm) => {
                if let Some(address) = inputs.first_mut() {
                    *address = expand::as_pointer(&mut builder, *address);
                    // A load that is not wanted goes to a slot, so that it needs no branch.
                    if let Some(condition) = guard(defined, index) {
                        let slot = builder.function.slots.push(Slot { size: node.ty.bytes().into(), align: 1 });
                        let slot = builder.function.create(Op::Slot, Type::PTR, &[], slot.0.into());
                        *address = builder.select(values[condition.index()], *address, slot);
                    }
                }
                builder.inst(op, node.ty, &inputs, imm)
            }
            NodeKind::Constant(bits) => arithmetic::constant(&mut builder, node.ty, bits),
            _ => builder.function.create(Op::Undef, node.ty, &[], 0),
        };
    }
    let results: Vec<Value> = defined.results.iter().map(|result| values[result.index()]).collect();
    let result = match wanted.is_aggregate() {
        true => Some(builder.inst(Op::Aggregate, wanted, &results, 0)),
        false => results.first().copied(),
    };
    function.remove(call);
    Ok(result)
}

/// `c`, if the only use of a load is `if c then load else ...`.
fn guard(defined: &DefinedFunction, load: usize) -> Option<NodeId> {
    let mut users = defined.nodes.iter().filter(|node| node.args.iter().any(|arg| arg.index() == load));
    let (user, None) = (users.next()?, users.next()) else { return None };
    let &[condition, chosen, other] = &user.args[..] else { return None };
    let is_guard = user.kind == NodeKind::Op(Op::Select, 0) && defined.nodes[condition.index()].ty == Type::I1;
    (is_guard && condition.index() < load && chosen != other && chosen.index() == load).then_some(condition)
}
